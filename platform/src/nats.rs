//! The connection to NATS that the bus, the registry and blobs share.

use std::time::Duration;

use async_nats::{
    ConnectOptions, ServerAddr,
    jetstream::{
        self, Context,
        stream::{Config, Stream},
    },
};

use crate::{Error, Result};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// Connects to one of the comma-separated URLs. Errors never show a password that a URL holds.
pub(crate) async fn connect(urls: &str) -> Result<Context> {
    let servers: Vec<ServerAddr> = urls
        .split(',')
        .map(|url| url.trim().parse())
        .collect::<Result<_, _>>()
        .map_err(|_| Error::Invalid("the NATS URL should look like nats://HOST:4222".into()))?;
    let mut options = ConnectOptions::new().name("inquest");
    if let (Some(user), Some(password)) = (servers[0].username(), servers[0].password()) {
        options = options.user_and_password(user.into(), password.into());
    }
    let action = format!("connect to {}:{}", servers[0].host(), servers[0].port());
    let mut context = jetstream::new(options.connect(servers).await.map_err(Error::nats(&action))?);
    context.set_timeout(REQUEST_TIMEOUT);
    Ok(context)
}

/// The stream of that name, made with `config` if there is none.
pub(crate) async fn stream(context: &Context, config: Config) -> Result<Stream> {
    let action = format!("open the stream {} (is JetStream on? start nats-server with -js)", config.name);
    match context.get_or_create_stream(config.clone()).await {
        Ok(stream) => Ok(stream),
        // Services that start together race to make it.
        Err(_) => context.get_or_create_stream(config).await.map_err(Error::nats(&action)),
    }
}
