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
/// A server that vanishes without closing its connection is noticed after three of these.
const PING_INTERVAL: Duration = Duration::from_secs(5);
/// Reports wait in memory while there is no connection, so the next attempt comes soon.
const RECONNECT_STEP: Duration = Duration::from_millis(50);
const MAX_RECONNECT_STEPS: usize = 10;

/// It may hold a password, so it has no `Debug`.
#[derive(Clone, Default)]
pub struct NatsConfig {
    /// One or several, with commas.
    pub urls: String,
    /// A user and a password, in place of any in the first URL.
    pub login: Option<(String, String)>,
    /// A file with a user's JWT and key.
    pub credentials: Option<PathBuf>,
    /// What the server's certificate must be signed by, in place of the system's authorities.
    pub authority: Option<PathBuf>,
    /// A client's certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// On how many servers a new stream is kept.
    pub copies: usize,
    /// How long a start waits for NATS.
    pub patience: Duration,
    /// The most that all blobs together may take, so that they leave room for the streams.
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
    /// Connects, and gives the server's version.
    pub async fn check(&self) -> Result<String> {
        Ok(self.connect().await?.context.client().server_info().version)
    }

    /// Errors never show a password.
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
            // NATS can then keep one user from reading the answers to another.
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
    /// The stream of that name, made with `config` if there is none.
    pub(crate) async fn stream(&self, config: Config) -> Result<Stream> {
        let config = Config { num_replicas: self.copies, ..config };
        let action = format!("open the stream {}", config.name);
        match self.context.get_or_create_stream(config.clone()).await {
            Ok(stream) => Ok(stream),
            // Services that start together race to make it.
            Err(_) => self.context.get_or_create_stream(config).await.map_err(Error::nats(&action)),
        }
    }
}

/// Bounds a wait for a consumer, which stays silent if its server leaves the cluster.
pub(crate) async fn with_read_timeout<T>(action: &str, read: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(READ_TIMEOUT, read).await.map_err(Error::nats(action))
}
