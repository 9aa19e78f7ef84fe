//! The flags that name the receivers of notifications.

use clap::ValueEnum;
use http::Uri;

use crate::{
    model::{Name, settings::values, text::quoted, workload::tracking::DEFAULT_RECEIVER},
    ops::notify::{Format, Receiver},
};

/// Their values are parsed here rather than by clap, whose errors would quote a URL.
#[derive(clap::Args)]
#[command(next_help_heading = "Notifications")]
pub struct Receivers {
    /// Post rollouts, failures and halts to this URL; it is never logged
    #[arg(long, env = "RESTAMP_NOTIFY_URL", value_name = "URL", hide_env_values = true)]
    notify_url: Option<String>,
    /// The form of those posts
    #[arg(
        long,
        env = "RESTAMP_NOTIFY_FORMAT",
        default_value = "json",
        value_name = "FORMAT",
        ignore_case = true
    )]
    notify_format: Format,
    /// Receivers that a namespace can choose with restamp.dev/receiver; each URL is in RESTAMP_NOTIFY_URL_NAME
    #[arg(
        long,
        env = "RESTAMP_NOTIFY_RECEIVERS",
        value_name = "NAME[:FORMAT],...",
        hide_env_values = true
    )]
    notify_receivers: Vec<String>,
}

impl Receivers {
    /// `variable` looks up an environment variable.
    pub fn parse(
        &self,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Vec<Receiver>, String> {
        let mut receivers = Vec::new();
        if let Some(text) =
            self.notify_url.as_deref().filter(|text| !values::trimmed(text).is_empty())
        {
            let url = url(text).ok_or("--notify-url is not a URL; write https://HOST/PATH, and percent-encode any password")?;
            receivers.push(Receiver {
                name: DEFAULT_RECEIVER.into(),
                url,
                format: self.notify_format,
            });
        }
        let (named, problems) =
            values::list(&self.notify_receivers.join(","), |item| self.named(item));
        if let Some(problem) = problems.first() {
            return Err(format!("--notify-receivers: {problem}"));
        }
        for (name, format) in named {
            if name == DEFAULT_RECEIVER || receivers.iter().any(|other| other.name == name) {
                return Err(format!(
                    "--notify-receivers: the name {} is taken; choose another",
                    quoted(&name)
                ));
            }
            let key = format!("RESTAMP_NOTIFY_URL_{}", name.to_ascii_uppercase().replace('-', "_"));
            let url = variable(&key).and_then(|text| url(&text)).ok_or_else(|| {
                format!("the receiver {name} has no URL; set {key} to https://HOST/PATH")
            })?;
            receivers.push(Receiver { name, url, format });
        }
        Ok(receivers)
    }

    fn named(&self, item: &str) -> Result<(Name, Format), String> {
        let (name, format) = match item.split_once(':') {
            Some((name, format)) => (name, Format::from_str(format.trim(), true).ok()),
            None => (item, Some(self.notify_format)),
        };
        let named = values::dns_label(name).ok().zip(format);
        named.ok_or(
            "write NAME, NAME:json or NAME:slack, and put each URL in RESTAMP_NOTIFY_URL_NAME"
                .into(),
        )
    }
}

fn url(text: &str) -> Option<Uri> {
    let url = values::trimmed(text).parse::<Uri>().ok()?;
    // A password with a bare `/` or `?` would make the user's name the host.
    let address = url.authority()?.as_str().rsplit('@').next()?;
    let has_bad_port = url.port().is_none() && address.trim_end_matches(':') != url.host()?;
    (matches!(url.scheme_str(), Some("http" | "https")) && !has_bad_port).then_some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(list: &str) -> Result<Vec<String>, String> {
        let flags = Receivers {
            notify_url: None,
            notify_format: Format::Json,
            notify_receivers: vec![list.into()],
        };
        let variable = |key: &str| match key {
            "RESTAMP_NOTIFY_URL_TEAM_A" | "RESTAMP_NOTIFY_URL_B" => {
                Some("https://chat.example/token\n".into())
            }
            _ => Some("token".into()),
        };
        let receivers = flags.parse(variable)?;
        Ok(receivers.iter().map(|one| format!("{} {:?}", one.name, one.format)).collect())
    }

    #[test]
    fn receivers_are_read_as_people_type_them() {
        assert_eq!(parse(" Team-A: Slack, b,").unwrap(), ["team-a Slack", "b Json"]);
    }

    #[test]
    fn a_password_that_ends_the_address_is_refused() {
        assert!(
            url("https://ann:a%2Fb@chat.example/x").is_some() && url("http://[::1]:80").is_some()
        );
        assert!(url("https://ann:a/b@chat.example/x").is_none());
    }

    #[test]
    fn a_mistake_names_its_fix_and_quotes_no_url() {
        for (list, fix) in [
            ("b=https://chat.example/token", "write NAME"),
            ("c", "set RESTAMP_NOTIFY_URL_C"),
            ("b,b", "is taken"),
            ("default", "is taken"),
        ] {
            let error = parse(list).unwrap_err();
            assert!(error.contains(fix) && !error.contains("token"), "{error}");
        }
    }
}
