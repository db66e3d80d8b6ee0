//! Reads the zip files that sentry-cli uploads: an artifact bundle with a manifest, or plain debug files.

use std::{
    collections::BTreeMap,
    io::{Cursor, Read},
};

use inquest_native::SymbolId;
use serde::Deserialize;
use zip::ZipArchive;

use super::{Artifacts, Entry};
use crate::{MAX_SOURCE_MAP_BYTES, MAX_UNZIPPED_BYTES, MAX_ZIP_FILES, MappingError, url::Location};

const MANIFEST: &str = "manifest.json";
const MAX_MANIFEST_BYTES: usize = 32 << 20;

/// An uploaded zip file, which is read within size limits.
pub struct ZipFile<B> {
    archive: ZipArchive<Cursor<B>>,
    /// How many more bytes may be unpacked. The sizes that the zip file declares are not trusted.
    remaining_bytes: u64,
}

#[derive(Deserialize)]
struct Manifest {
    #[serde(default)]
    files: BTreeMap<String, ManifestEntry>,
    dist: Option<String>,
}

#[derive(Deserialize)]
struct ManifestEntry {
    #[serde(rename = "type")]
    kind: Option<String>,
    url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
}

impl<B: AsRef<[u8]> + Send + 'static> ZipFile<B> {
    pub fn open(bytes: B) -> Result<Self, MappingError> {
        let archive =
            ZipArchive::new(Cursor::new(bytes)).map_err(|error| MappingError::damaged("zip file", error))?;
        if archive.len() > MAX_ZIP_FILES {
            return Err(MappingError::PastLimit(format!("the zip file has more than {MAX_ZIP_FILES} files")));
        }
        let stated = archive.decompressed_size().map_or(0, |bytes| u64::try_from(bytes).unwrap_or(u64::MAX));
        MappingError::check_size("the unpacked zip file", stated, MAX_UNZIPPED_BYTES)?;
        Ok(Self { archive, remaining_bytes: MAX_UNZIPPED_BYTES })
    }

    /// Lists the files in the archive, omitting directory entries.
    pub fn file_names(&self) -> Vec<String> {
        self.archive.file_names().filter(|name| !name.ends_with('/')).map(Into::into).collect()
    }

    pub fn read(&mut self, name: &str, max_bytes: usize) -> Result<Vec<u8>, MappingError> {
        let damaged = |error: &dyn std::error::Error| {
            MappingError::damaged("zip file", format_args!("{name}: {error}"))
        };
        let file = self.archive.by_name(name).map_err(|error| damaged(&error))?;
        MappingError::check_size(name, file.size(), max_bytes as u64)?;
        MappingError::check_size(
            "the unpacked zip file",
            MAX_UNZIPPED_BYTES - self.remaining_bytes + file.size(),
            MAX_UNZIPPED_BYTES,
        )?;
        self.remaining_bytes -= file.size();
        let (size, mut content) = (file.size(), Vec::new());
        file.take(size + 1).read_to_end(&mut content).map_err(|error| damaged(&error))?;
        match content.len() as u64 == size {
            true => Ok(content),
            false => {
                Err(MappingError::damaged("zip file", format_args!("{name} does not have its declared size")))
            }
        }
    }

    /// Returns the source maps of an artifact bundle, and the `dist` from its manifest.
    pub fn into_artifacts(mut self) -> Result<(Artifacts, String), MappingError> {
        let manifest: Manifest = serde_json::from_slice(&self.read(MANIFEST, MAX_MANIFEST_BYTES)?)
            .map_err(|error| MappingError::damaged("artifact bundle's manifest", error))?;
        let files = manifest.files.into_iter();
        let (names, entries): (Vec<String>, _) =
            files.filter_map(|(name, it)| Some((name, it.into_entry()?))).unzip();
        let read = move |index: usize| self.read(&names[index], MAX_SOURCE_MAP_BYTES);
        Ok((Artifacts::new(entries, Box::new(read)), manifest.dist.unwrap_or_default()))
    }
}

impl ManifestEntry {
    /// Returns `None` for a file that is neither a script nor a script's map.
    fn into_entry(self) -> Option<Entry> {
        let header = |names: &[&str]| {
            let mut headers = self.headers.iter();
            headers
                .find(|(name, _)| names.iter().any(|it| name.eq_ignore_ascii_case(it)))
                .map(|(_, it)| it.clone())
        };
        let debug_id = header(&["debug-id"]).and_then(|id| SymbolId::of_uuid(&id));
        let map_reference = header(&["sourcemap", "x-sourcemap"]);
        let url = self.url?;
        let location = Location::parse(&url);
        let is_map = self.kind.as_deref() == Some("source_map") || location.has_extension(&["map"]);
        let is_wanted = match is_map {
            true => !super::is_non_script_map(location.name()),
            false => location.is_script() || debug_id.is_some(),
        };
        is_wanted.then(|| Entry { name: url.clone(), url, is_script: !is_map, debug_id, map_reference })
    }
}
