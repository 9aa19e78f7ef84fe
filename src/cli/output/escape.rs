//! Keeping users' text as text, in each language that the commands write.

use std::{borrow::Cow, fmt::Write};

/// Spells out whatever would move the cursor, change colours or reorder a line.
pub fn terminal(text: &str) -> Cow<'_, str> {
    if !text.contains(is_invisible) {
        return text.into();
    }
    let spell = |c: char| if is_invisible(c) { c.escape_default().to_string() } else { c.into() };
    text.chars().map(spell).collect::<String>().into()
}

fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(c, '\u{2066}'..='\u{2069}' | '\u{feff}')
}

/// A code span that is safe in a table. Only there do forges leave `@names`, `#1` and URLs alone.
pub fn markdown(text: &str) -> String {
    // A table cannot hold a backslash before a pipe, so the pipe is spelled out.
    let text = terminal(text).replace('|', r"\u{7c}");
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let padding = if longest_run > 0 || text.is_empty() { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// A quoted string of Graphviz, which also reads HTML entities in labels.
pub fn dot(text: &str) -> String {
    let text = terminal(text).replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;");
    format!("\"{text}\"")
}

/// A quoted label of Mermaid, which would otherwise read HTML, Markdown and its own directives.
pub fn mermaid(text: &str) -> String {
    let mut label = String::from('"');
    for c in terminal(text).chars() {
        if c.is_alphanumeric() || " -./,()".contains(c) {
            label.push(c)
        } else {
            _ = write!(label, "#{};", u32::from(c));
        }
    }
    label + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_direction_marks_are_spelled_out() {
        assert_eq!(terminal("a\x1b[2J\r\n\u{9b}\u{202e}é"), r"a\u{1b}[2J\r\n\u{9b}\u{202e}é");
    }

    #[test]
    fn nothing_ends_a_markdown_span_or_cell() {
        assert_eq!(markdown("@all <b>"), "`@all <b>`");
        assert_eq!(markdown("`a``|\n"), r"``` `a``\u{7c}\n ```");
    }

    #[test]
    fn nothing_ends_a_dot_string() {
        assert_eq!(dot(r#"a"]; \N &lt;\"#), r#""a\"]; \\N &amp;lt;\\""#);
    }

    #[test]
    fn nothing_ends_a_mermaid_label() {
        assert_eq!(mermaid("a\"]<i>`%%#"), r#""a#34;#93;#60;i#62;#96;#37;#37;#35;""#);
    }
}
