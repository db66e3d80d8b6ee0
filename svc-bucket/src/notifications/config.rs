//! The operator's settings for notifications.

use std::time::Duration;

use inquest_platform::{Error, outbound::Host};
use lettre::{SmtpTransport, message::Mailbox};

/// For each step of the dialogue with the server.
const TIMEOUT: Duration = Duration::from_secs(15);

/// The operator's settings for notifications.
#[derive(Clone, Default)]
pub struct NotificationConfig {
    /// Where webhooks, Slack's messages and issues may be posted.
    pub hosts: Vec<Host>,
    /// Encrypts URLs and secrets, in place of the key that the installation makes for itself.
    pub secrets_key: Option<String>,
    /// Without one, no email is sent.
    pub mail: Option<MailServer>,
}

impl std::fmt::Debug for NotificationConfig {
    /// Leaves out the key and the mail server's password.
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("NotificationConfig").field("hosts", &self.hosts).finish_non_exhaustive()
    }
}

/// The server through which all projects' email is sent.
#[derive(Clone)]
pub struct MailServer {
    pub(super) transport: SmtpTransport,
    pub(super) from: Mailbox,
    /// Those that recipients may have. Empty for any.
    pub(super) domains: Vec<String>,
}

impl MailServer {
    /// An error does not quote the URL, which may hold a password.
    pub fn new(url: &str, from: &str, domains: Vec<String>) -> Result<Self, Error> {
        let transport = SmtpTransport::from_url(url.trim()).map_err(|_| {
            Error::Invalid(
                "--smtp-url must be smtps://HOST, smtp://HOST?tls=required or smtp://HOST, with an optional \
                 USER:PASSWORD@ and :PORT"
                    .into(),
            )
        })?;
        let from = from.parse().map_err(|_| {
            Error::Invalid("--mail-from must be an address, such as 'Inquest <inquest@example.com>'".into())
        })?;
        Ok(Self { transport: transport.timeout(Some(TIMEOUT)).build(), from, domains })
    }
}
