//! The endpoint that runners connect to. Each token allows one call, and only while symex is waiting for its pod.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, stream};
use inquest_platform::{Access, ResultStream, bearer, ids, lock};
use inquest_proto::internal::v1::runner_service_server::{RunnerService, RunnerServiceServer};
use inquest_proto::internal::v1::{ServeRequest, ServeResponse, serve_response};
use tokio::sync::{mpsc, oneshot};
use tonic::{Request, Response, Status, Streaming};

use super::transfer::{MAX_MESSAGE_BYTES, MESSAGE_BUFFER_SIZE};

/// The runners that have not connected yet, by the SHA-256 of their tokens.
#[derive(Clone, Default)]
pub(super) struct Endpoint(Arc<Mutex<HashMap<String, oneshot::Sender<Link>>>>);

/// The connection to a runner. The runner exits when this is dropped.
pub(super) struct Link {
    pub(super) incoming: Streaming<ServeRequest>,
    pub(super) outgoing: mpsc::Sender<serve_response::Content>,
}

impl Endpoint {
    /// Creates a token and a receiver for its runner's connection. The token is valid until the receiver is dropped.
    pub(super) fn issue_token(&self) -> (String, oneshot::Receiver<Link>) {
        let (token, (sender, receiver), mut awaited) =
            (Access::new_secret(), oneshot::channel(), lock(&self.0));
        awaited.retain(|_, sender| !sender.is_closed());
        awaited.insert(ids::sha256_hex(token.as_bytes()), sender);
        (token, receiver)
    }

    pub(super) fn into_server(self) -> RunnerServiceServer<Self> {
        RunnerServiceServer::new(self).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }
}

#[tonic::async_trait]
impl RunnerService for Endpoint {
    type ServeStream = ResultStream<ServeResponse>;

    async fn serve(
        &self,
        request: Request<Streaming<ServeRequest>>,
    ) -> Result<Response<Self::ServeStream>, Status> {
        let (metadata, _, incoming) = request.into_parts();
        let digest = bearer(&metadata.into_headers()).map(|token| ids::sha256_hex(token.as_bytes()));
        let awaited = digest.and_then(|digest| lock(&self.0).remove(&digest));
        let (outgoing, mut receiver) = mpsc::channel(MESSAGE_BUFFER_SIZE);
        awaited
            .and_then(|sender| sender.send(Link { incoming, outgoing }).ok())
            .ok_or_else(|| Status::unauthenticated("the token has been used, or its job is over"))?;
        let answers = stream::poll_fn(move |context| receiver.poll_recv(context));
        Ok(Response::new(answers.map(|content| Ok(ServeResponse { content: Some(content) })).boxed()))
    }
}
