//! Finds the other processes of an installation through their entries in the registry.

use std::{
    collections::{HashMap, VecDeque},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, Instant},
};

use tonic::{Status, transport::Channel};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::{Connection, Registry, Replica, Result, Tls, connection, lock};

/// The registry prefix that maps each service and each gRPC service to the name of the processes that run it.
pub(crate) const HOSTS: &str = "hosts.";
pub(crate) const ADDRESSES: &str = "addresses.";
/// The timeout of a health check, and also how long its result is cached.
const HEALTH_CHECK_TIME: Duration = Duration::from_secs(1);
/// How many connections to each peer are used in rotation. A connection carries a limited number of calls at once, and
/// watches stay open for a long time.
const CONNECTIONS: usize = 8;

#[derive(Clone)]
pub(crate) struct Peers(Arc<Inner>);

struct Inner {
    registry: Registry,
    /// The name of this process.
    name: String,
    replica: Replica,
    own: Channel,
    secret: String,
    tls: Tls,
    channels: Mutex<HashMap<String, VecDeque<Channel>>>,
    health: Mutex<HashMap<String, (Instant, bool)>>,
    turn: AtomicU32,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Address {
    #[prost(string, tag = "1")]
    pub(crate) host_and_port: String,
    /// The number of replicas that this process is configured with.
    #[prost(uint32, tag = "2")]
    pub(crate) count: u32,
}

impl Peers {
    pub(crate) fn new(
        registry: Registry,
        name: String,
        replica: Replica,
        own: Channel,
        secret: String,
        tls: Tls,
    ) -> Self {
        let (channels, health, turn) = Default::default();
        Self(Arc::new(Inner { registry, name, replica, own, secret, tls, channels, health, turn }))
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    pub(crate) fn own(&self) -> Channel {
        self.0.own.clone()
    }

    /// Wraps a channel so that it sends this process's token.
    pub(crate) fn connection(&self, channel: Channel) -> Connection {
        connection::with_token(channel, &self.0.secret).expect("a secret has only word characters")
    }

    pub(crate) async fn advertise(&self, host_and_port: String, services: &[&str]) -> Result<()> {
        let Inner { registry, name, replica, .. } = &*self.0;
        let address = Address { host_and_port, count: replica.count() };
        registry.put(&format!("{ADDRESSES}{name}.{}", replica.ordinal()), &address).await?;
        for service in services {
            registry.put(&format!("{HOSTS}{service}"), name).await?;
        }
        Ok(())
    }

    /// The name of the processes that run a service or a gRPC service.
    pub(crate) async fn host_of(&self, service: &str) -> Result<Option<String>> {
        self.0.registry.get(&format!("{HOSTS}{service}")).await
    }

    pub(crate) async fn address(&self, host: &str, ordinal: u32) -> Result<Option<Address>> {
        self.0.registry.get(&format!("{ADDRESSES}{host}.{ordinal}")).await
    }

    /// The number of replicas, according to the first replica's configuration.
    pub(crate) async fn count(&self, host: &str) -> Result<u32> {
        Ok(self.address(host, 0).await?.map_or(1, |address| address.count))
    }

    pub(crate) async fn channel(&self, host: &str, ordinal: u32) -> Result<Channel, Status> {
        if host == self.0.name && ordinal == self.0.replica.ordinal() {
            return Ok(self.own());
        }
        let address = self.address(host, ordinal).await?.ok_or_else(|| unreachable(host, ordinal))?;
        let mut channels = lock(&self.0.channels);
        let pool = channels.entry(address.host_and_port.clone()).or_default();
        let is_whole = pool.len() == CONNECTIONS;
        let oldest = pool.pop_front_if(|_| is_whole);
        let channel = oldest.map_or_else(|| connection::channel(&address.host_and_port, &self.0.tls), Ok)?;
        pool.push_back(channel.clone());
        Ok(channel)
    }

    /// Picks a replica in round-robin order, skipping replicas that fail their health check.
    pub(crate) async fn any_ordinal(&self, host: &str) -> Result<u32> {
        let (count, turn) = (self.count(host).await?, self.0.turn.fetch_add(1, Ordering::Relaxed));
        for ordinal in (0..count).filter(|_| count > 1).map(|step| turn.wrapping_add(step) % count) {
            if self.is_healthy(host, ordinal).await {
                return Ok(ordinal);
            }
        }
        Ok(turn % count)
    }

    async fn is_healthy(&self, host: &str, ordinal: u32) -> bool {
        let id = format!("{host}.{ordinal}");
        if let Some((_, known)) =
            lock(&self.0.health).get(&id).filter(|(time, _)| time.elapsed() < HEALTH_CHECK_TIME)
        {
            return *known;
        }
        let check = async {
            HealthClient::new(self.channel(host, ordinal).await?).check(HealthCheckRequest::default()).await
        };
        let answer = tokio::time::timeout(HEALTH_CHECK_TIME, check).await;
        let is_healthy =
            matches!(answer, Ok(Ok(answer)) if answer.get_ref().status() == ServingStatus::Serving);
        lock(&self.0.health).insert(id, (Instant::now(), is_healthy));
        is_healthy
    }
}

pub(crate) fn unreachable(host: &str, ordinal: u32) -> Status {
    Status::unavailable(format!("replica {ordinal} of {host} is not running or cannot be reached"))
}

/// Replaces a transport error with a status that names the peer. Otherwise the client would conclude that the server it
/// called is down. A status from the peer itself is unchanged.
pub(crate) fn map_peer_error(host: &str, ordinal: u32) -> impl Fn(Status) -> Status {
    move |status| match std::error::Error::source(&status) {
        Some(_) => unreachable(host, ordinal),
        None => status,
    }
}
