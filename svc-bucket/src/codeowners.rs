//! The stored owners of a program's files, which come from the CODEOWNERS file of its latest build.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use inquest_platform::{Key, Result, lock};
use inquest_proto::internal::v1::FileOwners;
use inquest_proto::names::ProgramName;
use inquest_proto::v1::Trace;
use inquest_stacktrace::{Frame, PathIndex};

use crate::records::Read;

/// How many programs' owners stay in memory.
const MAX_CACHED: usize = 64;
const MAX_FRAMES: usize = 32;

pub(crate) struct Owners {
    index: PathIndex,
    of_file: HashMap<String, Arc<[String]>>,
}

/// Caches each program's owners, with the name of the blob that they came from.
#[derive(Default)]
pub(crate) struct OwnerCache(Mutex<HashMap<ProgramName, (String, Arc<Owners>)>>);

impl OwnerCache {
    pub(crate) fn of(&self, store: &impl Read, program: &ProgramName) -> Result<Option<Arc<Owners>>> {
        let Some(source) = store.read::<String>(&source_key(program))? else { return Ok(None) };
        if let Some((_, owners)) = lock(&self.0).get(program).filter(|(known, _)| *known == source) {
            return Ok(Some(owners.clone()));
        }
        let owners = Arc::new(Owners::new(store.read(&files_key(program))?.unwrap_or_default()));
        let mut cached = lock(&self.0);
        if cached.len() >= MAX_CACHED {
            cached.clear();
        }
        cached.insert(program.clone(), (source, owners.clone()));
        Ok(Some(owners))
    }
}

impl Owners {
    fn new(stored: FileOwners) -> Owners {
        let mut of_file = HashMap::new();
        for group in stored.groups {
            let owners: Arc<[String]> = group.owners.into();
            of_file.extend(group.files.into_iter().map(|file| (file, owners.clone())));
        }
        Owners { index: PathIndex::new(of_file.keys()), of_file }
    }

    /// The owners of the first frame that is in the repository, searching from the blamed frame outwards.
    pub(crate) fn of(&self, trace: &Trace, blamed: Option<usize>) -> Vec<String> {
        let wrappers = trace.related.iter().flat_map(|stack| &stack.frames);
        let frames = trace.frames.iter().skip(blamed.unwrap_or(0)).chain(wrappers).take(MAX_FRAMES);
        let file =
            frames.map(Frame::from).find_map(|frame| self.index.resolve(&frame).unique().map(str::to_owned));
        file.and_then(|file| self.of_file.get(&file)).map(|owners| owners.to_vec()).unwrap_or_default()
    }
}

/// The key of the name of the blob that the owners came from.
pub(crate) fn source_key(program: &ProgramName) -> Key {
    Key::new(program, "owners-source")
}

pub(crate) fn files_key(program: &ProgramName) -> Key {
    Key::new(program, "owned-files")
}
