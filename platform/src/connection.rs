//! The client side of a call: a channel that adds the token and the trace context.

use std::time::Duration;

use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, Endpoint},
};

use crate::{Error, Result, telemetry};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Notices a peer that has vanished under a long watch.
const PING_INTERVAL: Duration = Duration::from_secs(30);

/// What any generated client is made from. Clones share one HTTP/2 connection.
pub type Connection = InterceptedService<Channel, Credentials>;

/// A connection to `HOST:PORT` or `http://HOST:PORT`, made at the first call and again when lost.
pub fn connect(address: &str, token: &str) -> Result<Connection> {
    let mut authorization: AsciiMetadataValue = format!("Bearer {}", token.trim())
        .parse()
        .map_err(|_| Error::Invalid("the token holds characters that no token has".into()))?;
    authorization.set_sensitive(true);
    Ok(InterceptedService::new(channel(address)?, Credentials(authorization)))
}

pub(crate) fn channel(address: &str) -> Result<Channel> {
    let address = address.trim();
    let url = if address.contains("://") { address.to_owned() } else { format!("http://{address}") };
    let endpoint =
        Endpoint::from_shared(url).ok().filter(|endpoint| endpoint.uri().scheme_str() == Some("http"));
    let endpoint = endpoint.ok_or_else(|| {
        Error::Invalid(format!("{address:?} is no server address; give HOST:PORT or http://HOST:PORT"))
    })?;
    Ok(endpoint.connect_timeout(CONNECT_TIMEOUT).http2_keep_alive_interval(PING_INTERVAL).connect_lazy())
}

#[derive(Clone)]
pub struct Credentials(AsciiMetadataValue);

impl Interceptor for Credentials {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert("authorization", self.0.clone());
        if let Some(traceparent) =
            telemetry::traceparent().parse().ok().filter(|it: &AsciiMetadataValue| !it.is_empty())
        {
            request.metadata_mut().insert(telemetry::TRACEPARENT, traceparent);
        }
        Ok(request)
    }
}
