//! The operator's settings for notifications.

use std::time::Duration;

use inquest_platform::{Error, outbound::Host};
use lettre::{SmtpTransport, message::Mailbox};

/// The timeout for each step of the SMTP exchange.
const TIMEOUT: Duration = Duration::from_secs(15);

/// Where notifications may be sent, and how their secrets are encrypted.
#[derive(Clone, Default)]
pub struct NotificationConfig {
    /// The hosts to which webhooks, Slack messages and issues may be posted.
    pub hosts: Vec<Host>,
    /// The key that encrypts URLs and secrets, instead of the key that the installation generates.
    pub secrets_key: Option<String>,
    /// Without a mail server, no email is sent.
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
    /// The domains that recipients may have. Empty allows all.
    pub(super) domains: Vec<String>,
}

impl MailServer {
    /// Errors do not quote the URL, because it may hold a password.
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
