//! The records in the service's store. Matrices and full rankings are stored as blobs.

use std::time::Duration;

use inquest_platform::Key;
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{Blob, Investigation};

pub const FORMAT_VERSION: u32 = 2;
pub(crate) const BLOB_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);

/// The table of `SpectraSet` by id. This is also the collection in their resource names.
pub(crate) const SPECTRA_SETS: &str = "spectraSets";
/// The table of the latest uploaded `SpectraSet` by the name of its build.
pub(crate) const UPLOADS: &str = "uploads";
/// The table of `Session` by id, each with its current ranking. This is also the collection in their resource names.
pub(crate) const SESSIONS: &str = "sessions";
/// The table of [`Origin`] by the session's id.
pub(crate) const ORIGINS: &str = "origins";

/// Decodes only the name of a spectra set or a session, which is the first field of both.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Named {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
}

/// The inputs from which a session's state is rebuilt, together with its labels.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Origin {
    /// The blob that holds the `Spectra`.
    #[prost(message, required, tag = "1")]
    pub(crate) spectra: Blob,
    /// An investigation's `Ranking` before any label, whose scores hold the evidence of the crash.
    #[prost(message, optional, tag = "2")]
    pub(crate) ranking: Option<Blob>,
    /// The investigation as this service last published it.
    #[prost(message, optional, tag = "3")]
    pub(crate) investigation: Option<Investigation>,
}

pub(crate) fn key(program: &ProgramName, table: &str, id: &str) -> Key {
    Key::new(program, table).text(id)
}
