//! Applies mappings to all stacks of a trace. Applying them a second time changes nothing.

use std::collections::HashMap;

use inquest_native::catch_panic;
use inquest_stacktrace::{FrameContext, Trace};

use crate::{
    Found, PROGUARD_MODULE,
    mapping::Converted,
    needs,
    retrace::Retracer,
    source_map::{SourceMap, Unminifier},
    stack::{Mapped, Stack},
};

/// Returns the trace with its original frames restored. If a mapping library panics, the trace is returned unchanged.
pub fn apply(trace: Trace, found: &[Found]) -> Trace {
    if found.is_empty() {
        return trace;
    }
    let mapped = catch_panic(|| {
        let mut trace = trace.clone();
        if let Some(unminifier) = Unminifier::new(&trace, source_maps(found)) {
            map_stacks(&mut trace, |stack| unminifier.map(stack));
            trace.modules.retain(|module| !unminifier.has_map_for(&module.path));
        }
        if let Some(retracer) = Retracer::new(&trace, found) {
            map_stacks(&mut trace, |stack| retracer.map(stack));
            trace.modules.retain(|module| module.path != PROGUARD_MODULE);
        }
        trace.bound();
        trace
    });
    mapped.unwrap_or(trace)
}

/// Whether [`apply`] can run without parsing any source code.
pub fn is_quick(trace: &Trace, found: &[Found]) -> bool {
    let maps = source_maps(found);
    needs::frames(trace).all(|frame| maps.get(frame.file.as_str()).is_none_or(|map| map.is_ready_for(frame)))
}

fn source_maps(found: &[Found]) -> HashMap<&str, &SourceMap> {
    let maps = found.iter().filter_map(|Found { need, mapping }| match &mapping.0 {
        Converted::SourceMap(map) => Some((need.script.as_str(), &**map)),
        Converted::Proguard(_) => None,
    });
    maps.collect()
}

/// Maps every stack of a trace. Mapping adds and removes frames, so variables and source lines, which are stored by
/// frame index, are moved to the new indexes.
fn map_stacks(trace: &mut Trace, map: impl Fn(Stack) -> Vec<Mapped>) {
    let given = std::mem::take(&mut trace.context.frames).into_iter();
    let mut given: HashMap<_, _> = given.map(|it| ((it.stack, it.depth as usize), it)).collect();
    let own = (&mut trace.kind, &mut trace.message, &mut trace.frames);
    let related = trace.related.iter_mut().map(|it| (&mut it.title, &mut it.message, &mut it.frames));
    for (stack, (kind, message, frames)) in (0..).zip([own].into_iter().chain(related)) {
        let mapped = map(Stack { kind, message, frames });
        frames.clear();
        for (depth, Mapped { frame, origin, lines }) in (0..).zip(mapped) {
            let old = origin.and_then(|origin| given.remove(&(stack, origin))).unwrap_or_default();
            let context = match lines {
                Some(lines) => FrameContext { variables: old.variables, ..lines },
                None => old,
            };
            if context != FrameContext::default() {
                trace.context.frames.push(FrameContext { stack, depth, ..context });
            }
            frames.push(frame);
        }
    }
    for thread in &mut trace.threads {
        let mapped =
            map(Stack { kind: &mut String::new(), message: &mut String::new(), frames: &thread.frames });
        thread.frames = mapped.into_iter().map(|mapped| mapped.frame).collect();
    }
}
