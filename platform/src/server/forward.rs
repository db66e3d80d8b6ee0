//! Passes a call for a service that runs elsewhere on to it, so that any address serves the whole API.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use axum::{Extension, body::Body, extract::Request, http::HeaderValue, response::Response};
use tonic::{Status, transport::Channel};
use tower::ServiceExt;

use crate::{Registry, Result, connection, lock};

/// Marks a forwarded call, so that a stale address cannot send it round in a circle.
const FORWARDED: &str = "inquest-forwarded";
const PACKAGES: [&str; 3] =
    ["inquest.v1.", "opentelemetry.proto.collector.logs.v1.", "opentelemetry.proto.collector.trace.v1."];

#[derive(Clone)]
pub(super) struct Peers {
    registry: Registry,
    /// For each service, its address and a channel to it.
    channels: Arc<Mutex<HashMap<String, (String, Channel)>>>,
}

pub(super) async fn advertise(registry: &Registry, service: &str, address: &str) -> Result<()> {
    registry.put(&key(service), &address.to_owned()).await
}

pub(super) async fn call(Extension(peers): Extension<Peers>, request: Request) -> Response {
    peers.forward(request).await.unwrap_or_else(Status::into_http)
}

impl Peers {
    pub(super) fn new(registry: Registry) -> Self {
        Self { registry, channels: Arc::default() }
    }

    async fn forward(&self, mut request: Request) -> Result<Response, Status> {
        let service = request.uri().path().split('/').nth(1).unwrap_or_default().to_owned();
        let is_ours =
            |name: &str| name.ends_with("Service") && name.bytes().all(|byte| byte.is_ascii_alphabetic());
        if !PACKAGES.iter().any(|package| service.strip_prefix(package).is_some_and(is_ours)) {
            return Err(Status::new(tonic::Code::Unimplemented, "Inquest has no such service"));
        }
        let down = || Status::unavailable(format!("{service} is not running or cannot be reached"));
        if request.headers_mut().insert(FORWARDED, HeaderValue::from_static("1")).is_some() {
            return Err(down());
        }
        let address: String = self.registry.get(&key(&service)).await?.ok_or_else(down)?;
        let response = self.channel(&service, address)?.oneshot(request.map(tonic::body::Body::new)).await;
        Ok(response.map_err(|_| down())?.map(Body::new))
    }

    fn channel(&self, service: &str, address: String) -> Result<Channel> {
        let mut channels = lock(&self.channels);
        match channels.get(service) {
            Some((known, channel)) if *known == address => Ok(channel.clone()),
            _ => {
                let channel = connection::channel(&address)?;
                channels.insert(service.to_owned(), (address, channel.clone()));
                Ok(channel)
            }
        }
    }
}

/// The last word is the replica's ordinal.
fn key(service: &str) -> String {
    format!("addresses.{service}.0")
}
