//! The configuration of a server.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use crate::{ConnectionLimits, Error, NatsConfig, Replica, Result, Tls};

#[derive(Clone)]
pub struct ServerConfig {
    /// The name that this process and its replicas have in the registry, such as `bucket`.
    pub name: String,
    pub replica: Replica,
    pub data: PathBuf,
    /// The newest format version that each service can read, so that newer data is refused before any data is changed.
    pub formats: Vec<(&'static str, u32)>,
    pub grpc: SocketAddr,
    pub http: SocketAddr,
    /// The NATS settings. If this is `None`, the bus, the registry and the blobs are embedded.
    pub nats: Option<NatsConfig>,
    pub tls: Tls,
    /// The `HOST:PORT` at which peers reach gRPC, if it differs from `grpc`.
    pub advertise: Option<String>,
    /// The URL at which browsers and SDKs reach HTTP, if it differs from `http`.
    pub public_url: Option<String>,
    /// How long the server keeps serving after it stops being ready, so that load balancers can notice.
    pub drain_delay: Duration,
    pub limits: ConnectionLimits,
    /// The paths of unary gRPC methods that a service offers beside Inquest's own API. Any process forwards them.
    pub extra_methods: &'static [&'static str],
}

impl ServerConfig {
    /// The configuration for a single process on free loopback ports.
    pub fn embedded(data: impl Into<PathBuf>) -> Self {
        let free_port = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        Self {
            name: "all".into(),
            replica: Replica::SINGLE,
            data: data.into(),
            formats: Vec::new(),
            grpc: free_port,
            http: free_port,
            nats: None,
            tls: Tls::default(),
            advertise: None,
            public_url: None,
            drain_delay: Duration::ZERO,
            limits: ConnectionLimits::default(),
            extra_methods: &[],
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.nats.is_some() && self.grpc.ip().is_unspecified() && self.advertise.is_none() {
            let problem = format!("other services cannot reach {}; give --advertise HOST:PORT", self.grpc);
            return Err(Error::Invalid(problem));
        }
        Ok(())
    }

    /// The certificates and keys, which may be renewed while the server runs.
    pub(super) fn renewable_files(&self) -> Vec<PathBuf> {
        self.tls.files().chain(self.nats.iter().flat_map(NatsConfig::files)).cloned().collect()
    }
}
