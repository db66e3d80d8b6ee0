//! Finds symbol files on this machine. A file is used only if its id matches the module's, wherever it was found.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use inquest_stacktrace::{Module, Trace};

use super::{
    SymbolFile, SymbolFormat, SymbolId, converted::Symbols, slices, source::SymbolSource,
    system::is_system_library,
};
use crate::{SymbolError, addresses, files, lock::lock};

/// Where distributions install split debug files.
const DEBUG_DIRECTORY: &str = "/usr/lib/debug/.build-id";

/// A source of symbols that uses the files that the user names, and the files that a report's modules were loaded from.
#[derive(Default)]
pub struct LocalSymbols {
    given: HashMap<SymbolId, Vec<PathBuf>>,
    converted: Mutex<HashMap<SymbolId, Vec<Arc<Symbols>>>>,
    problems: Mutex<Vec<String>>,
}

impl LocalSymbols {
    /// Adds a symbol file, or all symbol files below a directory.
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

    /// Returns and clears the messages about files that could not be used.
    pub fn take_problems(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.problems))
    }

    /// Fills in missing build ids from the files at the modules' paths. This is correct only for the trace of a program
    /// that has just run on this machine.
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
            let symbols = |bytes: files::FileBytes| {
                Symbols::convert(slice_of(id, &bytes)?).inspect_err(|it| self.note(path, it)).ok()
            };
            found.extend(bytes.ok().and_then(symbols).map(Arc::new));
        }
        // Skip the lines of system libraries: users do not need them, and the debug files are large.
        let convert =
            if is_system_library(&module.path) { Symbols::convert_without_lines } else { Symbols::convert };
        let installed = module.build_id.split_at_checked(2).filter(|_| hex::decode(&module.build_id).is_ok());
        let installed =
            installed.map(|(directory, name)| format!("{DEBUG_DIRECTORY}/{directory}/{name}.debug"));
        for path in installed.iter().chain([&module.path]) {
            let has = |wanted: fn(&Symbols) -> bool| found.iter().any(|symbols| wanted(symbols));
            if has(|it| it.is_complete) && has(|it| it.file.has_unwind_tables) {
                break;
            }
            let is_symbols = files::start_of(path.as_ref(), files::START_BYTES)
                .is_ok_and(|it| SymbolFormat::of(&it).is_some());
            let bytes = is_symbols.then(|| files::read_file(path.as_ref()).ok()).flatten();
            found.extend(bytes.and_then(|bytes| convert(slice_of(id, &bytes)?).ok()).map(Arc::new));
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

/// Returns the slice of a file that has this id.
fn slice_of(id: SymbolId, bytes: &[u8]) -> Option<&[u8]> {
    slices(bytes).ok()?.into_iter().find(|slice| SymbolFile::inspect(slice).is_ok_and(|file| file.id == id))
}

/// Inspects a symbol file, or all symbol files below a directory. It is an error if `path` itself is some other file,
/// but other files in a directory are skipped. A universal file is listed once for each slice.
pub fn find_symbol_files(path: &Path) -> io::Result<Vec<(PathBuf, Result<SymbolFile, SymbolError>)>> {
    if !path.metadata()?.is_dir() {
        let found = inspect_slices(&files::read_file(path)?).into_iter();
        return found.map(|file| Ok((path.to_owned(), Ok(file.map_err(io::Error::other)?)))).collect();
    }
    let mut found = Vec::new();
    for path in files::files_below(path, |_| true)? {
        if files::start_of(&path, files::START_BYTES).is_ok_and(|start| SymbolFormat::of(&start).is_some()) {
            let files = match files::read_file(&path) {
                Ok(bytes) => inspect_slices(&bytes),
                Err(error) => vec![Err(SymbolError::Damaged(error.to_string()))],
            };
            found.extend(files.into_iter().map(|file| (path.clone(), file)));
        }
    }
    Ok(found)
}

fn inspect_slices(bytes: &[u8]) -> Vec<Result<SymbolFile, SymbolError>> {
    match slices(bytes) {
        Ok(slices) => slices.into_iter().map(SymbolFile::inspect).collect(),
        Err(error) => vec![Err(error)],
    }
}
