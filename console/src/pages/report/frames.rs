//! The frames of one stack, with their source and variables. Those of libraries are folded.

use std::collections::BTreeSet;

use inquest_proto::v1::{Frame, FrameContext, SourceExcerpt, Trace};
use maud::{Markup, html};

use super::values;
use crate::{code, frame::folded, words::counted};

/// A recursion's frames are mostly the same, so the rest is folded.
const SHOWN_RUNS: usize = 30;
const NAMED_LIBRARIES: usize = 3;

pub(super) struct Stack<'t> {
    pub(super) trace: &'t Trace,
    /// Its number in the trace's context. Another thread has none.
    pub(super) number: Option<usize>,
    pub(super) frames: &'t [Frame],
    /// The positions of the frames that are not the program's own.
    pub(super) libraries: &'t [u32],
    /// The build's source, by position.
    pub(super) excerpts: &'t [SourceExcerpt],
}

impl Stack<'_> {
    pub(super) fn show(&self) -> Markup {
        let depths: Vec<usize> = (0..self.frames.len()).collect();
        let first_own = depths.iter().copied().find(|depth| !self.is_library(*depth));
        // With nothing of the program's own, the libraries are all there is to read.
        let is_folded = |depth: &usize| first_own.is_some() && self.is_library(*depth);
        let runs: Vec<&[usize]> = depths.chunk_by(|a, b| is_folded(a) && is_folded(b)).collect();
        let show = |runs: &[&[usize]]| {
            html! {
                @for run in runs {
                    @if let [depth] = run { (self.frame(*depth, *depth == first_own.unwrap_or(0), is_folded(depth))) } @else {
                        details.library {
                            summary.frame { span { (counted(run.len() as u64, "library frame")) } span.place { (self.library_names(run)) } }
                            @for depth in *run { (self.frame(*depth, false, true)) }
                        }
                    }
                }
            }
        };
        html! {
            @if self.frames.is_empty() { p.muted { "The report has no stack." } }
            .frames { (folded(&runs, SHOWN_RUNS, show)) }
        }
    }

    fn is_library(&self, depth: usize) -> bool {
        self.libraries.contains(&(depth as u32))
    }

    fn library_names(&self, depths: &[usize]) -> String {
        let name = |frame: &Frame| {
            let file = if frame.file.is_empty() { &frame.module } else { &frame.file };
            inquest_stacktrace::file_name(file).to_owned()
        };
        let mut seen = BTreeSet::from([String::new()]);
        let names =
            depths.iter().map(|depth| name(&self.frames[*depth])).filter(|it| seen.insert(it.clone()));
        names.take(NAMED_LIBRARIES).collect::<Vec<_>>().join(", ")
    }

    fn frame(&self, depth: usize, is_open: bool, is_foreign: bool) -> Markup {
        let frame = &self.frames[depth];
        let mut known = self.trace.context.iter().flat_map(|context| &context.frames);
        let known = known.find(|it| (Some(it.stack as usize), it.depth as usize) == (self.number, depth));
        let of_build = self.excerpts.get(depth).filter(|excerpt| !excerpt.lines.is_empty());
        let sent = known.and_then(|known| sent_source(frame, known));
        // What the report has brought is what ran, but a lone line of a traceback says less than the build.
        let source = sent.as_ref().filter(|sent| sent.lines.len() > 1).or(of_build).or(sent.as_ref());
        let variables = known.map(|it| &it.variables).filter(|it| !it.is_empty());
        let call = call(frame, of_build.map_or(&frame.file, |excerpt| &excerpt.file));
        html! {
            @if source.is_none() && variables.is_none() { .frame.foreign[is_foreign] { (call) } } @else {
                details open[is_open] {
                    summary.frame.foreign[is_foreign] data-row[!is_foreign] { (call) }
                    @if let Some(source) = source {
                        (code::excerpt(source, |line| (if line == frame.line { "heat4" } else { "" }.into(), None)))
                    }
                    @if let Some(variables) = variables { (values::table(variables, self.trace.format == "python")) }
                }
            }
        }
    }
}

fn sent_source(frame: &Frame, known: &FrameContext) -> Option<SourceExcerpt> {
    let own = known.source.lines().map(str::to_owned);
    let lines = known.before.iter().cloned().chain(own).chain(known.after.iter().cloned()).collect();
    let first_line = frame.line.saturating_sub(known.before.len() as u32);
    (!known.source.is_empty()).then(|| SourceExcerpt { file: frame.file.clone(), first_line, lines })
}

fn call(frame: &Frame, file: &str) -> Markup {
    html! {
        code { @if !frame.function.is_empty() { (frame.function) } @else if file.is_empty() { "(no symbols)" } @else { "(anonymous)" } }
        span.place {
            @if file.is_empty() {
                (frame.module) @if let Some(offset) = frame.offset.or(frame.address) { (format!("+{offset:#x}")) }
            } @else {
                (file) @if frame.line > 0 { ":" (frame.line) }
            }
        }
    }
}
