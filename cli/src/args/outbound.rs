//! The options for what a server sends to other servers: webhooks, notifications and email.

use anyhow::Result;
use inquest_bucket::{MailServer, NotificationConfig};
use inquest_platform::outbound::Host;

// The bucket and commitsearch services both take these options.
#[derive(Clone, clap::Args)]
pub(crate) struct OutboundArgs {
    /// A random text of 24 or more characters that encrypts repositories' credentials, and the URLs and secrets of
    /// webhooks and notifications. Another installation needs the same key to use them after a restore [default: a
    /// generated key that is not part of backups]
    #[arg(long, env = "INQUEST_SECRETS_KEY", value_name = "KEY", hide_env_values = true)]
    pub(crate) secrets_key: Option<String>,
    /// A host to which notifications and the suspects for alerts may be posted, as HOST, HOST:PORT or HOST/PATH. May be
    /// repeated [default: none]
    #[arg(long, env = "INQUEST_WEBHOOK_HOSTS", value_name = "HOST", value_delimiter = ',')]
    pub(crate) webhook_hosts: Vec<Host>,
}

#[derive(Clone, clap::Args)]
pub(crate) struct MailArgs {
    /// The mail server for notifications: `smtps://HOST` for TLS, `smtp://HOST?tls=required` for STARTTLS, or
    /// `smtp://HOST` for no encryption. It may contain a percent-encoded `USER:PASSWORD@` and a port [default: no
    /// email]
    #[arg(long, env = "INQUEST_SMTP_URL", value_name = "URL", hide_env_values = true)]
    smtp_url: Option<String>,
    /// The sender of emails, such as `Inquest <inquest@example.com>`
    #[arg(long, env = "INQUEST_MAIL_FROM", value_name = "ADDRESS")]
    mail_from: Option<String>,
    /// A domain to which email may be sent. May be repeated [default: any]
    #[arg(long, env = "INQUEST_MAIL_DOMAINS", value_name = "DOMAIN", value_delimiter = ',')]
    mail_domains: Vec<String>,
}

impl OutboundArgs {
    pub(crate) fn for_notifications(&self, mail: &MailArgs) -> Result<NotificationConfig> {
        let from = mail.mail_from.as_deref().unwrap_or_default();
        let server = mail.smtp_url.as_ref().map(|url| MailServer::new(url, from, mail.mail_domains.clone()));
        Ok(NotificationConfig {
            hosts: self.webhook_hosts.clone(),
            secrets_key: self.secrets_key.clone(),
            mail: server.transpose()?,
        })
    }
}
