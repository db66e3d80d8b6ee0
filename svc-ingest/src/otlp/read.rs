//! Finds the exceptions in OpenTelemetry's logs and spans, and skips everything else.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use inquest_ingest_engine::{ReadError, limits, repaired_json, scrub};

use super::{
    json::Json,
    message::{Field, Message},
    protobuf::Protobuf,
    record::{Attributes, Record},
};

/// This allows eight exceptions for each item in the OpenTelemetry Collector's default batch.
const MAX_EXCEPTIONS: usize = 65_536;
/// The prefix of the keys of an exception's attributes.
const EXCEPTION_PREFIX: &str = "exception.";

const RESOURCE_LOGS: Field = Field(1, "resourceLogs", "resource_logs");
const SCOPE_LOGS: Field = Field(2, "scopeLogs", "scope_logs");
const LOG_RECORDS: Field = Field(2, "logRecords", "log_records");
const LOG_BODY: Field = Field(5, "body", "body");
const LOG_ATTRIBUTES: Field = Field(6, "attributes", "attributes");
const LOG_TRACE_ID: Field = Field(9, "traceId", "trace_id");
const LOG_SPAN_ID: Field = Field(10, "spanId", "span_id");
const LOG_OBSERVED_TIME: Field = Field(11, "observedTimeUnixNano", "observed_time_unix_nano");

const RESOURCE_SPANS: Field = Field(1, "resourceSpans", "resource_spans");
const SCOPE_SPANS: Field = Field(2, "scopeSpans", "scope_spans");
const SPANS: Field = Field(2, "spans", "spans");
const SPAN_TRACE_ID: Field = Field(1, "traceId", "trace_id");
const SPAN_ID: Field = Field(2, "spanId", "span_id");
const SPAN_NAME: Field = Field(5, "name", "name");
const SPAN_ATTRIBUTES: Field = Field(9, "attributes", "attributes");
const SPAN_EVENTS: Field = Field(11, "events", "events");
const EVENT_ATTRIBUTES: Field = Field(3, "attributes", "attributes");

/// The time of a log record or of a span's event.
const TIME: Field = Field(1, "timeUnixNano", "time_unix_nano");
const RESOURCE: Field = Field(1, "resource", "resource");
const RESOURCE_ATTRIBUTES: Field = Field(1, "attributes", "attributes");
const KEY: Field = Field(1, "key", "key");
const VALUE: Field = Field(2, "value", "value");

#[derive(Clone, Copy)]
pub(crate) enum Signal {
    Logs,
    Traces,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Syntax {
    Protobuf,
    Json,
}

pub(crate) struct Export {
    pub(crate) signal: Signal,
    pub(crate) syntax: Syntax,
    pub(crate) body: Bytes,
}

#[derive(Default)]
pub(crate) struct Exceptions {
    pub(crate) records: Vec<Record>,
    /// The memory that the records take.
    pub(crate) bytes: usize,
    /// How many further exceptions exceeded the limits.
    pub(crate) dropped: usize,
    max_bytes: usize,
    /// How often each digest has been repeated.
    seen: HashMap<[u8; 16], u32>,
}

impl Export {
    /// Extracts the export's exceptions, until they use `max_bytes` of memory.
    pub(crate) fn exceptions(&self, max_bytes: usize) -> Result<Exceptions, ReadError> {
        let mut found = Exceptions { max_bytes, ..Exceptions::default() };
        match self.syntax {
            Syntax::Protobuf => found.add_export(self.signal, Protobuf(&self.body))?,
            Syntax::Json => match Json::parse(&self.body) {
                Ok(export) => found.add_export(self.signal, export)?,
                Err(_) => {
                    found.add_export(self.signal, Json::parse(repaired_json(&self.body).as_bytes())?)?
                }
            },
        }
        Ok(found)
    }
}

impl Exceptions {
    fn add_export<M: Message>(&mut self, signal: Signal, export: M) -> Result<(), ReadError> {
        let [resources, scopes, items] = match signal {
            Signal::Logs => [RESOURCE_LOGS, SCOPE_LOGS, LOG_RECORDS],
            Signal::Traces => [RESOURCE_SPANS, SCOPE_SPANS, SPANS],
        };
        export.each(resources, &mut |group| {
            if !group.may_contain(EXCEPTION_PREFIX) {
                return Ok(());
            }
            let mut resource = Attributes::default();
            group.each(RESOURCE, &mut |it| add_attributes(it, RESOURCE_ATTRIBUTES, &mut resource))?;
            let resource = Arc::new(resource);
            group.each(scopes, &mut |scope| {
                scope.each(items, &mut |item| match signal {
                    _ if !item.may_contain(EXCEPTION_PREFIX) => Ok(()),
                    Signal::Logs => self.add_log(item, &resource),
                    Signal::Traces => self.add_span(item, &resource),
                })
            })?;
            self.count_shared(&resource);
            Ok(())
        })
    }

    fn add_log<M: Message>(&mut self, log: M, resource: &Arc<Attributes>) -> Result<(), ReadError> {
        let own = attributes(log, LOG_ATTRIBUTES)?;
        if !own.has_exception {
            return Ok(());
        }
        let time = log.time(TIME)?;
        let record = Record {
            own,
            span: Arc::default(),
            resource: resource.clone(),
            title: ("log.message", title(&scalar(log, LOG_BODY)?)),
            nanoseconds: if time > 0 { time } else { log.time(LOG_OBSERVED_TIME)? },
            trace_id: log.id(LOG_TRACE_ID)?,
            id: String::new(),
        };
        self.add(record, &log.id(LOG_SPAN_ID)?);
        Ok(())
    }

    fn add_span<M: Message>(&mut self, span: M, resource: &Arc<Attributes>) -> Result<(), ReadError> {
        let (of_span, name) = (Arc::new(attributes(span, SPAN_ATTRIBUTES)?), title(&span.text(SPAN_NAME)?));
        let (trace_id, span_id) = (span.id(SPAN_TRACE_ID)?, span.id(SPAN_ID)?);
        span.each(SPAN_EVENTS, &mut |event| {
            let own = attributes(event, EVENT_ATTRIBUTES)?;
            if own.has_exception {
                let record = Record {
                    own,
                    span: of_span.clone(),
                    resource: resource.clone(),
                    title: ("span.name", name.clone()),
                    nanoseconds: event.time(TIME)?,
                    trace_id: trace_id.clone(),
                    id: String::new(),
                };
                self.add(record, &span_id);
            }
            Ok(())
        })?;
        self.count_shared(&of_span);
        Ok(())
    }

    /// Adds a record and gives it an id. Equal records in one export are numbered, because a coarse clock can give two
    /// failures the same time.
    fn add(&mut self, mut record: Record, span_id: &[u8]) {
        if self.bytes > self.max_bytes || self.records.len() == MAX_EXCEPTIONS {
            self.dropped += 1;
            return;
        }
        if let Some(id) = record.id_in_trace() {
            record.id = id;
        } else if record.nanoseconds > 0 {
            let digest = record.digest(span_id);
            let count = self.seen.entry(digest).and_modify(|count| *count += 1).or_default();
            record.id = format!("{}-{count}", hex::encode(digest));
        }
        self.bytes += 2 * size_of::<Record>() + record.own.bytes + record.title.1.len();
        self.records.push(record);
    }

    /// Adds the memory of a span's or a resource's attributes, if any record refers to them.
    fn count_shared(&mut self, attributes: &Arc<Attributes>) {
        if Arc::strong_count(attributes) > 1 {
            self.bytes += attributes.bytes;
        }
    }
}

fn attributes<M: Message>(holder: M, field: Field) -> Result<Attributes, ReadError> {
    let mut attributes = Attributes::default();
    add_attributes(holder, field, &mut attributes).map(|()| attributes)
}

fn add_attributes<M: Message>(holder: M, field: Field, attributes: &mut Attributes) -> Result<(), ReadError> {
    holder.each(field, &mut |pair| {
        attributes.add(&pair.text(KEY)?, scalar(pair, VALUE)?);
        Ok(())
    })
}

/// Reads a field that holds an `AnyValue`, as text.
fn scalar<M: Message>(holder: M, field: Field) -> Result<String, ReadError> {
    let mut text = String::new();
    holder.each(field, &mut |value| value.scalar().map(|scalar| text = scalar))?;
    Ok(text)
}

fn title(text: &str) -> String {
    scrub::truncate(text, limits::ATTRIBUTE_VALUE_BYTES)
}
