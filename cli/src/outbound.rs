//! The settings for what a server sends to other people's servers.

use anyhow::{Result, ensure};
use inquest_bucket::{MailServer, NotificationConfig};
use inquest_platform::outbound::Host;

const MIN_KEY_BYTES: usize = 24;

/// The bucket service and commit search both take these.
#[derive(Clone, Default, clap::Args)]
pub(crate) struct OutboundSettings {
    /// Encrypts repositories' credentials and the URLs and secrets of webhooks and notifications, as a random text of
    /// 24 or more characters. With it, another installation can use those of a backup [default: a key that never
    /// leaves this installation]
    #[arg(long, env = "INQUEST_SECRETS_KEY", value_name = "KEY", hide_env_values = true)]
    pub(crate) secrets_key: Option<String>,
    /// A host to which notifications and alerts' suspects may be posted, as HOST, HOST:PORT or HOST/PATH; repeat it
    /// for more
    #[arg(long, env = "INQUEST_WEBHOOK_HOSTS", value_name = "HOST", value_delimiter = ',')]
    pub(crate) webhook_hosts: Vec<Host>,
}

#[derive(Clone, Default, clap::Args)]
pub(crate) struct MailSettings {
    /// The mail server for notifications, as smtps://USER:PASSWORD@HOST, smtp://HOST?tls=required for STARTTLS, or
    /// smtp://HOST for no encryption
    #[arg(long, env = "INQUEST_SMTP_URL", value_name = "URL", hide_env_values = true)]
    smtp_url: Option<String>,
    /// The sender of email, such as 'Inquest <inquest@example.com>'
    #[arg(long, env = "INQUEST_MAIL_FROM", value_name = "ADDRESS")]
    mail_from: Option<String>,
    /// A domain to which email may be sent; repeat it for more [default: any]
    #[arg(long, env = "INQUEST_MAIL_DOMAINS", value_name = "DOMAIN", value_delimiter = ',')]
    mail_domains: Vec<String>,
}

impl OutboundSettings {
    pub(crate) fn check(&self) -> Result<()> {
        ensure!(
            self.secrets_key.as_ref().is_none_or(|key| key.len() >= MIN_KEY_BYTES),
            "--secrets-key needs {MIN_KEY_BYTES} or more random characters; `openssl rand -hex 24` makes one"
        );
        Ok(())
    }

    pub(crate) fn for_notifications(&self, mail: &MailSettings) -> Result<NotificationConfig> {
        self.check()?;
        let from = mail.mail_from.as_deref().unwrap_or_default();
        let server = mail.smtp_url.as_ref().map(|url| MailServer::new(url, from, mail.mail_domains.clone()));
        Ok(NotificationConfig {
            hosts: self.webhook_hosts.clone(),
            secrets_key: self.secrets_key.clone(),
            mail: server.transpose()?,
        })
    }
}
