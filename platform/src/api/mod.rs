//! The gRPC services that every process serves, because they need only the platform.

mod blobs;
mod events;
mod operations;
mod replica;

use inquest_proto::{
    internal::v1::replica_service_server::ReplicaServiceServer,
    v1::{
        blob_service_server::BlobServiceServer, event_service_server::EventServiceServer,
        operations_service_server::OperationsServiceServer,
    },
};
use tonic::service::Routes;

use crate::{Platform, RateLimiter, backup::MAX_FRAME_BYTES};

pub(crate) fn routes(platform: &Platform) -> Routes {
    let blobs = blobs::BlobApi { platform: platform.clone(), uploads: RateLimiter::default() };
    let replica = ReplicaServiceServer::new(replica::ReplicaApi(platform.clone()));
    Routes::new(BlobServiceServer::new(blobs))
        .add_service(EventServiceServer::new(events::EventApi(platform.clone())))
        .add_service(OperationsServiceServer::new(operations::OperationsApi(platform.clone())))
        .add_service(replica.max_decoding_message_size(MAX_FRAME_BYTES))
}
