//! Putting users' text into messages so that it stays short, on one line, and text.

use std::{error::Error, fmt::Display};

/// Quotes a value, escaping control characters and cutting it short.
pub fn quoted(value: &str) -> String {
    format!("{:?}", clipped(value, 64))
}

/// At most `limit` characters, with an ellipsis where it was cut.
pub fn clipped(value: &str, limit: usize) -> String {
    match value.char_indices().nth(limit) {
        Some((end, _)) => format!("{}...", &value[..end]),
        None => value.to_owned(),
    }
}

/// One printable line. The API server drops warnings that hold control characters.
pub fn one_line(value: &str) -> String {
    value.chars().map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// The innermost of a chain of errors, which is the one that says what went wrong.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    one_line(&chain.last().unwrap_or(error).to_string())
}

/// `a, b, c and 4 more`.
pub fn listed<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 10;
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoting_escapes_control_characters_and_cuts_between_characters() {
        assert_eq!(quoted("a\n\x1b[2J"), r#""a\n\u{1b}[2J""#);
        assert_eq!(clipped("ééé", 2), "éé...");
    }

    #[test]
    fn long_lists_end_with_a_count() {
        assert_eq!(listed(1..=12), "1, 2, 3, 4, 5, 6, 7, 8, 9, 10 and 2 more");
    }
}
