//! Symbol files on this machine. Wherever a file is found, it is used only if its id is the module's.

use std::{
    collections::{HashMap, HashSet},
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use inquest_stacktrace::{Module, Trace};

use super::{SymbolFile, SymbolFormat, SymbolId, SymbolSource, Symbols, lock};
use crate::{SymbolError, addresses, files};

/// Where distributions install split debug files.
const DEBUG_FOLDER: &str = "/usr/lib/debug/.build-id";
const SYSTEM_FOLDERS: [&str; 4] = ["/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"];

/// The files that the user names, and those that a report's modules were loaded from.
#[derive(Default)]
pub struct LocalSymbols {
    given: HashMap<SymbolId, Vec<PathBuf>>,
    converted: Mutex<HashMap<SymbolId, Vec<Arc<Symbols>>>>,
    problems: Mutex<Vec<String>>,
}

impl LocalSymbols {
    /// Adds a symbol file, or those below a folder.
    pub fn add(&mut self, path: &Path) -> io::Result<()> {
        for (path, file) in find_symbol_files(path)? {
            match file {
                Ok(file) => self.given.entry(file.id).or_default().push(path),
                Err(SymbolError::NoBuildId(_) | SymbolError::Empty) => {}
                Err(error) => self.note(&path, &error),
            }
        }
        Ok(())
    }

    /// Why files could not be used, since this was last asked.
    pub fn take_problems(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.problems))
    }

    /// Gives modules without an id that of the file at their path. This is right only for the trace of a
    /// program that has just run on this machine.
    pub fn identify_modules(trace: &mut Trace) {
        let unknown = addresses::missing(trace).into_iter().filter(|missing| missing.id.is_none());
        for path in unknown.map(|missing| missing.module.path) {
            let Ok(Ok(file)) = files::read_file(path.as_ref()).map(|it| SymbolFile::inspect(&it)) else {
                continue;
            };
            trace.modules.retain(|module| module.path != path);
            trace.modules.push(Module { path, build_id: file.build_id, ..Module::default() });
        }
    }

    fn note(&self, path: &Path, problem: &dyn std::error::Error) {
        let mut problems = lock(&self.problems);
        problems.push(format!("{}: {problem}", path.display()));
    }

    fn load(&self, id: SymbolId, module: &Module) -> Vec<Arc<Symbols>> {
        let mut found = Vec::new();
        for path in self.given.get(&id).into_iter().flatten() {
            let bytes = files::read_file(path).inspect_err(|error| self.note(path, error));
            let symbols =
                |bytes: files::FileBytes| Symbols::convert(&bytes).inspect_err(|it| self.note(path, it)).ok();
            found.extend(bytes.ok().and_then(symbols).map(Arc::new));
        }
        // Nobody is sent to a line of the system's libraries, and their debug files are large.
        let convert =
            if is_system_library(&module.path) { Symbols::convert_without_lines } else { Symbols::convert };
        let installed = module.build_id.split_at_checked(2).filter(|_| hex::decode(&module.build_id).is_ok());
        let installed = installed.map(|(folder, name)| format!("{DEBUG_FOLDER}/{folder}/{name}.debug"));
        for path in installed.iter().chain([&module.path]) {
            let has = |wanted: fn(&Symbols) -> bool| found.iter().any(|symbols| wanted(symbols));
            if has(|it| it.is_complete) && has(|it| it.file.has_unwind_tables) {
                break;
            }
            let is_symbols = files::start_of(path.as_ref()).is_ok_and(|it| SymbolFormat::of(&it).is_some());
            let bytes = is_symbols.then(|| files::read_file(path.as_ref()).ok()).flatten();
            let own = bytes.filter(|bytes| SymbolFile::inspect(bytes).is_ok_and(|file| file.id == id));
            found.extend(own.and_then(|bytes| convert(&bytes).ok()).map(Arc::new));
        }
        found
    }
}

impl SymbolSource for LocalSymbols {
    fn find(&self, id: SymbolId, module: &Module) -> Vec<Arc<Symbols>> {
        let mut converted = lock(&self.converted);
        converted.entry(id).or_insert_with(|| self.load(id, module)).clone()
    }
}

pub(crate) fn is_system_library(path: &str) -> bool {
    let is_library = path.ends_with(".so") || path.contains(".so.");
    is_library && (path.starts_with("linux-") || SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder)))
}

/// A file that is no symbol file is an error. Below a folder, other files are passed over.
pub fn find_symbol_files(path: &Path) -> io::Result<Vec<(PathBuf, Result<SymbolFile, SymbolError>)>> {
    if !path.metadata()?.is_dir() {
        let file = SymbolFile::inspect(&files::read_file(path)?).map_err(io::Error::other)?;
        return Ok(vec![(path.to_owned(), Ok(file))]);
    }
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    let mut waiting = entries(path)?;
    while let Some(path) = waiting.pop() {
        // Links may lead nowhere, to a file that is already known, or in a circle.
        if !path.canonicalize().is_ok_and(|real| seen.insert(real)) {
            continue;
        }
        if path.is_dir() {
            waiting.extend(entries(&path).unwrap_or_default());
        } else if files::start_of(&path).is_ok_and(|start| SymbolFormat::of(&start).is_some()) {
            let bytes = files::read_file(&path).map_err(|error| SymbolError::Damaged(error.to_string()));
            let file = bytes.and_then(|bytes| SymbolFile::inspect(&bytes));
            found.push((path, file));
        }
    }
    Ok(found)
}

/// In reverse order of their names.
fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort_by(|a, b| b.cmp(a));
    Ok(paths)
}
