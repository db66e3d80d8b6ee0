//! Starts a process's gRPC and HTTP listeners, for one service or for all five.
//!
//! `connections` limits what clients may hold open, and `ports` implements the two protocols. `auth` checks each call's
//! token. `route` sends the call to the replica that owns its program, and `forward` sends it to another process if its
//! service runs there. `merge` answers calls about all programs.

mod auth;
mod bodies;
mod call_metrics;
mod config;
mod connections;
mod forward;
mod headers;
mod limits;
mod merge;
mod ports;
mod probes;
mod route;
mod running;
mod unknown_routes;

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

pub use auth::bearer;
use axum::{Router, middleware, response::IntoResponse};
pub use bodies::SlowBody;
pub use config::ServerConfig;
pub use connections::ClientAddress;
use futures_util::{FutureExt, stream::BoxStream};
pub use limits::ConnectionLimits;
pub use merge::{FanOut, Listing};
pub use ports::CallGuard;
pub use route::Routing;
pub use running::{Running, ShutdownReason};
use tokio::{io::DuplexStream, net::TcpListener};
use tonic::{
    body::Body,
    server::NamedService,
    service::Routes,
    transport::{self, server::TcpIncoming},
};
use tonic_health::{ServingStatus, server::health_reporter};

use crate::{
    Engine, Error, Platform, Result, Store, Tls, api, connection, directory,
    hosting::{self, DesiredState, Hosted, SIZES},
    store,
};

/// The maximum size of a request to the services that need no token.
const MAX_PUBLIC_REQUEST_BYTES: usize = 4 << 10;
/// The keep-alive interval, which detects a client that disappears during a long call.
const PING_INTERVAL: Duration = Duration::from_secs(10);

/// A server that has bound its ports and accepts new services, but does not serve yet.
pub struct Server {
    platform: Platform,
    config: ServerConfig,
    desired: BTreeMap<String, DesiredState>,
    grpc: (TcpListener, SocketAddr),
    http: (TcpListener, SocketAddr),
    secured: transport::Server,
    in_memory: BoxStream<'static, io::Result<DuplexStream>>,
    routes: Routes,
    routings: BTreeMap<&'static str, Routing>,
    guards: BTreeMap<&'static str, CallGuard>,
    services: Vec<&'static str>,
    http_routes: Router,
    /// Why the process cannot do its work, if it cannot.
    unready_reason: Option<String>,
}

impl Server {
    pub async fn bind(mut config: ServerConfig) -> Result<Self> {
        config.check()?;
        config.limits = config.limits.fit_open_files();
        let mut secured = transport::Server::builder();
        if let Some(tls) = config.tls.for_server()? {
            secured = secured.tls_config(tls).map_err(Error::tls)?;
            connection::channel("localhost", &config.tls)?;
        }
        let (grpc, http) = (listen(config.grpc).await?, listen(config.http).await?);
        let (own, in_memory) = connection::in_memory();
        let platform = Platform::open(&config, own).await?;
        let public_url = config.public_url.clone().unwrap_or_else(|| format!("http://{}", reachable(http.1)));
        platform.public_url.get_or_init(|| public_url.trim_end_matches('/').to_owned());
        Ok(Self {
            desired: DesiredState::of_all(platform.registry()).await?,
            routes: api::routes(&platform),
            routings: BTreeMap::new(),
            guards: BTreeMap::new(),
            services: Vec::new(),
            http_routes: Router::new(),
            unready_reason: None,
            platform,
            config,
            grpc,
            http,
            secured,
            in_memory,
        })
    }

    pub fn platform(&self) -> &Platform {
        &self.platform
    }

    pub fn config(&self) -> &ServerConfig {
        &self.config
    }

    /// Opens this replica's share of a service's state, and publishes the events that its transactions emit. Returns
    /// `None` if the replica is suspended, in which case the service must not be started.
    pub fn host(&self, service: &'static str, format_version: u32) -> Result<Option<Store>> {
        self.host_with_engine(Engine::Sled, service, format_version)
    }

    /// Like [`Server::host`], with a choice of storage engine.
    pub fn host_with_engine(
        &self,
        engine: Engine,
        service: &'static str,
        format_version: u32,
    ) -> Result<Option<Store>> {
        let (directory, configured) = (self.platform.data.join(service), self.platform.replica());
        hosting::activate_restored(&directory)?;
        directory::open(&directory, format_version)?;
        let desired = self.desired.get(service).cloned().unwrap_or_default();
        let (suspension, held) =
            desired.check_replica(service, &directory, configured, &self.platform.damage())?;
        let options = store::Options { engine, replica: held, ..self.platform.store_options(format_version) };
        let store = self.platform.open_store(&directory, &options)?;
        match suspension.as_ref().map(|suspension| &suspension.message) {
            Some(reason) => {
                tracing::warn!("{reason}");
                self.platform.measure_lag(&store)?;
            }
            None => self.platform.relay(&store),
        }
        let working = suspension.is_none().then(|| store.clone());
        let desired = Some(DesiredState { size: desired.size.or(Some(held.count())), ..desired });
        self.platform
            .hosting
            .add(service, Hosted { store, directory, options, archives: Vec::new(), desired, suspension });
        Ok(working)
    }

    /// Like [`Server::host`], for a service in which every replica keeps a cache about all programs.
    pub fn host_cache(&self, service: &'static str, format_version: u32) -> Result<Store> {
        let directory = self.platform.data.join(service);
        let options = self.platform.store_options(format_version);
        let store = self.platform.open_store(&directory, &options)?;
        let hosted = Hosted {
            store: store.clone(),
            directory,
            options,
            archives: Vec::new(),
            desired: None,
            suspension: None,
        };
        self.platform.hosting.add(service, hosted);
        Ok(store)
    }

    /// Adds a generated gRPC server. Other processes forward its calls to any replica of this process.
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

    /// Serves gRPC services on a separate port, and returns its address. The services must authenticate their callers
    /// themselves. The port uses the server's certificate, and requires no client certificate.
    pub fn serve_on_own_port(&self, address: SocketAddr, routes: Routes) -> Result<SocketAddr> {
        let mut server = transport::Server::builder().http2_keepalive_interval(Some(PING_INTERVAL));
        if let Some(tls) = (Tls { client_authority: None, ..self.config.tls.clone() }).for_server()? {
            server = server.tls_config(tls).map_err(Error::tls)?;
        }
        let bound = TcpIncoming::bind(address).and_then(|incoming| Ok((incoming.local_addr()?, incoming)));
        let (address, incoming) =
            bound.map_err(|cause| Error::Io { action: format!("listen on {address}"), cause })?;
        let serving = server.add_routes(routes).serve_with_incoming(incoming.with_nodelay(Some(true)));
        self.platform.spawn("a gRPC listener", async move {
            serving.await.map_err(|it| Error::Invalid(it.to_string()))
        });
        Ok(address)
    }

    /// Makes the readiness probe fail permanently, with this reason.
    pub fn mark_unready(&mut self, reason: String) {
        tracing::error!("{reason}");
        self.unready_reason = Some(reason);
    }

    /// Routes each call of a gRPC service to the replicas that hold the call's resource.
    pub fn route(&mut self, service: &'static str, routing: Routing) {
        self.routings.insert(service, routing);
    }

    /// Runs `guard` on each network call of a gRPC service, before any other processing.
    pub fn guard(&mut self, service: &'static str, guard: CallGuard) {
        self.guards.insert(service, guard);
    }

    /// Adds routes to the HTTP listener. The routes must check tokens and body sizes themselves.
    pub fn add_http_routes(&mut self, routes: Router) {
        self.add_metered_http_routes(ports::limit_large_bodies(routes));
    }

    /// Like [`Server::add_http_routes`], for routes that also limit the total memory of their bodies.
    pub fn add_metered_http_routes(&mut self, routes: Router) {
        self.http_routes = std::mem::take(&mut self.http_routes).merge(routes);
    }

    pub async fn serve(mut self) -> Result<Running> {
        let (platform, (health, health_service)) = (self.platform, health_reporter());
        for service in &self.services {
            health.set_service_status(service, ServingStatus::Serving).await;
        }
        crate::erasure::replica::catch_up(&platform).await?;
        // A process without state, such as the console's, may have no right to remove blobs.
        if platform.replica().is_first() && platform.hosting.all().values().any(|it| it.desired.is_some()) {
            platform.spawn(
                "the sweep of blobs",
                platform.blobs().clone().sweep_periodically(platform.registry().clone()),
            );
        }
        let table = Arc::new(route::RoutingTable { platform: platform.clone(), routings: self.routings });
        let methods = call_metrics::methods(self.config.extra_methods);
        let (forwarder, forwarded) = (platform.clone(), methods.clone());
        let routes = with_reflection(self.routes)?
            .add_service(health_service.max_decoding_message_size(MAX_PUBLIC_REQUEST_BYTES))
            .into_axum_router()
            .fallback(move |request| forward::call(forwarder, forwarded, request))
            .layer(middleware::from_fn_with_state(table, route::dispatch))
            .layer(middleware::from_fn_with_state(
                auth::Authenticator::new(platform.access(), methods.clone()),
                auth::authenticate_call,
            ))
            .layer(middleware::from_fn_with_state(methods, call_metrics::call));
        let (stopped, failed) = (
            || platform.stopping().clone().cancelled_owned(),
            |error: transport::Error| Error::Invalid(error.to_string()),
        );
        let (limits, stopping) = (self.config.limits, platform.stopping());
        let grpc = ports::serve_grpc(
            self.grpc.0,
            self.secured,
            routes.clone(),
            self.guards,
            limits,
            stopping.clone(),
        );
        platform.supervise("the gRPC listener", grpc.map(Ok));
        let own = transport::Server::builder()
            .add_routes(routes.into())
            .serve_with_incoming_shutdown(self.in_memory, stopped());
        platform.supervise("the calls within the process", async move { own.await.map_err(failed) });

        let running =
            Running::new(platform.clone(), reachable(self.grpc.1), reachable(self.http.1), &self.config);
        let probes = probes::Probes::new(platform.clone(), running.draining.clone(), self.unready_reason);
        platform.spawn("the health service", probes.clone().report_to(health));
        let http_routes =
            self.http_routes.layer(middleware::from_fn(call_metrics::request)).merge(probes.routes());
        let http_routes = http_routes.layer(middleware::from_fn(unknown_routes::explain));
        let http = ports::serve_http(self.http.0, http_routes, limits, stopping.clone());
        platform.supervise("the HTTP listener", http.map(Ok));

        for (service, hosted) in platform.hosting.all() {
            self.services.push(service);
            if let Some(size) = hosted
                .desired
                .and_then(|desired| desired.size)
                .filter(|_| !self.desired.contains_key(service))
            {
                platform.registry().create(&format!("{SIZES}{service}"), &size).await?;
            }
        }
        let address = self.config.advertise.clone().unwrap_or_else(|| running.grpc.to_string());
        platform.peers.advertise(address, &self.services).await?;
        platform.erasure.serving.cancel();
        running.watch_for_changes(self.config.renewable_files());
        Ok(running)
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

/// Adds gRPC reflection for the public services. Both versions are served, because clients use either.
fn with_reflection(routes: Routes) -> Result<Routes> {
    let mut public: BTreeSet<String> =
        inquest_proto::internal::methods().into_iter().map(|it| it.service).collect();
    public.retain(|service| service.starts_with("inquest.v1."));
    let builder = || {
        let builder = tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(inquest_proto::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .with_service_name(tonic_health::pb::health_server::SERVICE_NAME);
        public.iter().fold(builder, |builder, service| builder.with_service_name(service))
    };
    let damaged =
        |error: tonic_reflection::server::Error| Error::Corrupt(format!("the API's descriptors: {error}"));
    Ok(routes
        .add_service(
            builder().build_v1().map_err(damaged)?.max_decoding_message_size(MAX_PUBLIC_REQUEST_BYTES),
        )
        .add_service(
            builder().build_v1alpha().map_err(damaged)?.max_decoding_message_size(MAX_PUBLIC_REQUEST_BYTES),
        ))
}
