//! The files and environment variables that a traced run looked up, and the files that it left behind.

use std::mem::offset_of;
use std::path::Path;

use inquest_symex_abi::shared::{Lookup, NAMES_BYTES, Shared};

use crate::memory::SharedMemory;
use crate::workspace::Workspace;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ExternalAccesses {
    /// The distinct paths below the working directory that the program looked up.
    pub requested_files: Vec<String>,
    /// The distinct environment variables that the program looked up.
    pub requested_variables: Vec<String>,
    /// The small files that were in the working directory when the program ended.
    pub remaining_files: Vec<(String, Vec<u8>)>,
}

impl ExternalAccesses {
    pub(crate) fn read(memory: &SharedMemory, workspace: &Workspace) -> Self {
        let size = NAMES_BYTES.min(memory.read::<u32>(offset_of!(Shared, lookup_bytes)) as usize);
        let lookups: Vec<u8> = memory.read_each(offset_of!(Shared, lookups), size).collect();
        let mut found = Self { remaining_files: workspace.small_files(), ..Self::default() };
        for (code, name) in lookups.split(|byte| *byte == 0).filter_map(<[u8]>::split_first) {
            let Ok(name) = str::from_utf8(name) else { continue };
            let (list, name) = match Lookup::ALL.get(usize::from(*code)) {
                Some(Lookup::Variable) => (&mut found.requested_variables, Some(name.to_owned())),
                Some(Lookup::File) => (&mut found.requested_files, relative(name, workspace.path())),
                _ => continue,
            };
            let name = name.filter(|name| !list.contains(name));
            list.extend(name);
        }
        found
    }
}

/// Makes a path relative to the working directory. That directory is also the program's home, so the program may refer
/// to it by an absolute path.
fn relative(path: &str, directory: &Path) -> Option<String> {
    let path = Path::new(path).strip_prefix(directory).map_or(Some(path), Path::to_str)?;
    let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    (!path.starts_with('/') && !parts.is_empty()).then(|| parts.join("/"))
}
