//! Renders the data around a failure: the user, the environment, attached files, the HTTP request and the breadcrumbs.

use std::time::SystemTime;

use inquest_proto::{
    Timestamp,
    names::ProjectName,
    time,
    v1::{Blob, HttpRequest, Report, Sample, Trace, attachment::Data},
};
use maud::{Markup, html};

use super::values;
use crate::{
    formatting::{ago, badge, counted, duration_text, rfc3339},
    urls::{link, page_of},
};

/// How many of the last breadcrumbs are shown. Earlier breadcrumbs are collapsed.
const SHOWN_BREADCRUMBS: usize = 12;

/// One logged event from before the failure.
struct Breadcrumb<'l> {
    time: Option<SystemTime>,
    level: &'l str,
    text: &'l str,
}

pub(super) fn facts(project: &ProjectName, report: &Report, time: Option<Timestamp>) -> Markup {
    let environment = Report::environment_in(&report.attributes);
    html! {
        dl.facts {
            .whole { dt { "Happened" } dd { (ago(time)) " " span.muted { (time.map(rfc3339).unwrap_or_default()) } } }
            @if !report.version.is_empty() { div { dt { "Version" } dd { (report.version) } } }
            @if !environment.is_empty() { div { dt { "Environment" } dd { (environment) } } }
            @if !report.user.is_empty() {
                .whole { dt { "User, by their hash" } dd { a href=(search(project, &format!("user:{}", report.user))) title="The buckets that they have hit" { code { (report.user) } } } }
            }
        }
    }
}

fn search(project: &ProjectName, words: &str) -> String {
    link(&format!("/{project}/buckets"), [("q", words)])
}

pub(super) fn attributes(project: &ProjectName, report: &Report) -> Markup {
    html! {
        dl.values {
            @for (key, value) in &report.attributes {
                dt { (key) }
                dd {
                    @if value.contains('"') { (value) } @else {
                        a href=(search(project, &format!("\"{key}={value}\""))) title="The buckets with this attribute" { (value) }
                    }
                }
            }
        }
    }
}

/// Returns a sample's blobs, each with the file name to download it under.
pub(super) fn blobs<'r>(sample: &'r Sample, report: &'r Report) -> impl Iterator<Item = (&'r str, &'r Blob)> {
    let attached = report.attachments.iter().filter_map(|attachment| match &attachment.data {
        Some(Data::Blob(blob)) => Some((attachment.name.as_str(), blob)),
        _ => None,
    });
    let own = [("report.txt", sample.full_text.as_ref()), ("dump.dmp", report.dump_blob())];
    own.into_iter().filter_map(|(name, blob)| Some((name, blob?))).chain(attached)
}

pub(super) fn files(sample: &Sample, report: &Report) -> Markup {
    let files: Vec<_> = blobs(sample, report).collect();
    html! {
        @if !files.is_empty() {
            p.actions { @for (name, blob) in files { a.button href=(link(&page_of(&blob.name), [("name", name)])) download { "↓ " (name) } } }
        }
    }
}

pub(super) fn request(request: &HttpRequest) -> Markup {
    let query: Vec<_> = url::form_urlencoded::parse(request.query.as_bytes()).collect();
    html! {
        p.request { b { (request.method) } " " (request.url) }
        @if !query.is_empty() { h3 { "Query" } (values::pairs(query)) }
        @if !request.body.is_empty() { h3 { "Body" } pre.text tabindex="0" { (values::readable(&request.body, false)) } }
        @if !request.headers.is_empty() {
            details.more { summary { (counted(request.headers.len() as u64, "header")) } (values::pairs(&request.headers)) }
        }
    }
}

/// Renders the breadcrumbs, oldest first, followed by the failure itself.
pub(super) fn timeline(report: &Report, trace: &Trace) -> Markup {
    let failed = report.event_time.and_then(time::system_time);
    let (earlier, last) =
        report.breadcrumbs.split_at(report.breadcrumbs.len().saturating_sub(SHOWN_BREADCRUMBS));
    let rows = |lines: &[String]| {
        html! {
            @for Breadcrumb { time, level, text } in lines.iter().map(|line| Breadcrumb::read(line)) {
                li {
                    span.when title=[time.map(|time| rfc3339(time::timestamp(time)))] { @if let Some(time) = time { (before(time, failed)) } }
                    span { @if !matches!(level, "" | "info" | "debug") { (badge(level)) " " } (text) }
                }
            }
        }
    };
    html! {
        @if !earlier.is_empty() { details.more { summary { (earlier.len()) " earlier" } ol.timeline { (rows(earlier)) } } }
        ol.timeline { (rows(last)) li.failed { span.when { "0 s" } b { @if trace.kind.is_empty() { "The report" } @else { (trace.kind) } } } }
    }
}

/// Formats how long before the failure something happened.
fn before(time: SystemTime, failed: Option<SystemTime>) -> String {
    match failed.map(|failed| failed.duration_since(time).unwrap_or_default().as_secs_f64()) {
        Some(seconds) if seconds < 60.0 => format!("−{seconds:.2} s"),
        Some(seconds) => format!("−{}", duration_text(seconds as i64)),
        None => rfc3339(time::timestamp(time)),
    }
}

impl<'l> Breadcrumb<'l> {
    fn read(line: &'l str) -> Self {
        let timed =
            line.split_once(' ').and_then(|(time, rest)| Some((humantime::parse_rfc3339(time).ok()?, rest)));
        let rest = timed.map_or(line, |(_, rest)| rest);
        let levelled = rest.strip_prefix('[').and_then(|rest| rest.split_once("] "));
        let is_level = |(level, _): &(&str, &str)| {
            ["debug", "info", "log", "warning", "error", "critical", "fatal"].contains(level)
        };
        let (level, text) = levelled.filter(is_level).unwrap_or(("", rest));
        Self { time: timed.map(|(time, _)| time), level, text }
    }
}
