//! Renders a failure's messages, and the stack of each of its exceptions.

use inquest_proto::{
    names::ProgramName,
    v1::{Bucket, Frame, RelatedStack, Sample, Trace, related_stack::Role},
};
use maud::{Markup, html};

use super::frames::Stack;
use crate::{code, context::RequestContext, formatting::counted};

const CONTEXT_LINES: u32 = 4;
/// The maximum number of frames whose source one call returns.
const FRAMES_WITH_SOURCE: usize = 200;

/// Renders the logged message, and then the exceptions from the outermost to the root cause.
pub(in crate::pages) fn messages(trace: &Trace) -> Markup {
    let logged = trace.context.as_ref().map_or("", |context| &context.logged_message);
    let mut rows: Vec<(&str, &str, &str)> = Vec::new();
    rows.extend((!logged.is_empty() && logged != trace.message).then_some(("Logged", "", logged)));
    let wrappers = trace.related.iter().rev().filter(|stack| stack.role() == Role::Wrapper);
    let chain = wrappers.map(|it| (&it.title, &it.message)).chain([(&trace.kind, &trace.message)]);
    let captions = ["Failed with"].into_iter().chain(std::iter::repeat("Caused by"));
    rows.extend(
        captions.zip(chain).map(|(caption, (kind, message))| (caption, kind.as_str(), message.as_str())),
    );
    let handled = trace.related.iter().filter(|stack| is_handled(trace, stack));
    rows.extend(handled.map(|it| ("While handling", it.title.as_str(), it.message.as_str())));
    rows.extend(trace.evidence.iter().map(|evidence| ("Found", "", evidence.detail.as_str())));
    rows.retain(|(_, kind, message)| !kind.is_empty() || !message.is_empty());
    html! {
        @if rows.iter().any(|(.., message)| !message.is_empty()) || rows.len() > 1 {
            dl.card.messages {
                @for (caption, kind, message) in rows {
                    dt { (caption) }
                    dd tabindex="0" { b { (kind) } @if !kind.is_empty() && !message.is_empty() { ": " } (message) }
                }
            }
        }
    }
}

fn is_handled(trace: &Trace, stack: &RelatedStack) -> bool {
    trace.format == "python" && stack.role() == Role::Unspecified
}

/// Renders a sample's stacks. Source lines come from the report if it has them, and otherwise from its build.
pub(in crate::pages) async fn stacks(ctx: &RequestContext, bucket: &Bucket, sample: &Sample) -> Markup {
    let trace = sample.trace.clone().unwrap_or_default();
    let version = sample.report.as_ref().map_or("", |report| &report.version);
    let all: Vec<&[Frame]> = [&trace.frames]
        .into_iter()
        .chain(trace.related.iter().map(|it| &it.frames))
        .map(Vec::as_slice)
        .collect();
    let mut excerpts = Vec::new();
    if let Some(program) = ProgramName::of(&bucket.name).ok().filter(|_| !version.is_empty()) {
        let frames = all.iter().copied().flatten().take(FRAMES_WITH_SOURCE).cloned().collect();
        excerpts = code::read(ctx, &program.child("builds", version), frames, CONTEXT_LINES)
            .await
            .unwrap_or_default();
    }
    let stack = |number: usize| {
        let start = all[..number].iter().map(|frames| frames.len()).sum();
        let libraries = sample.libraries.get(number).map_or(&[][..], |it| &it.depths);
        Stack {
            trace: &trace,
            number: Some(number),
            frames: all[number],
            libraries,
            excerpts: excerpts.get(start..).unwrap_or_default(),
        }
        .show()
    };
    html! {
        @if !trace.related.is_empty() && !trace.kind.is_empty() { h3 { (trace.kind) } }
        (stack(0))
        @for (number, related) in (1..).zip(&trace.related) {
            details.related open[related.role() != Role::Unspecified] {
                summary { (heading(&trace, related)) }
                (stack(number))
            }
        }
        @if !trace.threads.is_empty() { (threads(&trace)) }
    }
}

fn heading(trace: &Trace, stack: &RelatedStack) -> Markup {
    html! {
        @if stack.role() == Role::Wrapper { span.muted { "It led to " } } @else if is_handled(trace, stack) { span.muted { "Raised while handling " } }
        b { (stack.title) }
    }
}

fn threads(trace: &Trace) -> Markup {
    html! {
        details.related {
            summary { (counted(trace.threads.len() as u64, "other thread")) }
            @for thread in &trace.threads {
                @let state = thread.state.clone().unwrap_or_default();
                h3 { "Thread " (state.id) " " (state.name) }
                (Stack { trace, number: None, frames: &thread.frames, libraries: &[], excerpts: &[] }.show())
            }
        }
    }
}
