//! From a minidump or a core file to a trace.

mod failure;
mod inspect;
mod locks;
mod machine;
pub(crate) mod streams;
mod walk;

use std::{borrow::Cow, path::Path};

use inquest_stacktrace::{
    Format, Frame, MAX_FIELD_BYTES, MAX_FRAMES, Module, ReportKind, Thread, ThreadState, Trace, Unwound,
};
pub use inspect::{Content, Region, Summary, inspect, private_regions};
use minidump::{
    Minidump, MinidumpBreakpadInfo, MinidumpContext, MinidumpException, MinidumpModule, MinidumpModuleList,
    MinidumpSystemInfo, MinidumpThread, MinidumpThreadList, MinidumpThreadNames, Module as _,
};
use walk::Walker;

use crate::{
    Analysis, DumpError, SymbolSource, addresses,
    bytes::{Fields, available},
    capture::{self, core::Core},
    elf,
    error::contained,
    files,
    symbols::{Library, embedded},
};

/// How deep the stack of a thread that did not fail is followed, and all of them together.
const MAX_OTHER_FRAMES: usize = 128;
const MAX_ALL_FRAMES: usize = 4096;
const MAX_OTHER_THREADS: usize = 256;
const ET_CORE: u16 = 4;
const OUT_OF_RANGE: DumpError = DumpError::Damaged("its numbers are out of range");

type Parsed<'a> = Minidump<'a, &'a [u8]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DumpFormat {
    Minidump,
    Core,
}

impl DumpFormat {
    /// The format that the first 18 bytes announce.
    pub fn of(start: &[u8]) -> Option<Self> {
        let is_core = start.u16_at(16).is_some_and(|kind| kind == ET_CORE || kind.swap_bytes() == ET_CORE);
        if start.starts_with(streams::MAGIC) {
            Some(Self::Minidump)
        } else {
            (start.starts_with(elf::MAGIC) && is_core).then_some(Self::Core)
        }
    }

    /// The format of a regular file, which may be gzip.
    pub fn of_file(path: &Path) -> Option<Self> {
        Self::of(&files::start_of(path, files::START_BYTES).ok()?)
    }
}

/// Unwinds and names every thread of a dump.
pub fn unwind(dump: &[u8], source: &dyn SymbolSource) -> Result<Analysis, DumpError> {
    let opened = Opened::new(dump)?;
    opened.analyze(&opened.library(source))
}

/// A minidump that a server can unwind as this machine does: it brings the symbols of its own frames along.
pub fn portable(dump: &[u8], source: &dyn SymbolSource) -> Result<Vec<u8>, DumpError> {
    let opened = Opened::new(dump)?;
    let library = opened.library(source);
    let trace = opened.analyze(&library)?.trace;
    let mut stream = String::new();
    for (id, (module, offsets)) in addresses::looked_up(&trace) {
        let file = embedded::write(id, &library.of(module), &offsets);
        if stream.len() + file.len() <= embedded::MAX_BYTES {
            stream += &file;
        }
    }
    let minidump = opened.bytes.into_owned();
    let has_room = u32::try_from(minidump.len() + 2 * embedded::MAX_BYTES).is_ok();
    if stream.is_empty() || !has_room {
        return Ok(minidump);
    }
    Ok(capture::append_stream(minidump, streams::EMBEDDED_SYMBOLS, stream.as_bytes()))
}

/// A dump of either format as a minidump that is within the limits.
struct Opened<'a> {
    format: DumpFormat,
    bytes: Cow<'a, [u8]>,
    is_cut_short: bool,
    /// The arguments have spaces or NUL bytes between them.
    command_line: &'a [u8],
}

impl<'a> Opened<'a> {
    fn new(dump: &'a [u8]) -> Result<Self, DumpError> {
        let format = DumpFormat::of(dump).ok_or(DumpError::NotADump)?;
        let (bytes, is_cut_short, command_line) = match format {
            DumpFormat::Minidump => (
                Cow::Borrowed(dump),
                streams::is_cut_short(dump),
                streams::find(dump, streams::LINUX_COMMAND_LINE),
            ),
            DumpFormat::Core => {
                let core = Core::read(dump)?;
                let (is_cut_short, command_line) = (core.is_cut_short(), core.command_line());
                (Cow::Owned(core.into_process()?.minidump()), is_cut_short, command_line)
            }
        };
        streams::check(&bytes)?;
        Ok(Self { format, bytes, is_cut_short, command_line })
    }

    fn parse(&self) -> Result<Parsed<'_>, DumpError> {
        let parsed = contained(|| Minidump::read(&*self.bytes)).ok_or(OUT_OF_RANGE)?;
        parsed.map_err(|_| DumpError::Damaged("its header is not that of a known version"))
    }

    fn library<'s>(&self, source: &'s dyn SymbolSource) -> Library<'s> {
        Library::new(source, embedded::read(streams::find(&self.bytes, streams::EMBEDDED_SYMBOLS)))
    }

    fn analyze(&self, library: &Library) -> Result<Analysis, DumpError> {
        let parsed = self.parse()?;
        let mut problems = Vec::new();
        if self.is_cut_short {
            problems.push("the dump is cut short, so stacks may end early".to_owned());
        }
        let system: MinidumpSystemInfo =
            stream(&parsed).ok_or(DumpError::Damaged("it does not say which processor it is of"))?;
        let modules: MinidumpModuleList = stream(&parsed).unwrap_or_else(|| {
            problems.push("the dump's list of modules cannot be read, so no frame can be named".to_owned());
            MinidumpModuleList::new()
        });
        let walker = Walker::new(&parsed, &system, &modules, library);
        let mut trace = self.threads(&parsed, &system, &walker)?;
        trace.format = if self.format == DumpFormat::Core { Format::Core } else { Format::Minidump };
        trace.modules = modules.iter().map(module).collect();
        let command_line = String::from_utf8_lossy(available(self.command_line, 0, MAX_FIELD_BYTES as u64));
        command_line.replace('\0', " ").trim().clone_into(&mut trace.command_line);
        let attributes = contained(|| machine::attributes(&parsed, &system)).unwrap_or_default();
        let mut analysis = addresses::name(trace, library);
        drop_guesses_past_main(&mut analysis.trace.frames);
        Ok(Analysis { attributes, problems, ..analysis })
    }

    /// The failure and the stacks, as addresses.
    fn threads(
        &self,
        parsed: &Parsed,
        system: &MinidumpSystemInfo,
        walker: &Walker,
    ) -> Result<Trace, DumpError> {
        let list: Option<MinidumpThreadList> = stream(parsed);
        let exception: Option<MinidumpException> = stream(parsed);
        let breakpad: Option<MinidumpBreakpadInfo> = stream(parsed);
        let names: MinidumpThreadNames = stream(parsed).unwrap_or_default();
        let writer = breakpad.as_ref().and_then(|info| info.dump_thread_id);
        let all = list.iter().flat_map(|list| &list.threads);
        let threads: Vec<&MinidumpThread> = all.filter(|it| Some(it.raw.thread_id) != writer).collect();
        let context_of = |thread: &MinidumpThread| thread.context(system, None).map(Cow::into_owned);
        let ids: Vec<u32> = threads.iter().map(|thread| thread.raw.thread_id).collect();
        let state = |id: u32, context: &MinidumpContext| ThreadState {
            id: id.to_string(),
            name: names.get_name(id).unwrap_or_default().into_owned(),
            ..locks::wait_of(context, walker, &ids).unwrap_or_default()
        };

        let id = exception.as_ref().map(MinidumpException::get_crashing_thread_id);
        let id =
            id.or(breakpad.and_then(|info| info.requesting_thread_id)).or(ids.first().copied()).unwrap_or(0);
        let failed = threads.iter().copied().find(|thread| thread.raw.thread_id == id);
        // A thread's own registers are those of the handler that wrote the dump.
        let context = exception.as_ref().and_then(|it| it.context(system, None)).map(Cow::into_owned);
        let context = context.or_else(|| context_of(failed?));
        let context =
            context.ok_or(DumpError::Damaged("the registers of the thread that failed are missing"))?;
        let mut trace = match &exception {
            Some(exception) => {
                failure::describe(&self.bytes, exception, system, &context, walker.stack(failed, &context))
            }
            None => Trace { report_kind: ReportKind::Hang, ..Trace::default() },
        };
        trace.thread = state(id, &context);
        trace.frames = walker.walk(failed, context, MAX_FRAMES);

        let others = threads.iter().copied().filter(|thread| thread.raw.thread_id != id);
        let others: Vec<_> = others.filter_map(|thread| Some((thread, context_of(thread)?))).collect();
        let states = others.iter().map(|(thread, context)| state(thread.raw.thread_id, context));
        trace.threads = states.map(|state| Thread { state, frames: Vec::new() }).collect();
        locks::note_holders(&mut trace);

        // The threads that explain a hang come first, so that no limit drops them.
        let holders = trace.wait_chain().holders;
        let mut others: Vec<_> =
            std::mem::take(&mut trace.threads).into_iter().zip(others).enumerate().collect();
        others.sort_by_key(|(position, _)| !holders.contains(position));
        let mut room = MAX_ALL_FRAMES;
        for (_, (Thread { state, .. }, (thread, context))) in others.into_iter().take(MAX_OTHER_THREADS) {
            let frames = walker.walk(Some(thread), context, room.clamp(1, MAX_OTHER_FRAMES));
            room = room.saturating_sub(frames.len());
            trace.threads.push(Thread { state, frames });
        }
        Ok(trace)
    }
}

/// Above `main`, a scan finds only what the program's start left on the stack.
fn drop_guesses_past_main(frames: &mut Vec<Frame>) {
    let Some(main) = frames.iter().position(|frame| frame.function == "main") else { return };
    let is_guess = |frame: &Frame| frame.unwound == Unwound::Scan && frame.module == frames[main].module;
    let guess = frames[main + 1..].iter().position(is_guess);
    frames.truncate(guess.map_or(frames.len(), |guess| main + 1 + guess));
}

fn stream<'a, S: minidump::MinidumpStream<'a>>(parsed: &'a Parsed<'a>) -> Option<S> {
    contained(|| parsed.get_stream().ok())?
}

fn module(module: &MinidumpModule) -> Module {
    Module {
        path: module.name.clone(),
        build_id: module.code_identifier().map(|id| id.to_string()).unwrap_or_default(),
        debug_id: module.debug_identifier().map(|id| id.to_string()).unwrap_or_default(),
        version: module.version().unwrap_or_default().into_owned(),
        base: Some(module.base_address()),
        size: Some(module.size()),
    }
}
