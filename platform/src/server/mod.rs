//! Starts and stops a process's gRPC and HTTP listeners, for one service or for all five.

mod forward;
mod gate;

use std::{
    convert::Infallible,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use axum::{Router, http::StatusCode, response::IntoResponse, routing::get};
use tokio::net::TcpListener;
use tonic::{body::Body, server::NamedService, service::Routes, transport::server::TcpIncoming};
use tonic_health::{ServingStatus, server::health_reporter};

pub use gate::bearer;

use crate::{Access, Error, Platform, Result, Role, TokenRecord, api, connect, lock};

const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, Clone)]
pub struct ServerConfig {
    /// Names this process among its peers, such as `bucket`.
    pub name: String,
    pub data: PathBuf,
    pub grpc: SocketAddr,
    pub http: SocketAddr,
    /// Without it, the bus, the registry and blobs are embedded.
    pub nats: Option<String>,
    /// The `HOST:PORT` at which peers reach `grpc`, where that is another.
    pub advertise: Option<String>,
}

impl ServerConfig {
    /// One process on free loopback ports.
    pub fn embedded(data: impl Into<PathBuf>) -> Self {
        let free_port = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        Self {
            name: "all".into(),
            data: data.into(),
            grpc: free_port,
            http: free_port,
            nats: None,
            advertise: None,
        }
    }
}

/// A server that has its ports and takes services, but does not answer yet.
pub struct Server {
    platform: Platform,
    grpc: (TcpListener, SocketAddr),
    http: (TcpListener, SocketAddr),
    advertised: String,
    routes: Routes,
    services: Vec<&'static str>,
    http_routes: Router,
}

impl Server {
    pub async fn bind(config: ServerConfig) -> Result<Self> {
        if config.nats.is_some() && config.grpc.ip().is_unspecified() && config.advertise.is_none() {
            let problem = format!("other services cannot reach {}; give --advertise HOST:PORT", config.grpc);
            return Err(Error::Invalid(problem));
        }
        let (grpc, http) = (listen(config.grpc).await?, listen(config.http).await?);
        let own_address = reachable(grpc.1).to_string();
        let secret = Access::new_secret();
        let platform =
            Platform::open(&config.data, config.nats.as_deref(), connect(&own_address, &secret)?).await?;
        let token = TokenRecord::global(&format!("services/{}", config.name), Role::Service);
        platform.access().install(&secret, &token).await?;
        Ok(Self {
            routes: api::routes(&platform),
            advertised: config.advertise.unwrap_or(own_address),
            services: Vec::new(),
            http_routes: Router::new(),
            platform,
            grpc,
            http,
        })
    }

    pub fn platform(&self) -> &Platform {
        &self.platform
    }

    /// Serves a generated gRPC server here, and has peers forward its calls here.
    pub fn add_service<S>(&mut self, service: S)
    where
        S: tower::Service<http::Request<Body>, Error = Infallible>
            + NamedService
            + Clone
            + Send
            + Sync
            + 'static,
        S::Response: IntoResponse,
        S::Future: Send + 'static,
    {
        self.services.push(S::NAME);
        self.routes = std::mem::take(&mut self.routes).add_service(service);
    }

    /// Adds routes to the HTTP listener. They check tokens themselves.
    pub fn add_http_routes(&mut self, routes: Router) {
        self.http_routes = std::mem::take(&mut self.http_routes).merge(routes);
    }

    pub async fn serve(self) -> Result<Running> {
        let platform = self.platform;
        let (health, health_service) = health_reporter();
        for service in &self.services {
            health.set_service_status(service, ServingStatus::Serving).await;
        }
        let routes = with_reflection(self.routes)?
            .add_service(health_service)
            .into_axum_router()
            .fallback(forward::call)
            .layer(axum::Extension(forward::Peers::new(platform.registry().clone())))
            .layer(axum::middleware::from_fn_with_state(platform.access(), gate::admit));
        let stopping = platform.stopping().clone();
        let grpc =
            tonic::transport::Server::builder().add_routes(routes.into()).serve_with_incoming_shutdown(
                TcpIncoming::from(self.grpc.0).with_nodelay(Some(true)),
                async move {
                    stopping.cancelled().await;
                    health.set_service_status("", ServingStatus::NotServing).await;
                },
            );
        platform.supervise("the gRPC listener", async {
            grpc.await.map_err(|error| Error::Invalid(error.to_string()))
        });

        let probed = platform.clone();
        let http_routes = self
            .http_routes
            .route("/healthz", get(|| async { "ok\n" }))
            .route("/readyz", get(move || readiness(probed.clone())));
        let http = axum::serve(self.http.0, http_routes)
            .with_graceful_shutdown(platform.stopping().clone().cancelled_owned());
        platform.supervise("the HTTP listener", async {
            http.await.map_err(|cause| Error::Io { action: "serve HTTP".into(), cause })
        });

        for service in &self.services {
            forward::advertise(platform.registry(), service, &self.advertised).await?;
        }
        Ok(Running { platform, grpc: reachable(self.grpc.1), http: reachable(self.http.1) })
    }
}

/// A server that answers. Dropping it starts a shutdown without waiting for it.
pub struct Running {
    pub platform: Platform,
    /// Where a client on this machine reaches gRPC.
    pub grpc: SocketAddr,
    /// Where a client on this machine reaches HTTP.
    pub http: SocketAddr,
}

impl Running {
    /// Lets calls end, for a while. Unfinished tasks go on at the next start. The error is that of a
    /// part that failed, if one did.
    pub async fn shutdown(self) -> Result<()> {
        self.platform.stopping().cancel();
        self.platform.background.close();
        if tokio::time::timeout(DRAIN_TIMEOUT, self.platform.background.wait()).await.is_err() {
            tracing::warn!("some calls were cut off by the shutdown");
        }
        lock(&self.platform.failure).take().map_or(Ok(()), |failure| Err(Error::Invalid(failure)))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.platform.stopping().cancel();
    }
}

async fn listen(address: SocketAddr) -> Result<(TcpListener, SocketAddr)> {
    let bound = TcpListener::bind(address).await.and_then(|listener| Ok((listener.local_addr()?, listener)));
    let (address, listener) =
        bound.map_err(|cause| Error::Io { action: format!("listen on {address}"), cause })?;
    Ok((listener, address))
}

fn reachable(bound: SocketAddr) -> SocketAddr {
    match bound.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => (Ipv4Addr::LOCALHOST, bound.port()).into(),
        IpAddr::V6(ip) if ip.is_unspecified() => (Ipv6Addr::LOCALHOST, bound.port()).into(),
        _ => bound,
    }
}

/// Both versions are served, since clients in use speak either.
fn with_reflection(routes: Routes) -> Result<Routes> {
    let builder = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(inquest_proto::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let damaged =
        |error: tonic_reflection::server::Error| Error::Corrupt(format!("the API's descriptors: {error}"));
    Ok(routes
        .add_service(builder().build_v1().map_err(damaged)?)
        .add_service(builder().build_v1alpha().map_err(damaged)?))
}

async fn readiness(platform: Platform) -> (StatusCode, &'static str) {
    if platform.stopping().is_cancelled() {
        return (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n");
    }
    match tokio::time::timeout(PROBE_TIMEOUT, platform.events.extent()).await {
        Ok(Ok(_)) => (StatusCode::OK, "ready\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "the bus does not answer\n"),
    }
}
