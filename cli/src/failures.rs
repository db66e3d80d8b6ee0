//! The failures in a user's file, of whatever kind it is. `analyze`, `report` and `investigate` all read these.

use std::{iter, path::Path};

use inquest_ingest_engine::{Content, sentry};
use inquest_native::FileBytes;
use inquest_proto::v1::{Dump, Report, dump, report};
use inquest_reporter::unsent;
use inquest_stacktrace::{Trace, parse, parse_all};
use inquest_text::decode;

use crate::{
    dumps,
    output::explain,
    report_files::{self, Entry},
};

pub(crate) struct Failure {
    /// The file's name or the line's id. The second failure of a file is `NAME#2`.
    pub(crate) id: String,
    pub(crate) body: Body,
    /// What the file says beside the failure, such as an event's version and tags.
    pub(crate) report: Report,
}

pub(crate) enum Body {
    Dump(FileBytes),
    /// With the text that it was read from, if it is the failure that a server would take that text for.
    Trace(Box<Trace>, Option<String>),
    /// Why there is no failure, and the text if there is one.
    Unread(String, Option<String>),
}

/// There is at least one, unless the file is an empty list.
pub(crate) fn read(path: &Path) -> Box<dyn Iterator<Item = Failure> + Send + '_> {
    let name = path.display().to_string();
    if let Some(kept) = unsent::read(path) {
        return Box::new(iter::once(of_kept(name, kept.report.unwrap_or_default())));
    }
    if let Some(dump) = dumps::read(path) {
        let body = dump.map_or_else(|error| Body::Unread(explain(&error), None), Body::Dump);
        return Box::new(iter::once(Failure::new(name, body)));
    }
    let entries = report_files::read(path);
    Box::new(entries.flat_map(move |Entry { id, text }| match text {
        Ok(text) if let Some(event) = of_event(&id, &text) => vec![event],
        // A line of a list is one report.
        Ok(text) if id != name => vec![Failure::new(id, first_of(text))],
        Ok(text) => all_of(id, text),
        Err(cause) => vec![Failure::new(id, Body::Unread(cause, None))],
    }))
}

impl Failure {
    fn new(id: String, body: Body) -> Failure {
        Failure { id, body, report: Report::default() }
    }
}

fn first_of(text: String) -> Body {
    match parse(&text) {
        Ok(trace) => Body::Trace(trace.into(), Some(text)),
        Err(error) => Body::Unread(fault_of_event(&text).unwrap_or_else(|| error.to_string()), Some(text)),
    }
}

fn all_of(id: String, text: String) -> Vec<Failure> {
    let mut traces = parse_all(&text).unwrap_or_default();
    let first = match traces.len() {
        1 => Body::Trace(traces.remove(0).into(), Some(text)),
        _ => first_of(text),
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

/// A report that `inquest run` could not send.
fn of_kept(id: String, mut report: Report) -> Failure {
    let body = match report.content.take() {
        Some(report::Content::Dump(Dump { data: Some(dump::Data::Content(bytes)), .. })) => {
            Body::Dump(FileBytes::from_vec(bytes))
        }
        Some(report::Content::Trace(trace)) => Body::Trace(Trace::from(&trace).into(), None),
        content => first_of(decode(Report { content, ..Report::default() }.text()).into_owned()),
    };
    Failure { id, body, report }
}

/// The failure of a Sentry event or envelope. A line of a JSON log is none, since it has neither frames nor an id.
fn of_event(id: &str, text: &str) -> Option<Failure> {
    let bytes = json_in(text)?.as_bytes();
    let readings = [sentry::read_event(bytes), sentry::read_envelope(bytes)];
    readings.into_iter().flatten().filter_map(|reading| reading.failure).find_map(|event| {
        let Content::Trace(mut trace) = event.content else { return None };
        let is_told_in_words = !event.id.is_empty() && !trace.message.is_empty() && parse(text).is_err();
        let (version, user, attributes, breadcrumbs) =
            (event.version, event.user, event.attributes, event.breadcrumbs);
        let report = Report { version, user, attributes, breadcrumbs, ..Report::default() };
        trace.fingerprint = report.filled(&event.fingerprint);
        let is_event = !trace.frames.is_empty() || is_told_in_words;
        is_event.then(|| Failure { id: id.to_owned(), body: Body::Trace(trace, None), report })
    })
}

/// Why a text that looks like a Sentry event cannot be read as one.
fn fault_of_event(text: &str) -> Option<String> {
    let json = json_in(text).filter(|json| json.contains("\"exception\""))?;
    sentry::read_event(json.as_bytes()).err().map(|error| error.to_string())
}

/// The text, without a Markdown fence around it, if it starts as a JSON object does.
fn json_in(text: &str) -> Option<&str> {
    let fenced = text.trim().strip_prefix("```").and_then(|rest| rest.split_once('\n'));
    let inside = fenced.map_or(text, |(_, rest)| rest.trim_end_matches('`'));
    Some(inside.trim_start()).filter(|json| json.starts_with('{'))
}
