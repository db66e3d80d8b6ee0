//! Turns a minidump or a core file into a trace.

mod failure;
mod format;
mod inspect;
mod locks;
mod machine;
mod parsed;
pub(crate) mod streams;
mod walk;

use std::borrow::Cow;

pub use format::DumpFormat;
use inquest_stacktrace::{
    Format, Frame, MAX_FIELD_BYTES, MAX_FRAMES, ReportKind, Thread, ThreadState, Trace, Unwound,
};
pub use inspect::{Content, Region, Summary, inspect, private_regions};
use minidump::{
    Minidump, MinidumpBreakpadInfo, MinidumpContext, MinidumpException, MinidumpModuleList,
    MinidumpSystemInfo, MinidumpThread, MinidumpThreadList, MinidumpThreadNames,
};
use parsed::{Parsed, module, stream};
use walk::Walker;

use crate::{
    Analysis, DumpError, SymbolSource, addresses,
    bytes::available,
    capture::{self, core::Core},
    error::catch_panic,
    symbols::{SymbolResolver, embedded},
};

/// The maximum number of frames for each thread that did not fail, and for all such threads together.
const MAX_OTHER_FRAMES: usize = 128;
const MAX_ALL_FRAMES: usize = 4096;
const MAX_OTHER_THREADS: usize = 256;
const OUT_OF_RANGE: DumpError = DumpError::Damaged("its numbers are out of range");

/// Unwinds and symbolicates every thread of a dump.
pub fn unwind(dump: &[u8], source: &dyn SymbolSource) -> Result<Analysis, DumpError> {
    let opened = OpenDump::new(dump)?;
    opened.analyze(&opened.resolver(source))
}

/// Returns a minidump with the symbols for its own frames embedded, so that a server unwinds it exactly as this machine
/// does.
pub fn portable(dump: &[u8], source: &dyn SymbolSource) -> Result<Vec<u8>, DumpError> {
    let opened = OpenDump::new(dump)?;
    let resolver = opened.resolver(source);
    let trace = opened.analyze(&resolver)?.trace;
    let mut stream = String::new();
    for (id, (module, offsets)) in addresses::lookup_offsets(&trace) {
        let file = embedded::write(id, &resolver.of(module), &offsets);
        if stream.len() + file.len() <= embedded::MAX_BYTES {
            stream += &file;
        }
    }
    let minidump = opened.bytes.into_owned();
    let has_capacity = u32::try_from(minidump.len() + 2 * embedded::MAX_BYTES).is_ok();
    if stream.is_empty() || !has_capacity {
        return Ok(minidump);
    }
    Ok(capture::append_stream(minidump, streams::EMBEDDED_SYMBOLS, stream.as_bytes()))
}

/// A dump that has been converted to a minidump if necessary, and checked against the limits.
struct OpenDump<'a> {
    format: DumpFormat,
    bytes: Cow<'a, [u8]>,
    is_truncated: bool,
    /// The arguments, separated by spaces or NUL bytes.
    command_line: &'a [u8],
}

impl<'a> OpenDump<'a> {
    fn new(dump: &'a [u8]) -> Result<Self, DumpError> {
        let format = DumpFormat::of(dump).ok_or(DumpError::NotADump)?;
        let (bytes, is_truncated, command_line) = match format {
            DumpFormat::Minidump => (
                Cow::Borrowed(dump),
                streams::is_truncated(dump),
                streams::find(dump, streams::LINUX_COMMAND_LINE),
            ),
            DumpFormat::Core => {
                let core = Core::read(dump)?;
                let (is_truncated, command_line) = (core.is_truncated(), core.command_line());
                (Cow::Owned(core.into_process()?.minidump()), is_truncated, command_line)
            }
        };
        streams::check(&bytes)?;
        Ok(Self { format, bytes, is_truncated, command_line })
    }

    fn parse(&self) -> Result<Parsed<'_>, DumpError> {
        let parsed = catch_panic(|| Minidump::read(&*self.bytes)).ok_or(OUT_OF_RANGE)?;
        parsed.map_err(|_| DumpError::Damaged("its header has an unknown version"))
    }

    fn resolver<'s>(&self, source: &'s dyn SymbolSource) -> SymbolResolver<'s> {
        SymbolResolver::new(source, embedded::read(streams::find(&self.bytes, streams::EMBEDDED_SYMBOLS)))
    }

    fn analyze(&self, resolver: &SymbolResolver) -> Result<Analysis, DumpError> {
        let parsed = self.parse()?;
        let mut problems = Vec::new();
        if self.is_truncated {
            problems.push("the dump is cut short, so stacks may end early".to_owned());
        }
        let system: MinidumpSystemInfo =
            stream(&parsed).ok_or(DumpError::Damaged("it does not identify the processor"))?;
        let modules: MinidumpModuleList = stream(&parsed).unwrap_or_else(|| {
            problems.push("the dump's list of modules cannot be read, so no frame can be named".to_owned());
            MinidumpModuleList::new()
        });
        let walker = Walker::new(&parsed, &system, &modules, resolver);
        let mut trace = self.threads(&parsed, &system, &walker)?;
        trace.format = if self.format == DumpFormat::Core { Format::Core } else { Format::Minidump };
        trace.modules = modules.iter().map(module).collect();
        let command_line = String::from_utf8_lossy(available(self.command_line, 0, MAX_FIELD_BYTES as u64));
        command_line.replace('\0', " ").trim().clone_into(&mut trace.command_line);
        let attributes = catch_panic(|| machine::attributes(&parsed, &system)).unwrap_or_default();
        let mut analysis = addresses::name(trace, resolver);
        drop_scanned_frames_above_main(&mut analysis.trace.frames);
        Ok(Analysis { attributes, problems, ..analysis })
    }

    /// Returns the failure and the stacks of all threads, not yet symbolicated.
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
        // Prefer the exception's registers, because the thread's own registers are those of the handler that wrote the
        // dump.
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
        locks::record_holders(&mut trace);

        // The threads that explain a hang come first, so that no limit drops them.
        let holders = trace.wait_chain().holders;
        let mut others: Vec<_> =
            std::mem::take(&mut trace.threads).into_iter().zip(others).enumerate().collect();
        others.sort_by_key(|(position, _)| !holders.contains(position));
        let mut remaining = MAX_ALL_FRAMES;
        for (_, (Thread { state, .. }, (thread, context))) in others.into_iter().take(MAX_OTHER_THREADS) {
            let frames = walker.walk(Some(thread), context, remaining.clamp(1, MAX_OTHER_FRAMES));
            remaining = remaining.saturating_sub(frames.len());
            trace.threads.push(Thread { state, frames });
        }
        Ok(trace)
    }
}

/// Drops scanned frames among the callers of `main`. A stack scan finds only leftovers from the program's startup
/// there.
fn drop_scanned_frames_above_main(frames: &mut Vec<Frame>) {
    let Some(main) = frames.iter().position(|frame| frame.function == "main") else { return };
    let is_guess = |frame: &Frame| frame.unwound == Unwound::Scan && frame.module == frames[main].module;
    let guess = frames[main + 1..].iter().position(is_guess);
    frames.truncate(guess.map_or(frames.len(), |guess| main + 1 + guess));
}
