//! The ingest service: it checks reports and queues them for bucketing, and keeps projects and
//! tokens. It has no database of its own. This crate is internal to Inquest.

mod http;
mod intake;
mod projects;

use inquest_platform::{Result, Server};
use inquest_proto::v1::{
    Attachment, ingest_service_server::IngestServiceServer, project_service_server::ProjectServiceServer,
};

/// Room for a report's other fields beside its text and its attachments.
const MAX_REQUEST_BYTES: usize =
    inquest_stacktrace::MAX_TEXT_BYTES + Attachment::MAX_REPORTED_BYTES + (1 << 20);

pub fn start(server: &mut Server) -> Result<()> {
    let intake = intake::Intake::new(server.platform().clone());
    server.add_service(ProjectServiceServer::new(projects::Projects(server.platform().clone())));
    server.add_service(IngestServiceServer::new(intake.clone()).max_decoding_message_size(MAX_REQUEST_BYTES));
    server.add_http_routes(http::routes(intake));
    Ok(())
}
