//! A client for one service of the installation, wherever its replicas run.

use std::time::Duration;

use inquest_proto::internal::v1::{
    DescribeRequest, DescribeResponse, replica_service_client::ReplicaServiceClient,
};
use tonic::Status;

use crate::{
    Connection, Platform, Result,
    backup::MAX_FRAME_BYTES,
    hosting::DesiredState,
    not_found,
    peers::{HOSTS, map_peer_error, unreachable},
};

const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct InstalledService {
    pub(crate) name: String,
    pub(crate) desired: DesiredState,
    platform: Platform,
    /// The name of the processes that run the service.
    host: String,
}

impl InstalledService {
    /// All services, sorted by name.
    pub(crate) async fn all(platform: &Platform) -> Result<Vec<Self>, Status> {
        let mut all = Vec::new();
        for (key, _) in platform.registry().list_encoded(HOSTS).await? {
            // Names with a dot are gRPC services.
            if let Some(name) = key.strip_prefix(HOSTS).filter(|name| !name.contains('.')) {
                all.push(Self::find(platform, name).await?);
            }
        }
        Ok(all)
    }

    pub(crate) async fn find(platform: &Platform, name: &str) -> Result<Self, Status> {
        let is_word = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_lowercase());
        let host = if is_word { platform.peers.host_of(name).await? } else { None };
        let host = host.ok_or_else(|| not_found("service", name))?;
        let desired = DesiredState::of(platform.registry(), name).await?;
        Ok(Self { name: name.to_owned(), desired, platform: platform.clone(), host })
    }

    /// Whether the service has state to pause or back up. A service that only keeps a cache has none.
    pub(crate) fn has_state(&self) -> bool {
        self.desired.size.is_some()
    }

    /// The number of replicas that the service's state is partitioned for.
    pub(crate) fn size(&self) -> u32 {
        self.desired.size.unwrap_or(0)
    }

    /// The id of the service's pause, or an empty string if it is not paused.
    pub(crate) fn pause(&self) -> String {
        self.desired.pause.clone().unwrap_or_default()
    }

    pub(crate) async fn configured_count(&self) -> Result<u32> {
        self.platform.peers.count(&self.host).await
    }

    pub(crate) async fn address(&self, ordinal: u32) -> Result<String> {
        Ok(self.platform.peers.address(&self.host, ordinal).await?.unwrap_or_default().host_and_port)
    }

    pub(crate) async fn replica(&self, ordinal: u32) -> Result<ReplicaServiceClient<Connection>, Status> {
        let connection =
            self.platform.peers.connection(self.platform.peers.channel(&self.host, ordinal).await?);
        Ok(ReplicaServiceClient::new(connection).max_decoding_message_size(MAX_FRAME_BYTES))
    }

    pub(crate) async fn describe(&self, ordinal: u32) -> Result<DescribeResponse, Status> {
        let mut replica = self.replica(ordinal).await?;
        let answer = tokio::time::timeout(
            DESCRIBE_TIMEOUT,
            replica.describe(DescribeRequest { service: self.name.clone() }),
        );
        let answer = answer.await.map_err(|_| unreachable(&self.name, ordinal))?;
        Ok(answer.map_err(map_peer_error(&self.name, ordinal))?.into_inner())
    }
}
