//! Restores the original frames of minified JavaScript and obfuscated Java. This crate is internal to Inquest.
//!
//! [`needs()`] lists the mappings that a trace may need: a source map for each script, or a ProGuard mapping. The
//! caller finds them by debug id, or by release and URL (see [`url`]), and passes them to [`apply()`]. [`Artifacts`]
//! extracts self-contained mappings from a build directory or an uploaded zip file.

mod apply;
mod artifacts;
mod error;
mod found;
pub mod fuzz;
mod limits;
mod local;
mod mapping;
mod needs;
mod proguard;
mod retrace;
mod source_map;
mod stack;
#[cfg(feature = "testing")]
pub mod testing;
pub mod url;

pub use apply::{apply, is_quick};
pub use artifacts::{Artifacts, MappingFile, ZipFile};
pub use error::MappingError;
pub use found::Found;
pub use limits::{MAX_SEGMENTS, MAX_SOURCE_MAP_BYTES, MAX_UNZIPPED_BYTES, MAX_ZIP_FILES};
pub use local::LocalMappings;
pub use mapping::{Mapping, MappingFormat};
pub use needs::{Need, PROGUARD_MODULE, needs, release_id};
