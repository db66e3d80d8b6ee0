//! Symbolicates frames that have only an address, or a module and an offset.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    iter,
};

use inquest_stacktrace::{Format, Frame, Module, Trace, Unwound, file_name};

use crate::{
    Analysis, Missing, SymbolId, SymbolSource,
    symbols::{Location, SymbolResolver, is_system_library},
};

/// Adds functions, files and lines to a trace's frames. Frames that already have a file are left unchanged.
pub fn symbolicate(trace: Trace, source: &dyn SymbolSource) -> Analysis {
    if missing(&trace).is_empty() {
        return Analysis { trace, ..Analysis::default() };
    }
    name(trace, &SymbolResolver::new(source, Vec::new()))
}

/// Returns the modules whose symbols would improve a trace. The modules of its own stack come first.
pub fn missing(trace: &Trace) -> Vec<Missing> {
    if !has_addresses(trace) {
        return Vec::new();
    }
    let modules = Modules::of(&trace.modules);
    // Some functions, such as `_start`, have no lines even in a module with debug information. Text traces omit the
    // module of a frame that has a file, so such a frame could belong to any module.
    let with_lines = stacks(trace).flatten().filter(|frame| !frame.file.is_empty());
    let with_lines: BTreeSet<&str> = with_lines.map(|frame| frame.module.as_str()).collect();
    let wants_lines =
        |path: &str| !is_system_library(path) && !with_lines.contains(path) && !with_lines.contains("");
    let mut seen = BTreeSet::new();
    let mut all = Vec::new();
    for frame in stacks(trace).flatten().filter(|frame| frame.file.is_empty()) {
        let module = modules.locate(frame).map(|(module, _)| module);
        let path = module.map_or(&frame.module, |module| &module.path);
        // An Apple crash report lists modules without their directories, and marks system frames instead.
        let is_system = frame.in_app == Some(false) && file_name(path) == path;
        let is_enough = !frame.function.is_empty() && (module.is_none() || is_system || !wants_lines(path));
        let is_located = module.is_some() || (frame.offset.is_some() && !path.is_empty());
        if is_located && !is_enough && seen.insert(path) {
            let module =
                module.cloned().unwrap_or_else(|| Module { path: path.clone(), ..Module::default() });
            all.push(Missing { id: SymbolId::of(&module), module });
        }
    }
    all
}

pub(crate) fn name(mut trace: Trace, resolver: &SymbolResolver) -> Analysis {
    if has_addresses(&trace) {
        let (format, modules) = (trace.format, Modules::of(&trace.modules));
        let related = trace.related.iter_mut().map(|stack| &mut stack.frames);
        let threads = trace.threads.iter_mut().map(|thread| &mut thread.frames);
        for frames in iter::once(&mut trace.frames).chain(related).chain(threads) {
            let named = (0..frames.len())
                .flat_map(|position| name_frame(format, frames, position, &modules, resolver));
            *frames = named.take(inquest_stacktrace::MAX_FRAMES).collect();
        }
    }
    let mut missing = missing(&trace);
    missing.retain(|missing| !resolver.of(&missing.module).is_complete());
    trace.bound();
    Analysis { trace, missing, ..Analysis::default() }
}

/// Returns the offsets that symbolication looks up in each module of a dump's trace.
pub(crate) fn lookup_offsets(trace: &Trace) -> BTreeMap<SymbolId, (&Module, BTreeSet<u64>)> {
    let modules = Modules::of(&trace.modules);
    let mut all = BTreeMap::new();
    for frame in stacks(trace).flatten() {
        let Some((module, offset)) = modules.locate(frame) else { continue };
        let Some(id) = SymbolId::of(module) else { continue };
        let offset = offset.saturating_sub(u64::from(frame.unwound != Unwound::Context));
        all.entry(id).or_insert_with(|| (module, BTreeSet::new())).1.insert(offset);
    }
    all
}

fn has_addresses(trace: &Trace) -> bool {
    !trace.modules.is_empty() || trace.format.is_native()
}

fn stacks(trace: &Trace) -> impl Iterator<Item = &Vec<Frame>> {
    let related = trace.related.iter().map(|stack| &stack.frames);
    iter::once(&trace.frames).chain(related).chain(trace.threads.iter().map(|thread| &thread.frames))
}

/// Symbolicates one frame. Returns the calls that were inlined at its address, followed by the frame itself.
fn name_frame(
    format: Format,
    frames: &[Frame],
    position: usize,
    modules: &Modules,
    resolver: &SymbolResolver,
) -> Vec<Frame> {
    let mut frame = frames[position].clone();
    let is_expanded = frame.inlined || position.checked_sub(1).is_some_and(|inner| frames[inner].inlined);
    let located = modules.locate(&frame).filter(|_| frame.file.is_empty() && !is_expanded);
    let Some((module, offset)) = located else { return vec![frame] };
    (frame.module, frame.offset) = (module.path.clone(), Some(offset));

    let symbols = resolver.of(module);
    // For a non-relocatable executable, text traces print the absolute address as the offset.
    let is_absolute = module.base.is_none_or(|base| base == 0);
    let offset = offset.checked_sub(symbols.link_address()).filter(|_| is_absolute).unwrap_or(offset);
    // A return address points to the instruction after the call, which may be on another line.
    let is_return_address = match frame.unwound {
        Unwound::Context => false,
        Unwound::Unknown => position > 0 && !matches!(format, Format::Sanitizer | Format::Valgrind),
        _ => true,
    };
    let locations = symbols.locations(offset.saturating_sub(is_return_address.into()));
    if locations.first().is_none_or(|location| location.file.is_empty() && !frame.function.is_empty()) {
        return vec![frame];
    }
    let outermost = locations.len() - 1;
    let named = |(depth, Location { function, file, line })| Frame {
        function,
        file,
        line,
        inlined: depth < outermost,
        ..frame.clone()
    };
    locations.into_iter().enumerate().map(named).collect()
}

struct Modules<'a> {
    by_path: HashMap<&'a str, &'a Module>,
    by_base: BTreeMap<u64, &'a Module>,
}

impl<'a> Modules<'a> {
    fn of(modules: &'a [Module]) -> Self {
        Self {
            by_path: modules.iter().map(|module| (module.path.as_str(), module)).collect(),
            by_base: modules.iter().filter_map(|module| Some((module.base?, module))).collect(),
        }
    }

    /// Returns a frame's module and its offset in that module.
    fn locate(&self, frame: &Frame) -> Option<(&'a Module, u64)> {
        let by_address = frame.address.and_then(|address| {
            let (base, module) = self.by_base.range(..=address).next_back()?;
            let offset = address - base;
            (offset < module.size.unwrap_or(u32::MAX.into())).then_some((*module, offset))
        });
        let by_path = self.by_path.get(frame.module.as_str()).copied().zip(frame.offset);
        // A module of unknown size could end anywhere, so it must not claim a frame that names another module.
        let is_there = |module: &Module| {
            module.path == frame.module
                || (by_path.is_none() && (frame.module.is_empty() || module.size.is_some()))
        };
        by_address.filter(|(module, _)| is_there(module)).or(by_path)
    }
}
