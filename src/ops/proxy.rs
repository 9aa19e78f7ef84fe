//! `HTTPS_PROXY` and `NO_PROXY`, as kubectl reads them.

use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

fn variable(name: &str) -> Option<String> {
    let mut values = [name, &name.to_lowercase()].map(std::env::var).into_iter().flatten();
    values.find(|value| !value.trim().is_empty())
}

/// The proxy for a URL: as it was given, with any credentials, and as hyper takes it.
pub fn for_url(url: &Uri) -> Option<(Uri, Intercept)> {
    choose(url, &variable("HTTPS_PROXY")?, &variable("NO_PROXY").unwrap_or_default())
}

fn choose(url: &Uri, proxy: &str, exceptions: &str) -> Option<(Uri, Intercept)> {
    let host = url.host()?.trim_matches(['[', ']']);
    if host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()) {
        return None;
    }
    let proxy = if proxy.contains("://") {
        proxy.trim().to_owned()
    } else {
        format!("http://{}", proxy.trim())
    };
    // The matcher knows no ports, so an entry with this URL's port loses it.
    let port = format!(":{}", url.port_u16().unwrap_or(443));
    let entries = exceptions
        .split(',')
        .map(|entry| entry.trim().trim_start_matches("*.").trim_end_matches(&port));
    let exceptions = entries.filter(|entry| !entry.is_empty()).collect::<Vec<_>>().join(",");
    let intercept =
        Matcher::builder().https(proxy.clone()).no(exceptions).build().intercept(url)?;
    Some((proxy.parse().ok()?, intercept))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_parent_domains_and_ranges_go_direct_and_a_proxy_needs_no_scheme() {
        for (url, exceptions, is_proxied) in [
            ("https://api.example.com:6443", "", true),
            ("https://api.example.com:6443", "other.com,", true),
            ("https://api.example.com:6443", "example.com,", false),
            ("https://api.example.com:6443", " .example.com:6443", false),
            ("https://10.1.2.3", "10.0.0.0/8", false),
            ("https://127.0.0.1:6443", "", false),
            ("https://[::1]:6443", "", false),
            ("https://localhost", "", false),
        ] {
            let proxy = choose(&url.parse().unwrap(), "proxy:3128", exceptions)
                .map(|(uri, _)| uri.to_string());
            assert_eq!(
                proxy.as_deref(),
                is_proxied.then_some("http://proxy:3128/"),
                "{url} {exceptions}"
            );
        }
    }
}
