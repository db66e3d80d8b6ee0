//! The client side of a call: a channel that adds the token and the trace context.

use std::{io, time::Duration};

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use hyper_util::rt::TokioIo;
use tokio::{io::DuplexStream, sync::mpsc};
use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, Endpoint},
};

use crate::{Error, Result, Tls, telemetry};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The keep-alive interval, which detects a peer that disappears during a long watch.
const PING_INTERVAL: Duration = Duration::from_secs(30);
const PIPE_BYTES: usize = 256 << 10;

/// The transport for any generated client. Clones share one HTTP/2 connection.
pub type Connection = InterceptedService<Channel, Credentials>;

/// Creates a connection to `HOST:PORT` or a URL. It connects at the first call, and reconnects when needed.
pub fn connect(address: &str, token: &str) -> Result<Connection> {
    connect_with(address, token, &Tls::default())
}

/// Like [`connect`]. An address without a scheme uses TLS if `tls` has any setting.
pub fn connect_with(address: &str, token: &str, tls: &Tls) -> Result<Connection> {
    with_token(channel(address, tls)?, token)
}

pub(crate) fn with_token(channel: Channel, token: &str) -> Result<Connection> {
    let mut authorization: AsciiMetadataValue = format!("Bearer {}", token.trim())
        .parse()
        .map_err(|_| Error::Invalid("the token contains invalid characters".into()))?;
    authorization.set_sensitive(true);
    Ok(InterceptedService::new(channel, Credentials(authorization)))
}

pub(crate) fn channel(address: &str, tls: &Tls) -> Result<Channel> {
    let (address, scheme) = (address.trim(), if tls.is_configured() { "https" } else { "http" });
    let url = if address.contains("://") { address.to_owned() } else { format!("{scheme}://{address}") };
    let endpoint = match Endpoint::from_shared(url) {
        Ok(plain) if plain.uri().scheme_str() == Some("http") => plain,
        Ok(secure) if secure.uri().scheme_str() == Some("https") => {
            secure.tls_config(tls.for_client()?).map_err(Error::tls)?
        }
        _ => {
            let problem = format!("{address:?} is not a server address; give HOST:PORT or https://HOST:PORT");
            return Err(Error::Invalid(problem));
        }
    };
    Ok(endpoint.connect_timeout(CONNECT_TIMEOUT).http2_keep_alive_interval(PING_INTERVAL).connect_lazy())
}

/// Creates a channel within this process, and the server's ends of its connections. The channel needs no certificate.
pub(crate) fn in_memory() -> (Channel, BoxStream<'static, io::Result<DuplexStream>>) {
    let (accept, mut accepted) = mpsc::unbounded_channel();
    let connector = tower::service_fn(move |_| {
        let (near, far) = tokio::io::duplex(PIPE_BYTES);
        std::future::ready(accept.send(Ok(far)).map(|()| TokioIo::new(near)).map_err(|_| Error::Stopping))
    });
    let channel = Endpoint::from_static("http://inquest").connect_with_connector_lazy(connector);
    (channel, stream::poll_fn(move |context| accepted.poll_recv(context)).boxed())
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
