//! Minified and obfuscated frames, turned back into those of the source. This crate is internal to Inquest.
//!
//! A trace says which mappings it `needs`: a source map for each script, or a ProGuard mapping. The caller finds
//! them, by debug id or by release and URL (`url`), and has them applied (`apply`). A build's directory or an uploaded
//! zip file becomes mappings that stand alone (`artifacts`).

mod apply;
mod artifacts;
mod error;
pub mod fuzz;
mod local;
mod mapping;
mod needs;
mod proguard;
mod source_map;
#[cfg(feature = "testing")]
pub mod testing;
pub mod url;

pub use apply::{Found, apply, is_quick};
pub use artifacts::{Artifacts, MappingFile, ZipFile};
pub use error::MappingError;
pub use local::LocalMappings;
pub use mapping::{Mapping, MappingFormat};
pub use needs::{Need, PROGUARD_MODULE, needs, release_id};

/// The largest source map or script.
pub const MAX_SOURCE_MAP_BYTES: usize = 128 << 20;
/// The most positions that one source map may map.
pub const MAX_SEGMENTS: usize = 16 << 20;
/// The most files in one zip file.
pub const MAX_ZIP_FILES: usize = 50_000;
/// What all files of one zip file may unpack to.
pub const MAX_UNZIPPED_BYTES: u64 = 4 << 30;
