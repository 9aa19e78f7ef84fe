//! The values of flags, read as people type them.

use std::{
    net::{IpAddr, Ipv6Addr, SocketAddr, ToSocketAddrs},
    time::Duration,
};

use http::Uri;

use crate::model::{Name, settings::values};

#[derive(Clone)]
pub struct WebhookUrl {
    /// With no path.
    pub origin: String,
    pub host: String,
    pub port: u16,
}

pub fn address(text: &str) -> Result<SocketAddr, String> {
    let text = values::trimmed(text);
    let found = match text.trim_start_matches(':').parse() {
        Ok(port) => Some(SocketAddr::new(Ipv6Addr::UNSPECIFIED.into(), port)),
        Err(_) => {
            text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6))
        }
    };
    found.ok_or_else(|| "write HOST:PORT or :PORT, such as 127.0.0.1:8443".into())
}

pub fn webhook_url(text: &str) -> Result<WebhookUrl, String> {
    let url = values::trimmed(text).to_ascii_lowercase().parse::<Uri>().ok();
    let url = url.filter(|url| url.scheme_str() == Some("https") && url.query().is_none());
    let authority = url
        .as_ref()
        .filter(|url| matches!(url.path(), "/" | crate::webhook::paths::OPEN_PATH))
        .and_then(Uri::authority);
    let authority =
        authority.ok_or("write https://HOST:PORT, as the API server reaches this process")?;
    let host = authority.host().trim_matches(['[', ']']);
    let host = host.parse::<IpAddr>().map_or(host.to_owned(), |ip| ip.to_string());
    Ok(WebhookUrl {
        origin: format!("https://{authority}"),
        host,
        port: authority.port_u16().unwrap_or(443),
    })
}

pub fn namespaces(text: &str) -> Result<Box<[Name]>, String> {
    let (names, problems) = values::list(text, values::dns_label);
    problems.into_iter().next().map_or(Ok(names), Err)
}

pub fn at_least<const SECONDS: u64>(text: &str) -> Result<Duration, String> {
    let duration = values::duration(text)?.unsigned_abs();
    (duration.as_secs() >= SECONDS)
        .then_some(duration)
        .ok_or_else(|| format!("it must be at least {SECONDS}s"))
}
