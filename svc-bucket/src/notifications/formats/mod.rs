//! The kinds of destination, and how a message is sent to each.

mod fields;
mod issues;
mod mail;
mod slack;
mod tracker;
mod webhook;

use std::fmt;

use inquest_platform::invalid_field;
use inquest_platform::outbound::{self, Failure, SigningKey};
use inquest_proto::v1::{Notification, NotificationMessage, notification::Format};
use tonic::Status;
use url::Url;

use self::fields::{RECIPIENTS_FIELD, SECRET_FIELD, URI_FIELD};
use super::{NotificationConfig, Notifier};

/// A destination that the operator allows. `Display` leaves out its secrets.
pub(super) enum Destination {
    Webhook(Url, SigningKey),
    Slack(Url),
    Mail(Box<mail::Recipients>),
    Issues(tracker::Tracker),
}

impl Destination {
    /// Validates a notification's destination. Its format, URL and secret must be filled in.
    pub(super) fn of(config: &NotificationConfig, notification: &Notification) -> Result<Self, Status> {
        let (format, Notification { uri, secret, recipients, .. }) = (notification.format(), notification);
        let unused = [
            (URI_FIELD, !uri.is_empty() && format == Format::Email),
            (SECRET_FIELD, !secret.is_empty() && [Format::Email, Format::Slack].contains(&format)),
            (RECIPIENTS_FIELD, !recipients.is_empty() && format != Format::Email),
        ];
        if let Some((field, _)) = unused.iter().find(|(_, is_given)| *is_given) {
            return Err(invalid_field(field, "must be left out for this format"));
        }
        let listed_url = || {
            let url = outbound::parse_url(URI_FIELD, uri)?;
            outbound::check_listed(&config.hosts, &url).map(|()| url)
        };
        Ok(match format {
            Format::Unspecified | Format::Webhook => {
                let key = SigningKey::parse(secret).ok_or_else(|| {
                    invalid_field(
                        SECRET_FIELD,
                        "must be a signing key of 24 or more bytes, as text or as whsec_ and base64",
                    )
                });
                Self::Webhook(listed_url()?, key?)
            }
            Format::Slack => Self::Slack(listed_url()?),
            Format::Email => Self::Mail(Box::new(mail::Recipients::new(config.mail.as_ref(), recipients)?)),
            Format::Github | Format::Gitlab => {
                Self::Issues(tracker::Tracker::new(&config.hosts, notification)?)
            }
        })
    }

    /// Sends a message. Returns the URL of the issue that received it, or an empty string for other destinations.
    pub(super) async fn send(
        self,
        notifier: &Notifier,
        message: &NotificationMessage,
    ) -> Result<String, Failure> {
        match self {
            Self::Webhook(url, key) => webhook::post(&url, &key, message).await?,
            Self::Slack(url) => slack::post(&url, message).await?,
            Self::Mail(recipients) => recipients.send(message).await?,
            Self::Issues(tracker) => return issues::post(notifier, &tracker, message).await,
        }
        Ok(String::new())
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Webhook(url, _) | Self::Slack(url) => formatter.write_str(&outbound::origin(url)),
            Self::Mail(recipients) => formatter.write_str(&recipients.addresses()),
            Self::Issues(tracker) => formatter.write_str(&tracker.repository),
        }
    }
}
