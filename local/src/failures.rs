//! Finds the failures in a user's file of any supported kind. `analyze`, `report` and `investigate` all use it.

use std::{iter, path::Path};

use inquest_client::explain;
use inquest_ingest_engine::{Content, sentry};
use inquest_native::FileBytes;
use inquest_proto::v1::{Dump, Report, dump, report};
use inquest_reporter::unsent;
use inquest_stacktrace::{Trace, parse, parse_all};
use inquest_text::decode;

use crate::{
    dumps,
    report_files::{self, Entry},
};

pub(crate) struct Failure {
    /// The file's name or the line's id. The second failure of a file is `NAME#2`.
    pub(crate) id: String,
    pub(crate) body: Body,
    /// The file's other data about the failure, such as an event's version and tags.
    pub(crate) report: Report,
}

pub(crate) enum Body {
    Dump(FileBytes),
    /// A parsed trace. The source text is included if a server would take this trace as that text's first failure.
    Trace(Box<Trace>, Option<String>),
    /// The reason why no failure was found, and the text if it could be read.
    Unreadable(String, Option<String>),
}

/// Returns the failures in a file. There is at least one, unless the file is an empty list.
pub(crate) fn read(path: &Path) -> Box<dyn Iterator<Item = Failure> + Send + '_> {
    let name = path.display().to_string();
    if let Some(unsent) = unsent::read(path) {
        return Box::new(iter::once(from_unsent_report(name, unsent.report.unwrap_or_default())));
    }
    if let Some(dump) = dumps::read(path) {
        let body = dump.map_or_else(|error| Body::Unreadable(explain(&error), None), Body::Dump);
        return Box::new(iter::once(Failure::new(name, body)));
    }
    let entries = report_files::read(path);
    Box::new(entries.flat_map(move |Entry { id, text }| match text {
        Ok(text) if let Some(event) = from_sentry_event(&id, &text) => vec![event],
        // Each line of a `.jsonl` list is exactly one report.
        Ok(text) if id != name => vec![Failure::new(id, first_failure(text))],
        Ok(text) => all_failures(id, text),
        Err(cause) => vec![Failure::new(id, Body::Unreadable(cause, None))],
    }))
}

impl Failure {
    fn new(id: String, body: Body) -> Failure {
        Failure { id, body, report: Report::default() }
    }
}

fn first_failure(text: String) -> Body {
    match parse(&text) {
        Ok(trace) => Body::Trace(trace.into(), Some(text)),
        Err(error) => Body::Unreadable(event_error(&text).unwrap_or_else(|| error.to_string()), Some(text)),
    }
}

fn all_failures(id: String, text: String) -> Vec<Failure> {
    let mut traces = parse_all(&text).unwrap_or_default();
    let first = match traces.len() {
        1 => Body::Trace(traces.remove(0).into(), Some(text)),
        _ => first_failure(text),
    };
    let position = traces.iter().position(|trace| matches!(&first, Body::Trace(it, _) if **it == *trace));
    let mut bodies: Vec<Body> = traces.into_iter().map(|trace| Body::Trace(trace.into(), None)).collect();
    match position {
        Some(position) => bodies[position] = first,
        None => bodies.push(first),
    }
    let name = |number: usize| if number == 1 { id.clone() } else { format!("{id}#{number}") };
    bodies.into_iter().zip(1..).map(|(body, number)| Failure::new(name(number), body)).collect()
}

/// Converts a report that `inquest run` could not send.
fn from_unsent_report(id: String, mut report: Report) -> Failure {
    let body = match report.content.take() {
        Some(report::Content::Dump(Dump { data: Some(dump::Data::Content(bytes)), .. })) => {
            Body::Dump(FileBytes::from_vec(bytes))
        }
        Some(report::Content::Trace(trace)) => Body::Trace(Trace::from(&trace).into(), None),
        content => first_failure(decode(Report { content, ..Report::default() }.text()).into_owned()),
    };
    Failure { id, body, report }
}

/// Reads the failure of a Sentry event or envelope. A line of a JSON log does not count, since it has neither frames
/// nor an event id.
fn from_sentry_event(id: &str, text: &str) -> Option<Failure> {
    let bytes = json_in(text)?.as_bytes();
    let readings = [sentry::read_event(bytes), sentry::read_envelope(bytes)];
    readings.into_iter().flatten().filter_map(|reading| reading.failure).find_map(|event| {
        let Content::Trace(mut trace) = event.content else { return None };
        let is_message_event = !event.id.is_empty() && !trace.message.is_empty() && parse(text).is_err();
        let (version, user, attributes, breadcrumbs) =
            (event.version, event.user, event.attributes, event.breadcrumbs);
        let report = Report { version, user, attributes, breadcrumbs, ..Report::default() };
        trace.fingerprint = report.expand_fingerprint(&event.fingerprint);
        let is_event = !trace.frames.is_empty() || is_message_event;
        is_event.then(|| Failure { id: id.to_owned(), body: Body::Trace(trace, None), report })
    })
}

/// Returns the reason why a text that looks like a Sentry event cannot be read as one.
fn event_error(text: &str) -> Option<String> {
    let json = json_in(text).filter(|json| json.contains("\"exception\""))?;
    sentry::read_event(json.as_bytes()).err().map(|error| error.to_string())
}

/// Returns the text without any Markdown fence around it, if it starts like a JSON object.
fn json_in(text: &str) -> Option<&str> {
    let fenced = text.trim().strip_prefix("```").and_then(|rest| rest.split_once('\n'));
    let inside = fenced.map_or(text, |(_, rest)| rest.trim_end_matches('`'));
    Some(inside.trim_start()).filter(|json| json.starts_with('{'))
}
