//! Finds the other processes of an installation, by what each has entered in the registry.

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

/// For each service, and each gRPC service, the name of the processes that run it.
pub(crate) const HOSTS: &str = "hosts.";
pub(crate) const ADDRESSES: &str = "addresses.";
/// How long a health check may take, and how long its answer holds.
const HEALTH_CHECK_TIME: Duration = Duration::from_secs(1);
/// To each peer, used in turn. One carries only so many calls at once, and watches last.
const CONNECTIONS: usize = 8;

#[derive(Clone)]
pub(crate) struct Peers(Arc<Inner>);

struct Inner {
    registry: Registry,
    /// This process.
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
    /// How many replicas it was told that there are.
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

    /// Adds this process's own token.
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

    /// How many replicas there are, as the first has been told.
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

    /// The replicas take turns, and one that does not answer is passed over.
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

/// A status that the transport made, and not the peer, would tell a client that its own server is down.
pub(crate) fn map_peer_error(host: &str, ordinal: u32) -> impl Fn(Status) -> Status {
    move |status| match std::error::Error::source(&status) {
        Some(_) => unreachable(host, ordinal),
        None => status,
    }
}
