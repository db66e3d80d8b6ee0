//! What the service keeps in its store. The matrices and whole rankings are blobs.

use std::time::Duration;

use inquest_platform::Key;
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{Blob, Investigation};

pub const FORMAT_VERSION: u32 = 2;
pub(crate) const BLOB_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);

/// `SpectraSet` by id. It is also the collection in their names.
pub(crate) const SPECTRA_SETS: &str = "spectraSets";
/// The latest uploaded `SpectraSet` by the name of its build.
pub(crate) const UPLOADS: &str = "uploads";
/// `Session` by id, with its current list. It is also the collection in their names.
pub(crate) const SESSIONS: &str = "sessions";
/// [`Origin`] by the session's id.
pub(crate) const ORIGINS: &str = "origins";

/// The name alone of a spectra set or a session, which both hold it in their first field.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Named {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
}

/// What a session's state is rebuilt from, together with its labels.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Origin {
    /// `Spectra`.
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
