//! Serves HTTP/1.1 or gRPC on the connections that a listener has accepted.

use std::{collections::BTreeMap, convert::Infallible, future, io, pin::pin, sync::Arc};

use axum::{
    Router,
    body::{Body, HttpBody},
    extract::{Request, State},
    middleware::{self, Next},
    response::Response,
};
use futures_util::{FutureExt, StreamExt, stream};
use http::{HeaderValue, header::CONNECTION};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, sync::Semaphore};
use tokio_util::sync::CancellationToken;
use tonic::transport;
use tower::{Layer, Service};

use super::{
    ConnectionLimits,
    bodies::{BodyWithGuard, TimedBody},
    connections::{Listener, Socket},
    limits::{CALLS_PER_CONNECTION, LARGE_BODIES_PER_ROUTE, MAX_HEADER_BYTES, SMALL_BODY_BYTES},
};

/// A check that runs before a gRPC call is authenticated or gets a task, and that may respond at once. Under overload,
/// rejections must be this cheap to leave time for the accepted calls.
pub type CallGuard = Arc<dyn Fn(&mut Request) -> Option<Response> + Send + Sync>;

/// Limits how many large bodies each route reads at once. Further bodies wait unread, and take no memory.
pub(super) fn limit_large_bodies(routes: Router) -> Router {
    async fn take_turn(State(turns): State<Arc<Semaphore>>, request: Request, next: Next) -> Response {
        let is_small = request.body().size_hint().upper().is_some_and(|bytes| bytes <= SMALL_BODY_BYTES);
        let _turn = if is_small { None } else { Some(turns.acquire().await) };
        next.run(request).await
    }
    routes.layer(tower::layer::layer_fn(|route| {
        middleware::from_fn_with_state(Arc::new(Semaphore::new(LARGE_BODIES_PER_ROUTE)), take_turn)
            .layer(route)
    }))
}

pub(super) async fn serve_http(
    socket: TcpListener,
    routes: Router,
    limits: ConnectionLimits,
    stopping: CancellationToken,
) {
    // This builds each route's service now, and not again for every request.
    let routes: Router = routes.with_state(());
    let serve = |socket: Socket| {
        let (routes, connection) = (routes.clone(), socket.connection.clone());
        let closing = connection.closing.clone();
        let service = hyper::service::service_fn(move |request: Request<hyper::body::Incoming>| {
            let (active, is_full) = (connection.begin_request(), connection.is_port_full());
            let mut request = request.map(|body| Body::new(TimedBody::http(body, limits.body_timeout)));
            request.extensions_mut().insert(connection.client);
            routes.clone().call(request).map(move |Ok(mut response)| {
                // Close the connection after this response, so that waiting connections get a turn.
                if is_full {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(response.map(|body| BodyWithGuard::new(body, active)))
            })
        });
        async move {
            // With `half_close`, a request that has arrived whole is finished even if its client stops waiting.
            let mut builder = http1::Builder::new();
            builder.half_close(true).max_buf_size(MAX_HEADER_BYTES).max_header_size(MAX_HEADER_BYTES);
            let mut served = pin!(builder.serve_connection(TokioIo::new(socket), service));
            if closing.run_until_cancelled(served.as_mut()).await.is_none() {
                served.as_mut().graceful_shutdown();
                let _ = served.await;
            }
        }
    };
    Listener::new(socket, "http", limits).run(stopping, serve).await;
}

/// Serves gRPC. `server` holds the TLS settings, and `guards` is keyed by service name.
pub(super) async fn serve_grpc(
    socket: TcpListener,
    server: transport::Server,
    routes: Router,
    guards: BTreeMap<&'static str, CallGuard>,
    limits: ConnectionLimits,
    stopping: CancellationToken,
) {
    let server = server
        .max_concurrent_streams(CALLS_PER_CONNECTION)
        .http2_max_header_list_size(MAX_HEADER_BYTES as u32);
    let (routes, guards): (Router, _) = (routes.with_state(()), Arc::new(guards));
    let serve = |socket: Socket| {
        let (mut routes, guards, connection) = (routes.clone(), guards.clone(), socket.connection.clone());
        let closing = connection.closing.clone().cancelled_owned();
        let service = tower::service_fn(move |request: Request<tonic::body::Body>| {
            let active = connection.begin_request();
            let mut request = request.map(|body| Body::new(TimedBody::grpc(body, limits.body_timeout)));
            request.extensions_mut().insert(connection.client);
            let guard = request.uri().path().split('/').nth(1).and_then(|service| guards.get(service));
            let response = match guard.and_then(|guard| guard(&mut request)) {
                Some(refusal) => future::ready(Ok(refusal)).left_future(),
                None => routes.call(request).right_future(),
            };
            response.map(|Ok(response)| {
                Ok::<_, Infallible>(response.map(|body| BodyWithGuard::new(body, active)))
            })
        });
        // Each connection has a server of its own, since that is how tonic closes one connection gracefully.
        let only = stream::once(future::ready(io::Result::Ok(socket))).chain(stream::pending());
        server.clone().serve_with_incoming_shutdown(service, only, closing).map(drop)
    };
    Listener::new(socket, "grpc", limits).run(stopping, serve).await;
}
