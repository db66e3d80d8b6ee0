//! Helpers for notifications, which servers and clients share.

use crate::v1::{LeftOut, Notification, NotificationFilter, NotificationType, notification::Format};

impl NotificationType {
    /// The types that a filter may name.
    pub const SELECTABLE: [Self; 4] = [Self::New, Self::Regression, Self::Spike, Self::Verdict];

    /// The type's lower-case name, such as `regression`.
    pub fn word(self) -> String {
        self.as_str_name().trim_start_matches("NOTIFICATION_TYPE_").to_lowercase()
    }
}

impl Notification {
    /// The notification's format. If it is unspecified, it is inferred from the recipients or the host.
    pub fn implied_format(&self) -> Format {
        let host = self.uri.trim().split('/').nth(2).unwrap_or_default().to_ascii_lowercase();
        match (self.format(), host.as_str()) {
            (Format::Unspecified, _) if !self.recipients.is_empty() => Format::Email,
            (Format::Unspecified, "hooks.slack.com") => Format::Slack,
            (Format::Unspecified, "github.com") => Format::Github,
            (Format::Unspecified, "gitlab.com") => Format::Gitlab,
            (Format::Unspecified, _) => Format::Webhook,
            (named, _) => named,
        }
    }

    /// Whether the notification is a webhook that has no signing key yet.
    pub fn needs_signing_key(&self) -> bool {
        self.implied_format() == Format::Webhook && self.secret.is_empty()
    }
}

impl NotificationFilter {
    /// A short description of the filter, such as `new, spike in production`.
    pub fn summary(&self) -> String {
        let types: Vec<_> = self.types().map(NotificationType::word).collect();
        let mut text = if types.is_empty() { "everything".to_owned() } else { types.join(", ") };
        for (word, values) in [("of", &self.programs), ("in", &self.environments), ("owned by", &self.owners)]
        {
            if !values.is_empty() {
                text += &format!(" {word} {}", values.join(", "));
            }
        }
        text
    }
}

impl LeftOut {
    /// The number of omitted messages of all types.
    pub fn total(&self) -> u64 {
        [self.new_count, self.regression_count, self.spike_count, self.verdict_count]
            .map(u64::from)
            .iter()
            .sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn well_known_hosts_imply_their_format() {
        let format = |uri: &str| Notification { uri: uri.into(), ..Notification::default() }.implied_format();
        assert_eq!(format("https://hooks.slack.com/services/T/B/x"), Format::Slack);
        assert_eq!(format("https://GitHub.com/acme/shop"), Format::Github);
        assert_eq!(format("https://gitlab.com/acme/shop"), Format::Gitlab);
        assert_eq!(format("https://example.com/github.com"), Format::Webhook);
    }
}
