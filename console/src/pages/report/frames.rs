//! Renders the frames of one stack with their source and variables. Library frames are collapsed.

use std::collections::BTreeSet;

use inquest_proto::v1::{Frame, FrameContext, SourceExcerpt, Trace};
use maud::{Markup, html};

use super::values;
use crate::{code, components::collapsed, formatting::counted};

/// How many rows are shown. The rest is collapsed, since a deep stack is usually a recursion.
const SHOWN_ROWS: usize = 30;
const NAMED_LIBRARIES: usize = 3;

pub(super) struct Stack<'t> {
    pub(super) trace: &'t Trace,
    /// The stack's number in the trace's context. The stacks of other threads have none.
    pub(super) number: Option<usize>,
    pub(super) frames: &'t [Frame],
    /// The positions of the frames that are not the program's own.
    pub(super) libraries: &'t [u32],
    /// The build's source lines for each frame.
    pub(super) excerpts: &'t [SourceExcerpt],
}

impl Stack<'_> {
    pub(super) fn show(&self) -> Markup {
        let depths: Vec<usize> = (0..self.frames.len()).collect();
        let first_own = depths.iter().copied().find(|depth| !self.is_library(*depth));
        // Library frames stay visible if the stack has no frame of the program itself.
        let is_collapsed = |depth: &usize| first_own.is_some() && self.is_library(*depth);
        let runs: Vec<&[usize]> = depths.chunk_by(|a, b| is_collapsed(a) && is_collapsed(b)).collect();
        let show = |runs: &[&[usize]]| {
            html! {
                @for run in runs {
                    @if let [depth] = run { (self.frame(*depth, *depth == first_own.unwrap_or(0), is_collapsed(depth))) } @else {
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
            .frames { (collapsed(&runs, SHOWN_ROWS, show)) }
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
        // Prefer the report's source, which is what really ran, unless it is only a traceback's single line.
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
