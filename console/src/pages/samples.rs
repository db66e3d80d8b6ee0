//! The reports that a bucket has kept whole.

use inquest_proto::v1::{Report, Sample, attachment::Data};
use maud::{Markup, html};

use super::stack;
use crate::{fields::page_of, words::ago};

const SHOWN: usize = 10;
const SUMMARY_VALUES: usize = 3;

pub(super) fn list(samples: &[Sample]) -> Markup {
    html! {
        @if samples.is_empty() { p.muted { "They have expired. The next reports will be kept." } }
        @for (sample, report) in samples.iter().rev().filter_map(|it| Some((it, it.report.as_ref()?))).take(SHOWN) {
            details.sample {
                summary {
                    b { (report.version) } " " (ago(report.event_time.or(sample.receive_time)))
                    span.muted { @for value in report.attributes.values().take(SUMMARY_VALUES) { " · " (value) } }
                }
                (whole(sample, report))
            }
        }
    }
}

fn whole(sample: &Sample, report: &Report) -> Markup {
    let attached = report.attachments.iter().filter_map(|attachment| match &attachment.data {
        Some(Data::Blob(blob)) => Some((attachment.name.as_str(), blob)),
        _ => None,
    });
    let own = [("The whole text", sample.full_text.as_ref()), ("The dump", report.dump_blob())];
    let files = own.into_iter().filter_map(|(name, blob)| Some((name, blob?))).chain(attached);
    html! {
        dl.facts { @for (key, value) in &report.attributes { div { dt { (key) } dd { (value) } } } }
        @if !report.breadcrumbs.is_empty() { pre.text tabindex="0" { (report.breadcrumbs.join("\n")) } }
        @match (report.text(), &sample.trace) {
            ([], Some(trace)) => { p.message { (trace.kind) " " (trace.message) } (stack::stacks(trace, &[])) },
            (text, _) => pre.text tabindex="0" { (String::from_utf8_lossy(text)) },
        }
        p.actions { @for (name, blob) in files { a.button href=(page_of(&blob.name)) { (name) } } }
    }
}
