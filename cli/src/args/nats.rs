//! The options for connecting to NATS.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use inquest_platform::NatsConfig;

use super::tls::pair;

#[derive(clap::Args)]
pub(crate) struct NatsArgs {
    /// The URLs of NATS servers with JetStream, separated by commas. A URL may contain a user and a password. Without
    /// NATS, `inquest up` uses its embedded bus
    #[arg(long, global = true, env = "INQUEST_NATS", value_name = "URL", hide_env_values = true)]
    nats: Option<String>,
    /// The user name for NATS
    #[arg(long, global = true, env = "INQUEST_NATS_USER", value_name = "NAME", hide_short_help = true)]
    nats_user: Option<String>,
    /// The password for --nats-user
    #[arg(
        long,
        global = true,
        env = "INQUEST_NATS_PASSWORD",
        value_name = "TEXT",
        hide_env_values = true,
        hide_short_help = true
    )]
    nats_password: Option<String>,
    /// A NATS credentials file, with a user's JWT and key
    #[arg(long, global = true, env = "INQUEST_NATS_CREDS", value_name = "FILE", hide_short_help = true)]
    nats_creds: Option<PathBuf>,
    /// Connect to NATS over TLS, and trust the authorities in this PEM file
    #[arg(long, global = true, env = "INQUEST_NATS_CA", value_name = "FILE", hide_short_help = true)]
    nats_ca: Option<PathBuf>,
    /// The client certificate for NATS
    #[arg(long, global = true, env = "INQUEST_NATS_CERT", value_name = "FILE", hide_short_help = true)]
    nats_cert: Option<PathBuf>,
    /// The private key for --nats-cert
    #[arg(long, global = true, env = "INQUEST_NATS_KEY", value_name = "FILE", hide_short_help = true)]
    nats_key: Option<PathBuf>,
    /// How many NATS servers store a copy of each new stream, from 1 to 5
    #[arg(long, global = true, env = "INQUEST_NATS_COPIES", value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=5), hide_short_help = true)]
    nats_copies: u8,
    /// The total space for blobs on NATS, in MiB. Keep it 4 GiB below NATS's `max_file_store`, so that reports always
    /// have room [default: no limit]
    #[arg(long, global = true, env = "INQUEST_NATS_BLOB_MIB", value_name = "N", value_parser = clap::value_parser!(u32).range(1..), hide_short_help = true)]
    nats_blob_mib: Option<u32>,
    /// How long to wait for NATS at start-up
    #[arg(long, global = true, env = "INQUEST_NATS_WAIT", value_name = "TIME", default_value = "0s", value_parser = humantime::parse_duration, hide_short_help = true)]
    nats_wait: Duration,
}

impl NatsArgs {
    pub(crate) fn into_config(self) -> Result<Option<NatsConfig>> {
        let Some(urls) = self.nats.filter(|urls| !urls.trim().is_empty()) else { return Ok(None) };
        Ok(Some(NatsConfig {
            urls,
            login: pair(self.nats_user, self.nats_password, "--nats-user and --nats-password")?,
            credentials: self.nats_creds,
            authority: self.nats_ca,
            identity: pair(self.nats_cert, self.nats_key, "--nats-cert and --nats-key")?,
            copies: self.nats_copies.into(),
            startup_timeout: self.nats_wait,
            max_blob_bytes: self.nats_blob_mib.map(|mib| u64::from(mib) << 20),
        }))
    }
}
