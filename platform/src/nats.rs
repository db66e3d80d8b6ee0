//! The connection to NATS that the bus, the registry and blobs share.

use std::{path::PathBuf, time::Duration};

use async_nats::{
    ConnectOptions, ServerAddr,
    jetstream::{
        self, Context,
        stream::{Config, Stream},
    },
};

use crate::{Error, Result};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const READ_TIMEOUT: Duration = Duration::from_secs(20);
/// A server that disappears without closing its connection is detected after three of these intervals.
const PING_INTERVAL: Duration = Duration::from_secs(5);
/// The reconnect delay grows by this step. It is short, because reports wait in memory while there is no connection.
const RECONNECT_STEP: Duration = Duration::from_millis(50);
const MAX_RECONNECT_STEPS: usize = 10;

/// The settings for connecting to NATS. They may hold a password, so this type has no `Debug`.
#[derive(Clone, Default)]
pub struct NatsConfig {
    /// One or more URLs, separated by commas.
    pub urls: String,
    /// A user and a password, which override those in the first URL.
    pub login: Option<(String, String)>,
    /// A file with a user's JWT and key.
    pub credentials: Option<PathBuf>,
    /// The CA certificate for verifying the server, used instead of the system's roots.
    pub authority: Option<PathBuf>,
    /// A client's certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// How many NATS servers keep a copy of a new stream.
    pub copies: usize,
    /// How long to wait for NATS at startup.
    pub startup_timeout: Duration,
    /// The most bytes for all blobs together, so that they leave space for the streams.
    pub max_blob_bytes: Option<u64>,
}

#[derive(Clone)]
pub(crate) struct Nats {
    pub(crate) context: Context,
    pub(crate) copies: usize,
    pub(crate) max_blob_bytes: Option<u64>,
}

impl From<String> for NatsConfig {
    fn from(urls: String) -> Self {
        Self { urls, ..Self::default() }
    }
}

impl NatsConfig {
    /// Connects, and returns the server's version.
    pub async fn check(&self) -> Result<String> {
        Ok(self.connect().await?.context.client().server_info().version)
    }

    /// Connects to NATS. Errors never contain a password.
    pub(crate) async fn connect(&self) -> Result<Nats> {
        let servers: Vec<ServerAddr> = (self.urls.split(',').map(|url| url.trim().parse()))
            .collect::<Result<_, _>>()
            .map_err(|_| Error::Invalid("the NATS URL should look like nats://HOST:4222".into()))?;
        let mut options =
            ConnectOptions::new().name("inquest").ping_interval(PING_INTERVAL).reconnect_delay_callback(
                |attempt| RECONNECT_STEP * attempt.saturating_sub(1).min(MAX_RECONNECT_STEPS) as u32,
            );
        let in_url = servers[0].username().zip(servers[0].password());
        if let Some((user, password)) = self.login.as_ref().map(|(a, b)| (&a[..], &b[..])).or(in_url) {
            options = options.user_and_password(user.into(), password.into());
            // With a separate inbox prefix, NATS permissions can stop one user from reading another user's responses.
            if !user.is_empty()
                && user.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
            {
                options = options.custom_inbox_prefix(format!("_INBOX.{user}"));
            }
        }
        if let Some(path) = &self.credentials {
            options = options.credentials_file(path).await.map_err(Error::io("use", path))?;
        }
        if let Some(path) = &self.authority {
            options = options.add_root_certificates(path.clone()).require_tls(true);
        }
        if let Some((certificate, key)) = &self.identity {
            options = options.add_client_certificate(certificate.clone(), key.clone()).require_tls(true);
        }
        let action = format!("connect to {}:{}", servers[0].host(), servers[0].port());
        let client = options.connect(servers).await.map_err(Error::nats(&action))?;
        if !client.server_info().jetstream {
            return Err(Error::Invalid("NATS has no JetStream; start nats-server with -js".into()));
        }
        let mut context = jetstream::new(client);
        context.set_timeout(REQUEST_TIMEOUT);
        Ok(Nats { context, copies: self.copies.max(1), max_blob_bytes: self.max_blob_bytes })
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        let identity = self.identity.iter().flat_map(|(certificate, key)| [certificate, key]);
        identity.chain(&self.authority).chain(&self.credentials)
    }
}

impl Nats {
    /// Opens the stream, or creates it with `config` if it does not exist.
    pub(crate) async fn stream(&self, config: Config) -> Result<Stream> {
        let config = Config { num_replicas: self.copies, ..config };
        let action = format!("open the stream {}", config.name);
        match self.context.get_or_create_stream(config.clone()).await {
            Ok(stream) => Ok(stream),
            // Services that start together race to create the stream, so try once more.
            Err(_) => self.context.get_or_create_stream(config).await.map_err(Error::nats(&action)),
        }
    }
}

/// Limits the wait for a consumer, which receives neither data nor an error if its server leaves the cluster.
pub(crate) async fn with_read_timeout<T>(action: &str, read: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(READ_TIMEOUT, read).await.map_err(Error::nats(action))
}
