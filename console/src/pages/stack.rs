//! A stack, with the source of its frames.

use inquest_proto::{
    names::ProgramName,
    v1::{Bucket, Frame, Sample, SourceExcerpt, Trace},
};
use maud::{Markup, html};

use crate::{code, frame::copyable, visit::Visit, words::counted};

const SHOWN_FRAMES: usize = 60;
const CONTEXT_LINES: u32 = 4;
/// How many versions of a bucket's samples are tried for a registered build.
const TRIED_VERSIONS: usize = 3;

/// That of the latest sample whose build is registered, since its line numbers are that build's own.
pub(super) async fn of_bucket(visit: &Visit, bucket: &Bucket, samples: &[Sample]) -> Markup {
    let mut tried = Vec::new();
    for (report, trace) in
        samples.iter().rev().filter_map(|sample| sample.report.as_ref().zip(sample.trace.as_ref()))
    {
        if report.version.is_empty() || tried.contains(&&report.version) || tried.len() == TRIED_VERSIONS {
            continue;
        }
        tried.push(&report.version);
        let build = ProgramName::of(&bucket.name)
            .map(|program| program.child("builds", &report.version))
            .unwrap_or_default();
        let frames = trace.frames.iter().take(SHOWN_FRAMES).cloned().collect();
        if let Ok(excerpts) = code::read(visit, &build, frames, CONTEXT_LINES).await {
            return html! { (stacks(trace, &excerpts)) p.muted { "The source is that of version " (report.version) "." } };
        }
    }
    html! {
        (stacks(&bucket.trace.clone().unwrap_or_default(), &[]))
        @if !bucket.match_command.is_empty() {
            p.muted { "No registered build matches these reports. For their source and an investigation, run:" }
            (copyable(&bucket.match_command))
        }
    }
}

pub(super) fn stacks(trace: &Trace, excerpts: &[SourceExcerpt]) -> Markup {
    html! {
        @for evidence in &trace.evidence { p.message { (evidence.detail) } }
        (frames(&trace.frames, excerpts))
        @for related in &trace.related { details.related { summary { (related.title) } (frames(&related.frames, &[])) } }
    }
}

fn frames(frames: &[Frame], excerpts: &[SourceExcerpt]) -> Markup {
    let source = |at: usize| excerpts.get(at).filter(|excerpt| !excerpt.lines.is_empty());
    let first = (0..frames.len()).find(|at| source(*at).is_some());
    html! {
        @if frames.is_empty() { p.muted { "The report has no stack." } }
        .frames {
            @for (at, frame) in frames.iter().enumerate().take(SHOWN_FRAMES) {
                @if let Some(excerpt) = source(at) {
                    details open[first == Some(at)] {
                        summary.frame data-row { (call(frame, &excerpt.file)) }
                        (code::excerpt(excerpt, |line| (if line == frame.line { "heat4" } else { "" }.into(), None)))
                    }
                } @else {
                    .frame.foreign[first.is_some()] { (call(frame, &frame.file)) }
                }
            }
            @if frames.len() > SHOWN_FRAMES { .frame.foreign { (counted((frames.len() - SHOWN_FRAMES) as u64, "more frame")) } }
        }
    }
}

fn call(frame: &Frame, file: &str) -> Markup {
    html! {
        code { @if frame.function.is_empty() { "(no symbols)" } @else { (frame.function) } }
        span.place {
            @if file.is_empty() {
                (frame.module) @if let Some(offset) = frame.offset.or(frame.address) { (format!("+{offset:#x}")) }
            } @else {
                (file) @if frame.line > 0 { ":" (frame.line) }
            }
        }
    }
}
