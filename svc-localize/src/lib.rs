//! The service that ranks lines. This crate is internal to Inquest.
//!
//! It stores spectra and labelling sessions (`api`). In an investigation (`stage`), it handles `tests.generated` and
//! `verification.finished`, and publishes `spectra.collected`, `fault.localized` and `cause.localized`. A session's
//! record holds its labels and its current ranking. The rest of its state is rebuilt from blobs (`live_session`).

mod api;
mod cache;
mod erasure;
mod error;
mod expiry;
mod limits;
mod live_session;
mod messages;
mod records;
mod routing;
mod service;
mod sessions;
mod spectra_sets;
mod stage;

use std::sync::Arc;

use inquest_platform::Server;
use inquest_proto::v1::localize_service_server::{LocalizeServiceServer, SERVICE_NAME};

pub use messages::{
    formula, label_kind, method, plain_method, ranked_element, spectra_of, to_rank, upload_parts,
};

pub use records::FORMAT_VERSION;
use service::Localize;

pub const NAME: &str = "localize";

/// Adds the service to a server, and starts its part in investigations.
pub fn start(server: &mut Server) -> inquest_platform::Result<()> {
    let platform = server.platform().clone();
    let Some(store) = server.host(NAME, FORMAT_VERSION)? else { return Ok(()) };
    let service = Arc::new(Localize {
        platform,
        store,
        last_spectra: Default::default(),
        session_cache: Default::default(),
    });
    stage::start(&service);
    service.platform.spawn("the sweep of sessions", expiry::sweep_periodically(service.store.clone()));
    service.platform.add_eraser(NAME, erasure::MemoryEraser(service.clone()));
    server.add_service(LocalizeServiceServer::new(api::Api(service)));
    server.route(SERVICE_NAME, routing::routing());
    Ok(())
}
