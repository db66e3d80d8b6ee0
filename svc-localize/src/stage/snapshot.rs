//! Reads the files that ranking needs out of a build's source snapshot, a .tar.gz.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Read};

use flate2::read::GzDecoder;
use inquest_localize_engine::Sources;
use inquest_stacktrace::{Package, PathIndex, file_name};
use inquest_text::decode;

/// A larger file is probably generated or data. Its lines are ranked without their text.
const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_KEPT_BYTES: u64 = 128 << 20;
const MAX_UNPACKED_BYTES: u64 = 4 << 30;

/// The files of a repository that a crash's paths may refer to.
#[derive(Default)]
pub(crate) struct Snapshot {
    pub(crate) paths: PathIndex,
    pub(crate) sources: Sources,
}

impl Snapshot {
    /// Reads the files that have the same file name as one of the `mentioned` paths.
    pub(crate) fn read<'a>(archive: &[u8], mentioned: impl Iterator<Item = &'a str>) -> io::Result<Self> {
        let wanted: HashSet<String> = mentioned.map(|path| file_name(path).to_lowercase()).collect();
        let (mut paths, mut manifests) = (Vec::new(), BTreeMap::new());
        let mut sources = Sources::default();
        let mut kept_bytes = 0;
        for entry in tar::Archive::new(GzDecoder::new(archive).take(MAX_UNPACKED_BYTES)).entries()? {
            let mut entry = entry?;
            let path = String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./").to_owned();
            let is_wanted = wanted.contains(&file_name(&path).to_lowercase());
            if !entry.header().entry_type().is_file() || !(is_wanted || Package::is_manifest(&path)) {
                continue;
            }
            if entry.size() <= MAX_FILE_BYTES.min(MAX_KEPT_BYTES - kept_bytes) {
                kept_bytes += entry.size();
                let mut content = Vec::new();
                entry.read_to_end(&mut content)?;
                match is_wanted {
                    true => sources.insert(&path, &decode(&content)),
                    false => drop(manifests.insert(path.clone(), decode(&content).to_string())),
                }
            }
            paths.extend(is_wanted.then_some(path));
        }
        let packages = Package::all(manifests.keys(), |path| manifests.get(path).cloned());
        Ok(Self { paths: PathIndex::new(paths).with_packages(packages), sources })
    }
}
