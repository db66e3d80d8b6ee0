//! Stands before all else, and turns a flood of reports away. Only a refusal that costs far less than a report
//! lets a server go on storing some; otherwise every call waits until its client has given up.

use std::{
    future,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::{FutureExt, future::BoxFuture};
use http::{HeaderMap, Request, Response};
use inquest_proto::v1::ingest_service_server;
use tokio::sync::Semaphore;
use tonic::{Code, Status, body::Body};
use tonic_types::{ErrorDetails, StatusExt};

use crate::{RETRY_AFTER, metrics};

/// Each waits for one sync of the disk, which they share, so this allows far more a second than a core can check.
pub(super) const MAX_CALLS: usize = 512;
const REASON: &str = "TOO_MANY_REQUESTS";

/// Counts calls that bring reports, up to the head of their answer. So an open stream does not count.
#[derive(Clone)]
pub(super) struct Shed<S> {
    inner: S,
    room: Arc<Semaphore>,
    refusal: Arc<HeaderMap>,
}

pub(super) fn layer<S>(max_calls: usize) -> impl tower::Layer<S, Service = Shed<S>> + Clone {
    let mut details = ErrorDetails::with_error_info(REASON, "inquest", []);
    details.set_retry_info(Some(RETRY_AFTER));
    let message = "too many calls are under way; retry later";
    let status = Status::with_error_details(Code::ResourceExhausted, message, details);
    let refusal = Arc::new(status.into_http::<()>().headers().clone());
    let room = Arc::new(Semaphore::new(max_calls));
    tower::layer::layer_fn(move |inner| Shed { inner, room: room.clone(), refusal: refusal.clone() })
}

impl<S, B> tower::Service<Request<B>> for Shed<S>
where
    S: tower::Service<Request<B>, Response = Response<Body>, Error: Send + 'static, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let path = request.uri().path().trim_start_matches('/');
        if !path.starts_with(ingest_service_server::SERVICE_NAME) && !path.starts_with("opentelemetry.") {
            return self.inner.call(request).boxed();
        }
        let Ok(place) = self.room.clone().try_acquire_owned() else {
            metrics::DROPS.with_label_values(&["grpc", "too_many_requests"]).inc();
            let mut response = Response::new(Body::empty());
            response.headers_mut().clone_from(&self.refusal);
            return future::ready(Ok(response)).boxed();
        };
        self.inner.call(request).inspect(move |_| drop(place)).boxed()
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use tower::{Layer, Service};

    use super::*;

    #[tokio::test]
    async fn reports_past_the_bound_are_told_to_retry_while_other_calls_go_on() {
        let answer = |_: Request<()>| async { Ok::<_, Infallible>(Response::new(Body::empty())) };
        let mut service = layer(1).layer(tower::service_fn(answer));
        let mut call =
            |method| service.call(Request::post(format!("/inquest.v1.{method}")).body(()).unwrap());
        let status = |answer: Result<Response<Body>, _>| Status::from_header_map(answer.unwrap().headers());

        let first = call("IngestService/SubmitReport");
        let refusal = status(call("IngestService/SubmitLabel").await).unwrap();
        assert_eq!(refusal.code(), Code::ResourceExhausted);
        assert_eq!(refusal.get_details_retry_info().unwrap().retry_delay, Some(RETRY_AFTER));
        assert!(status(call("BucketService/ListBuckets").await).is_none());
        assert!(status(first.await).is_none());
        assert!(status(call("IngestService/SubmitReport").await).is_none());
    }
}
