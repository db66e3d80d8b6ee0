//! Restores the original frames of an obfuscated JVM stack from ProGuard or R8 mappings.

use inquest_stacktrace::{Frame, Trace};
use proguard::{ProguardCache, StackFrame, class_name_to_descriptor};

use crate::{
    Found,
    mapping::Converted,
    needs,
    proguard::has_placeholder,
    stack::{Mapped, Stack},
};

/// The maximum number of inlined calls at one line.
const MAX_INLINED: usize = 64;
/// The maximum number of methods listed for an ambiguous obfuscated name.
const MAX_CANDIDATES: usize = 4;

/// Applies the mappings of one trace, each stored with its `has_lines`. An app with feature modules has several
/// mappings.
pub(crate) struct Retracer<'m>(Vec<(ProguardCache<'m>, bool)>);

impl<'m> Retracer<'m> {
    /// Returns `None` if there is no mapping, or if the trace does not look obfuscated. Retracing a trace twice would
    /// produce wrong lines.
    pub(crate) fn new(trace: &Trace, found: &'m [Found]) -> Option<Self> {
        let caches = found.iter().filter_map(|found| match &found.mapping.0 {
            Converted::Proguard(it) => {
                Some((ProguardCache::parse(&it.buffer[it.start..]).ok()?, it.has_lines))
            }
            Converted::SourceMap(_) => None,
        });
        let retracer = Self(caches.collect());
        let is_named = found.iter().any(|found| found.need.debug_id.is_some());
        let is_wanted =
            !retracer.0.is_empty() && (is_named || needs::frames(trace).any(|it| retracer.is_obfuscated(it)));
        is_wanted.then_some(retracer)
    }

    fn is_obfuscated(&self, frame: &Frame) -> bool {
        let Some((class, method)) = frame.function.rsplit_once('.') else { return false };
        let Some((cache, _)) = self.mapping_of(class) else { return false };
        let given = StackFrame::new(class, method, frame.line.unwrap_or(0) as usize);
        has_placeholder(frame)
            || frame.file.is_empty()
            || cache.remap_class(class) != Some(class)
            || cache.remap_frame(&given).last().is_some_and(|original| original.method() != method)
    }

    fn mapping_of(&self, class: &str) -> Option<&(ProguardCache<'m>, bool)> {
        self.0.iter().find(|(cache, _)| cache.remap_class(class).is_some())
    }

    fn class<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.iter().find_map(|(cache, _)| cache.remap_class(name)).unwrap_or(name)
    }

    pub(crate) fn map(&self, Stack { kind, message, frames }: Stack) -> Vec<Mapped> {
        *kind = self.class(kind).to_owned();
        *message = self.message(kind, message);
        let thrown = class_name_to_descriptor(kind);
        let (mut all, mut outline, mut is_top) = (Vec::new(), None, true);
        for (position, frame) in frames.iter().enumerate() {
            let (class, method) = frame.function.rsplit_once('.').unwrap_or_default();
            let Some((cache, has_lines)) = self.mapping_of(class) else {
                is_top = false;
                all.push(Mapped::unchanged(frame, position));
                continue;
            };
            let given = StackFrame::new(class, method, frame.line.unwrap_or(0) as usize);
            // R8 moves code that several methods share into an outline method, which does not exist in the source.
            let Some(originals) = cache.remap_frame_with_context(&given, Some(&thrown), is_top, &mut outline)
            else {
                continue;
            };
            is_top = false;
            let is_known = originals.had_mappings();
            let originals: Vec<StackFrame> = originals.take(MAX_INLINED).collect();
            if originals.is_empty() && !is_known {
                let function = format!("{}.{method}", self.class(class));
                all.push(Mapped::unchanged(&Frame { function, ..frame.clone() }, position));
                continue;
            }
            let originals = match *has_lines && frame.line.is_some() {
                true => inlined_frames(frame, &originals),
                false => candidates(frame, &originals).into_iter().collect(),
            };
            let outermost = originals.len().saturating_sub(1);
            all.extend(originals.into_iter().enumerate().map(|(depth, frame)| Mapped {
                frame: Frame { inlined: depth < outermost, ..frame },
                origin: (depth == outermost).then_some(position),
                lines: None,
            }));
        }
        if all.is_empty() {
            all.extend(frames.iter().enumerate().map(|(position, frame)| Mapped::unchanged(frame, position)));
        }
        all
    }

    /// Restores class names where the JVM itself writes them: at the start of a message that is copied from a cause,
    /// and in the message of a failed cast. Elsewhere, `a.b` could be any text.
    fn message(&self, kind: &str, message: &str) -> String {
        let is_cast = kind == "java.lang.ClassCastException";
        let word = |(number, word): (usize, &str)| match word.strip_suffix(':') {
            Some(class) if number == 0 && class.contains('.') => format!("{}:", self.class(class)),
            _ if is_cast && word.contains('.') => self.class(word).to_owned(),
            _ => word.to_owned(),
        };
        message.split(' ').enumerate().map(word).collect::<Vec<_>>().join(" ")
    }
}

/// Returns the calls at one line, innermost first, without the bridges and lambda classes that the compiler
/// synthesized.
fn inlined_frames(given: &Frame, originals: &[StackFrame]) -> Vec<Frame> {
    let written = originals.iter().filter(|original| !original.method_synthesized());
    let mut frames: Vec<Frame> = written.map(|original| frame(given, original)).collect();
    frames.dedup_by(|a, b| a.function == b.function);
    frames
}

/// Builds a frame named `Class.first|second`, because without a line it could be any of these methods.
fn candidates(given: &Frame, originals: &[StackFrame]) -> Option<Frame> {
    let first = originals.first()?;
    let mut methods: Vec<&str> = originals.iter().map(StackFrame::method).collect();
    methods.sort_unstable();
    methods.dedup();
    methods.truncate(MAX_CANDIDATES);
    Some(Frame { function: format!("{}.{}", first.class(), methods.join("|")), ..frame(given, first) })
}

fn frame(given: &Frame, original: &StackFrame) -> Frame {
    let function = original.full_method();
    // An SDK sets `in_app` from the obfuscated package, so the flag is valid only if the package is unchanged.
    let is_same_package = function.split('.').take(2).eq(given.function.split('.').take(2));
    // If the mapping names no file, the file is guessed from the class. A file name that survived obfuscation is more
    // reliable.
    let is_kept = given.file.contains('.') && function == given.function;
    Frame {
        file: if is_kept { &given.file } else { original.file().unwrap_or_default() }.to_owned(),
        line: original.line().and_then(|line| u32::try_from(line).ok()).filter(|line| *line > 0),
        in_app: given.in_app.filter(|_| is_same_package),
        function,
        ..given.clone()
    }
}
