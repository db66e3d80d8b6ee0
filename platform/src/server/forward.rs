//! Forwards a call to the process that runs its service, so that any address serves the whole API.

use axum::{body::Body, extract::Request, http::HeaderValue, response::Response};
use tonic::Status;
use tower::ServiceExt;

use super::{call_metrics::Methods, headers::FORWARDED};
use crate::{Platform, peers::unreachable};

pub(super) async fn call(platform: Platform, methods: Methods, request: Request) -> Response {
    forward(&platform, &methods, request).await.unwrap_or_else(Status::into_http)
}

async fn forward(platform: &Platform, methods: &Methods, request: Request) -> Result<Response, Status> {
    if !methods.contains_key(request.uri().path()) {
        return Err(Status::new(tonic::Code::Unimplemented, "Inquest has no such service or method"));
    }
    let service = request.uri().path().split('/').nth(1).unwrap_or_default();
    let host = platform.peers.host_of(service).await?.filter(|host| host != platform.peers.name());
    match host.filter(|_| !request.headers().contains_key(FORWARDED)) {
        Some(host) => forward_to(platform, &host, platform.peers.any_ordinal(&host).await?, request).await,
        None => {
            let suspension =
                platform.hosting.all().into_values().find_map(|hosted| Some(hosted.suspension?.message));
            Err(Status::unavailable(suspension.unwrap_or_else(|| format!("{service} is not running"))))
        }
    }
}

pub(super) async fn forward_to(
    platform: &Platform,
    host: &str,
    ordinal: u32,
    mut request: Request,
) -> Result<Response, Status> {
    request.headers_mut().insert(FORWARDED, HeaderValue::from_static("1"));
    let channel = platform.peers.channel(host, ordinal).await?;
    let response = channel.oneshot(request.map(tonic::body::Body::new)).await;
    Ok(response.map_err(|_| unreachable(host, ordinal))?.map(Body::new))
}
