//! Records and symbolises the traces of a test's native processes, which print no trace when they crash.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use inquest_sandbox::Command;
use inquest_stacktrace::{Frame, Trace};
use inquest_symex_runner::frames_at;
use tempfile::TempDir;

const HANDLER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/crash_handler.so"));
const MAX_CRASH_FILE_BYTES: u64 = 256 << 10;
const MAX_BINARY_BYTES: u64 = 1 << 30;

/// The preloaded library that records the trace of each crashing process.
pub(super) struct CrashHandler {
    directory: TempDir,
    crash_file: PathBuf,
}

impl CrashHandler {
    pub(super) fn new(scratch: &Path) -> io::Result<Self> {
        let handler = Self { directory: tempfile::tempdir()?, crash_file: scratch.join("inquest-crashes") };
        fs::write(handler.library(), HANDLER)?;
        Ok(handler)
    }

    pub(super) fn preload(&self, command: &mut Command) {
        command.read_only(self.library()).env("LD_PRELOAD", self.library());
        command.env("INQUEST_CRASH_FILE", &self.crash_file);
        // A program that the test builds with AddressSanitizer would refuse to start after another library.
        command.env(
            "ASAN_OPTIONS",
            format!(
                "{}:handle_abort=1:handle_sigill=1:verify_asan_link_order=0",
                inquest_sandbox::ASAN_OPTIONS
            ),
        );
    }

    /// Returns and clears the text of the traces recorded since the last call.
    pub(super) fn take_stacks(&self) -> Vec<u8> {
        let stacks =
            self.crash_file.parent().and_then(|it| read_inside(it, &self.crash_file, MAX_CRASH_FILE_BYTES));
        let _ = fs::remove_file(&self.crash_file);
        stacks.unwrap_or_default()
    }

    fn library(&self) -> PathBuf {
        self.directory.path().join("crash_handler.so")
    }
}

/// Symbolises the frames that have only an offset into a binary built in `scratch`.
pub(super) fn name_frames(trace: &mut Trace, scratch: &Path) {
    let module_offset =
        |frame: &Frame| Some((frame.module.clone(), frame.offset.filter(|_| frame.file.is_empty())?));
    let mut offsets: BTreeMap<String, Vec<u64>> = BTreeMap::new();
    for (module, offset) in trace.frames.iter().filter_map(module_offset) {
        offsets.entry(module).or_default().push(offset);
    }
    let mut named = BTreeMap::new();
    for (module, offsets) in offsets {
        let Some(image) = read_inside(scratch, Path::new(&module), MAX_BINARY_BYTES) else { continue };
        let found = offsets.iter().zip(frames_at(&image, &offsets)).filter(|(_, frames)| !frames.is_empty());
        named.extend(found.map(|(offset, frames)| ((module.clone(), *offset), frames)));
    }
    let frames = std::mem::take(&mut trace.frames).into_iter();
    trace.frames = frames
        .flat_map(|it| module_offset(&it).and_then(|at| named.get(&at).cloned()).unwrap_or(vec![it]))
        .collect();
}

/// Reads a file only if it resolves to a path inside `directory`. The test controls this path, and may have made it a
/// link to a file outside the sandbox.
fn read_inside(directory: &Path, path: &Path, max_bytes: u64) -> Option<Vec<u8>> {
    let path = path.canonicalize().ok().filter(|path| path.starts_with(directory) && path.is_file())?;
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(max_bytes).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
