//! Values of settings, read as people type them. Each error says what to write instead.

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, civil::DateTime};

use crate::model::{Name, text::quoted};

/// The most items in one list.
pub const MAX_ITEMS: usize = 256;
const MAX_DURATION: SignedDuration = SignedDuration::from_hours(366 * 24);

/// Drops what editors and templates leave around a value: spaces, line ends, a BOM, quotes.
pub fn trimmed(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '"' | '\''))
}

pub fn boolean(text: &str) -> Result<bool, String> {
    match trimmed(text).to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(format!("{} is neither \"true\" nor \"false\"", quoted(text))),
    }
}

pub fn duration(text: &str) -> Result<SignedDuration, String> {
    let value = trimmed(text).to_ascii_lowercase();
    if matches!(value.as_str(), "0" | "none") {
        return Ok(SignedDuration::ZERO);
    }
    if value.parse::<f64>().is_ok() {
        return Err(format!(
            "{} has no unit; write a duration such as 30s, 5m or 1h",
            quoted(text)
        ));
    }
    value
        .parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .ok()
        .filter(|duration| (SignedDuration::ZERO..=MAX_DURATION).contains(duration))
        .ok_or_else(|| {
            format!("{} is not a duration from 0s to 366d, such as 30s or 1h30m", quoted(text))
        })
}

pub fn integer(text: &str) -> Result<i32, String> {
    let number = trimmed(text).parse();
    number.map_err(|_| format!("{} is not a whole number, such as 0, 2 or -1", quoted(text)))
}

/// A name in the form of a namespace's.
pub fn dns_label(text: &str) -> Result<Name, String> {
    let name = trimmed(text).to_ascii_lowercase();
    let is_label = (1..=63).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    if !is_label {
        return Err(format!("{} must be 1 to 63 letters, digits or dashes", quoted(text)));
    }
    Ok(name.into())
}

/// A name, or `None` for an empty value or `none`.
pub fn optional_name(text: &str) -> Result<Option<Name>, String> {
    if matches!(trimmed(text).to_ascii_lowercase().as_str(), "" | "none") {
        return Ok(None);
    }
    dns_label(text).map(Some)
}

/// The time until which to hold: the end of time for `true`, and its beginning for `false`.
pub fn hold(text: &str) -> Result<Timestamp, String> {
    if let Ok(is_held) = boolean(text) {
        return Ok(if is_held { Timestamp::MAX } else { Timestamp::MIN });
    }
    time(text).map_err(|why| why.replacen("is not a time", "is neither true, false nor a time", 1))
}

pub fn time(text: &str) -> Result<Timestamp, String> {
    let value = trimmed(text);
    let in_zone = || {
        let (time, zone) = value.rsplit_once(' ')?;
        Some(time.trim().parse::<DateTime>().ok()?.in_tz(zone).ok()?.timestamp())
    };
    value.parse().ok().or_else(in_zone).ok_or_else(|| {
        let why =
            if value.parse::<DateTime>().is_ok() { "has no time zone" } else { "is not a time" };
        format!(
            "{} {why}; write a time such as 2027-01-31T08:00:00Z or 2027-01-31 08:00 Europe/Berlin",
            quoted(text)
        )
    })
}

/// Reads a list item by item, so that one bad item does not cost the others.
pub fn list<T>(text: &str, item: impl Fn(&str) -> Result<T, String>) -> (Box<[T]>, Vec<String>) {
    let text = trimmed(text);
    let text = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    let mut items = text
        .split([',', ';', '\n'])
        .map(|item| trimmed(trimmed(item).trim_start_matches("- ")))
        .filter(|item| !item.is_empty());
    let (mut good, mut bad) = (Vec::new(), Vec::new());
    for text in items.by_ref().take(MAX_ITEMS) {
        match item(text) {
            Ok(value) => good.push(value),
            Err(problem) => bad.push(problem),
        }
    }
    if items.next().is_some() {
        bad.insert(0, format!("only the first {MAX_ITEMS} items count; use a glob or fewer items"));
    }
    (good.into(), bad)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_type_them() {
        for (typed, millis) in [
            ("10s", 10_000),
            (" 2M\r\n", 120_000),
            ("\u{feff}1h 30m", 5_400_000),
            ("1.5s", 1_500),
            ("250ms", 250),
            ("2 minutes", 120_000),
            ("1d", 86_400_000),
            ("'0'", 0),
        ] {
            assert_eq!(duration(typed), Ok(SignedDuration::from_millis(millis)), "{typed:?}");
        }
    }

    #[test]
    fn a_hold_takes_any_time_that_has_a_zone() {
        for typed in [
            "2027-01-31T08:00:00Z",
            "2027-01-31t09:00+01:00",
            " 2027-01-31 09:00 europe/berlin\r\n",
        ] {
            assert_eq!(hold(typed).unwrap().to_string(), "2027-01-31T08:00:00Z", "{typed}");
        }
        assert!(hold("2027-01-31").unwrap_err().contains("has no time zone"));
    }

    #[test]
    fn a_bare_number_is_named_as_ambiguous() {
        assert!(duration("30").unwrap_err().contains("has no unit"));
    }

    #[test]
    fn negative_vague_and_endless_durations_are_refused() {
        for typed in ["-5s", "5s ago", "1 month", "soon", "", "9999999h"] {
            assert!(duration(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn lists_take_commas_lines_and_yaml_habits() {
        for typed in ["a,b", " a , b, ", "a\r\nb\r\n", "- a\n- b", r#"["a", "b"]"#, "a; b"] {
            let (items, problems) = list(typed, |item| Ok(item.to_owned()));
            assert_eq!(
                (&*items, problems.len()),
                (&["a".to_owned(), "b".to_owned()][..], 0),
                "{typed:?}"
            );
        }
    }

    #[test]
    fn an_endless_list_is_cut_and_says_so() {
        let (items, problems) = list(&"a,".repeat(100_000), |_| Ok(()));
        assert_eq!(items.len(), MAX_ITEMS);
        assert!(problems[0].contains("first 256"));
    }
}
