//! Slack's markup, which Mattermost reads too.

/// Escapes the three characters that start links and mentions.
pub fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Formats users' text as one line of code, so that it can neither mention anyone nor create a link.
pub fn quoted(text: &str) -> String {
    format!("`{}`", escaped(text).replace('`', "'").replace(char::is_control, " "))
}
