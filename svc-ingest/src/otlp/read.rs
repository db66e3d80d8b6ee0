//! Exceptions in OpenTelemetry's logs and spans. Records and spans without one are passed over.

use std::{
    borrow::Cow,
    collections::HashMap,
    time::{Duration, UNIX_EPOCH},
};

use bytes::Bytes;
use inquest_ingest_engine::{Content, Failure, ReadError, limits, scrub};
use inquest_stacktrace::{Format, Trace};
use opentelemetry_proto::tonic::{
    collector::{logs::v1::ExportLogsServiceRequest, trace::v1::ExportTraceServiceRequest},
    common::v1::{AnyValue, KeyValue, any_value::Value},
    resource::v1::Resource,
};
use prost::Message;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::wire;

const USER_KEYS: [&str; 5] = ["enduser.id", "user.id", "user.hash", "user.email", "device.id"];
/// Attributes that start so are read into fields, or are personal, or differ in every process.
const OTHER_USES: [&str; 8] = [
    "exception.",
    "enduser.",
    "user.",
    "device.id",
    "service.name",
    "service.version",
    "service.instance.id",
    "process.pid",
];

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

/// A log record or a span's event that tells of an exception.
struct Record<'a> {
    /// Its own attributes, then those of its span, then those of its resource.
    attributes: [&'a [KeyValue]; 3],
    /// The log's message or the span's name.
    title: (&'static str, Cow<'a, str>),
    nanoseconds: u64,
    trace_id: &'a [u8],
    span_id: &'a [u8],
}

impl Export {
    pub(crate) fn failures(&self) -> Result<Vec<Failure>, ReadError> {
        match self.signal {
            Signal::Logs => failures(in_logs(&self.decode()?)),
            Signal::Traces => failures(in_spans(&self.decode()?)),
        }
    }

    fn decode<M: Message + Default + DeserializeOwned>(&self) -> Result<M, ReadError> {
        if self.syntax == Syntax::Protobuf {
            return wire::export(&self.body);
        }
        let objects = memchr::memchr_iter(b'{', &self.body).count();
        limits::check_count("objects in the export", objects, limits::EXPORT_OBJECTS)?;
        let export = inquest_ingest_engine::json_object("the export", &self.body)?;
        M::deserialize(export).map_err(|error| ReadError::malformed("the export", error))
    }
}

fn in_logs(export: &ExportLogsServiceRequest) -> impl Iterator<Item = Record<'_>> {
    export.resource_logs.iter().flat_map(|logs| {
        let records = logs.scope_logs.iter().flat_map(|scope| &scope.log_records);
        records.filter(|record| has_exception(&record.attributes)).map(|record| Record {
            attributes: [&record.attributes, &[], of_resource(&logs.resource)],
            title: ("log.message", text(&record.body)),
            nanoseconds: Some(record.time_unix_nano)
                .filter(|it| *it > 0)
                .unwrap_or(record.observed_time_unix_nano),
            trace_id: &record.trace_id,
            span_id: &record.span_id,
        })
    })
}

fn in_spans(export: &ExportTraceServiceRequest) -> impl Iterator<Item = Record<'_>> {
    export.resource_spans.iter().flat_map(|spans| {
        spans.scope_spans.iter().flat_map(|scope| &scope.spans).flat_map(|span| {
            span.events.iter().filter(|event| has_exception(&event.attributes)).map(|event| Record {
                attributes: [&event.attributes, &span.attributes, of_resource(&spans.resource)],
                title: ("span.name", span.name.as_str().into()),
                nanoseconds: event.time_unix_nano,
                trace_id: &span.trace_id,
                span_id: &span.span_id,
            })
        })
    })
}

/// Equal records in one export are numbered, since a coarse clock can give two failures the same time.
fn failures<'a>(records: impl Iterator<Item = Record<'a>>) -> Result<Vec<Failure>, ReadError> {
    let records: Vec<_> = records.take(limits::BATCH_ITEMS + 1).collect();
    limits::check_count("exceptions in the export", records.len(), limits::BATCH_ITEMS)?;
    let mut seen = HashMap::<_, u32>::new();
    let number = |record: &Record| {
        let mut failure = record.failure();
        if let Some(id) = record.id_in_trace() {
            failure.id = id;
        } else if record.nanoseconds > 0 {
            // With no time, a resend cannot be told from the next failure.
            let digest = record.digest(&failure);
            let count = seen.entry(digest.clone()).and_modify(|count| *count += 1).or_default();
            failure.id = format!("{digest}-{count}");
        }
        failure
    };
    Ok(records.iter().map(number).collect())
}

impl Record<'_> {
    fn failure(&self) -> Failure {
        let known = Trace {
            format: Format::of_platform(&self.get("telemetry.sdk.language")),
            kind: self.own("exception.type"),
            message: self.own("exception.message"),
            ..Trace::default()
        };
        let mut failure = Failure {
            program: self.get("service.name"),
            version: self.get("service.version"),
            build_id: self.get("process.executable.build_id.gnu"),
            content: match self.own("exception.stacktrace") {
                text if text.is_empty() => Content::Trace(known.into()),
                text => Content::Text(text, known.into()),
            },
            time: (self.nanoseconds > 0).then(|| UNIX_EPOCH + Duration::from_nanos(self.nanoseconds)),
            user: USER_KEYS.iter().map(|key| self.get(key)).find(|user| !user.is_empty()).unwrap_or_default(),
            ..Failure::default()
        };
        failure.describe(self.title.0, &self.title.1);
        failure.describe("trace.id", &hex::encode(self.trace_id.get(..16).unwrap_or_default()));
        // The resource says most about what failures have in common, so it has the first claim on room.
        for attribute in self.attributes.iter().rev().flat_map(|list| list.iter().take(limits::PARTS)) {
            if !OTHER_USES.iter().any(|start| attribute.key.starts_with(start)) {
                failure.describe(&attribute.key, &text(&attribute.value));
            }
        }
        failure
    }

    /// An exception is recorded on every span that it leaves, and may be logged too. All of those get one id.
    fn id_in_trace(&self) -> Option<String> {
        let (kind, message) = (self.own("exception.type"), self.own("exception.message"));
        let digest = Sha256::new().chain_update(self.trace_id).chain_update(format!("{kind}\n{message}"));
        (self.trace_id.iter().any(|byte| *byte != 0) && !kind.is_empty())
            .then(|| hex::encode(&digest.finalize()[..16]))
    }

    fn digest(&self, failure: &Failure) -> String {
        let mut digest = Sha256::new().chain_update(self.nanoseconds.to_be_bytes());
        digest.update([self.trace_id, self.span_id].concat());
        self.attributes[0].iter().for_each(|attribute| digest.update(attribute.encode_to_vec()));
        let process = [self.get("service.instance.id"), self.get("process.pid"), failure.user.clone()];
        failure.attributes.values().chain(&process).for_each(|value| digest.update(value));
        hex::encode(&digest.finalize()[..16])
    }

    /// It is cut, because all of a resource's exceptions copy it.
    fn get(&self, key: &str) -> String {
        let value = self.attributes.iter().find_map(|list| find(list, key)).unwrap_or_default();
        scrub::cut(&value, limits::ATTRIBUTE_VALUE_BYTES)
    }

    fn own(&self, key: &str) -> String {
        find(self.attributes[0], key).unwrap_or_default().into()
    }
}

fn find<'a>(attributes: &'a [KeyValue], key: &str) -> Option<Cow<'a, str>> {
    let found = attributes.iter().take(limits::PARTS).find(|attribute| attribute.key == key);
    found.map(|attribute| text(&attribute.value))
}

fn has_exception(attributes: &[KeyValue]) -> bool {
    let keys = ["exception.type", "exception.message", "exception.stacktrace"];
    attributes.iter().any(|attribute| keys.contains(&attribute.key.as_str()))
}

fn of_resource(resource: &Option<Resource>) -> &[KeyValue] {
    resource.as_ref().map_or(&[], |resource| &resource.attributes)
}

/// A string, a number or a boolean as text. Anything else is empty.
fn text(value: &Option<AnyValue>) -> Cow<'_, str> {
    match value.as_ref().and_then(|value| value.value.as_ref()) {
        Some(Value::StringValue(text)) => text.into(),
        Some(Value::BoolValue(value)) => value.to_string().into(),
        Some(Value::IntValue(value)) => value.to_string().into(),
        Some(Value::DoubleValue(value)) => value.to_string().into(),
        _ => "".into(),
    }
}
