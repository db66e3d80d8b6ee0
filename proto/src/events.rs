//! Events as they travel on NATS: CloudEvents 1.0 in structured JSON.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Timestamp,
    names::{NameError, ProgramName, ProjectName},
    stages::stage_table,
    v1::{Bucket, BucketChanged, Event, Investigation, event::Data},
};

/// Every event's subject starts with this and a dot.
pub const SUBJECT_PREFIX: &str = "inquest.events";
/// The content type of an event on NATS.
pub const CONTENT_TYPE: &str = "application/cloudevents+json";

const TYPE_PREFIX: &str = "inquest.";
const ESCAPED_IN_SUBJECTS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// The subject of a program's events of one kind, such as `bucket.created`.
pub fn subject(program: &ProgramName, noun_and_verb: &str) -> String {
    let token = utf8_percent_encode(program.id(), ESCAPED_IN_SUBJECTS);
    format!("{SUBJECT_PREFIX}.{}.{noun_and_verb}.{token}", program.project().id())
}

/// The program that an event's subject names.
pub fn program_of(subject: &str) -> Option<ProgramName> {
    let mut tokens = subject.strip_prefix(SUBJECT_PREFIX)?.strip_prefix('.')?.split('.');
    let project = ProjectName::new(tokens.next()?).ok()?;
    project.program(&percent_decode_str(tokens.nth(2)?).decode_utf8().ok()?).ok()
}

/// The kind of resource that an event is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResourceKind {
    /// A bucket of reports.
    Bucket,
    /// A registered build.
    Build,
    /// An alert from a monitoring system.
    Alert,
    /// An investigation, or one of its stages.
    Investigation,
    /// A program as a whole.
    Program,
}

impl ResourceKind {
    /// Reads the kind from an event's subject, so that its payload need not be decoded. Returns `None` for an event
    /// type from a later release.
    pub fn of_subject(subject: &str) -> Option<Self> {
        let (_project, rest) = subject.strip_prefix(SUBJECT_PREFIX)?.strip_prefix('.')?.split_once('.')?;
        let (noun_and_verb, _program) = rest.rsplit_once('.')?;
        Self::of_event(noun_and_verb)
    }
}

#[derive(Serialize, Deserialize)]
struct CloudEvent {
    specversion: String,
    id: String,
    r#type: String,
    source: String,
    subject: String,
    time: Option<Timestamp>,
    datacontenttype: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    traceparent: String,
    data: Value,
}

impl Event {
    /// An event that happens now, about the resource that `data` holds.
    pub fn new(id: String, data: Data) -> Result<Self, NameError> {
        Ok(Self {
            id,
            r#type: format!("{TYPE_PREFIX}{}", data.noun_and_verb()),
            source: ProgramName::of(data.resource())?.to_string(),
            subject: data.resource().to_owned(),
            time: Some(crate::time::now()),
            data: Some(data),
            ..Self::default()
        })
    }

    /// Encodes the event as the payload of a NATS message.
    pub fn to_cloud_event(&self) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&CloudEvent {
            specversion: "1.0".into(),
            id: self.id.clone(),
            r#type: self.r#type.clone(),
            source: self.source.clone(),
            subject: self.subject.clone(),
            time: self.time,
            datacontenttype: "application/json".into(),
            traceparent: self.traceparent.clone(),
            data: self.data.as_ref().map_or(Ok(Value::Null), Data::to_json)?,
        })
    }

    /// Decodes the payload of a NATS message. An event whose type is from a later release has no `data`.
    pub fn from_cloud_event(payload: &[u8]) -> serde_json::Result<Self> {
        let event: CloudEvent = serde_json::from_slice(payload)?;
        Ok(Self {
            data: Data::from_json(event.r#type.strip_prefix(TYPE_PREFIX).unwrap_or_default(), event.data)?,
            id: event.id,
            r#type: event.r#type,
            source: event.source,
            subject: event.subject,
            time: event.time,
            traceparent: event.traceparent,
            cursor: String::new(),
        })
    }
}

macro_rules! event_kinds {
    ($($variant:ident = $noun_and_verb:literal about $resource:ident: $kind:ident,)*) => {
        /// The `type` of every event that this release sends.
        pub const TYPES: &[&str] = &[$(concat!("inquest.", $noun_and_verb)),*];

        impl ResourceKind {
            fn of_event(noun_and_verb: &str) -> Option<Self> {
                match noun_and_verb {
                    $($noun_and_verb => Some(Self::$kind),)*
                    _ => None,
                }
            }
        }

        impl Data {
            /// The event's kind, such as `bucket.created`.
            pub fn noun_and_verb(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => $noun_and_verb,)*
                }
            }

            /// The name of the resource that the event is about.
            pub fn resource(&self) -> &str {
                match self {
                    $(Self::$variant(data) => data.$resource.as_ref().map_or("", |it| &it.name),)*
                }
            }

            fn to_json(&self) -> serde_json::Result<Value> {
                match self {
                    $(Self::$variant(data) => serde_json::to_value(data),)*
                }
            }

            fn from_json(noun_and_verb: &str, json: Value) -> serde_json::Result<Option<Self>> {
                Ok(match noun_and_verb {
                    $($noun_and_verb => Some(Self::$variant(serde_json::from_value(json)?)),)*
                    _ => None,
                })
            }
        }
    };
}

macro_rules! define_events {
    ($($stage:ident { part: $part:ident, event: $variant:ident = $event:literal, $($words:tt)* })*) => {
        event_kinds! {
            BucketCreated = "bucket.created" about bucket: Bucket,
            BucketMerged = "bucket.merged" about bucket: Bucket,
            BucketSplit = "bucket.split" about bucket: Bucket,
            BucketResolved = "bucket.resolved" about bucket: Bucket,
            BucketIgnored = "bucket.ignored" about bucket: Bucket,
            BucketReopened = "bucket.reopened" about bucket: Bucket,
            BucketLinked = "bucket.linked" about bucket: Bucket,
            BucketUpdated = "bucket.updated" about bucket: Bucket,
            BucketSpiking = "bucket.spiking" about bucket: Bucket,
            BucketRegressed = "bucket.regressed" about bucket: Bucket,
            BucketCorrelated = "bucket.correlated" about bucket: Bucket,
            BucketReplayed = "bucket.replayed" about bucket: Bucket,
            BucketExpired = "bucket.expired" about bucket: Bucket,
            BucketSuppressed = "bucket.suppressed" about bucket: Bucket,
            BuildRegistered = "build.registered" about build: Build,
            BuildDeployed = "build.deployed" about build: Build,
            AlertRanked = "alert.ranked" about alert: Alert,
            DataErased = "data.erased" about removal: Program,
            InvestigationOpened = "investigation.opened" about investigation: Investigation,
            $($variant = $event about investigation: Investigation,)*
            VerificationProgressed = "verification.progressed" about investigation: Investigation,
            InvestigationFinished = "investigation.finished" about investigation: Investigation,
        }

        impl Data {
            /// The investigation so far, for the events of its stages.
            pub fn investigation(&self) -> Option<&Investigation> {
                match self {
                    Self::InvestigationOpened(data) => data.investigation.as_ref(),
                    $(Self::$variant(data) => data.investigation.as_ref(),)*
                    Self::InvestigationFinished(data) => data.investigation.as_ref(),
                    _ => None,
                }
            }
        }
    };
}
stage_table!(define_events);

impl Data {
    /// The event's data, if the event describes a change to a bucket.
    pub fn bucket_changed(&self) -> Option<&BucketChanged> {
        match self {
            Self::BucketMerged(data)
            | Self::BucketSplit(data)
            | Self::BucketResolved(data)
            | Self::BucketIgnored(data)
            | Self::BucketReopened(data)
            | Self::BucketLinked(data)
            | Self::BucketUpdated(data)
            | Self::BucketReplayed(data)
            | Self::BucketSpiking(data)
            | Self::BucketRegressed(data)
            | Self::BucketCorrelated(data)
            | Self::BucketExpired(data) => Some(data),
            _ => None,
        }
    }

    /// The bucket that the event is about.
    pub fn bucket(&self) -> Option<&Bucket> {
        match self {
            Self::BucketCreated(data) => data.bucket.as_ref(),
            Self::BucketSuppressed(data) => data.bucket.as_ref(),
            _ => match self.bucket_changed() {
                Some(data) => data.bucket.as_ref(),
                None => self.investigation()?.bucket.as_ref(),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{names::ProjectName, v1::BucketCreated};

    fn bucket_created() -> Event {
        let name = "projects/shop/programs/ledger/buckets/3f2a".into();
        let bucket = Some(Bucket { name, count: 2, ..Bucket::default() });
        Event::new("e1".into(), Data::BucketCreated(BucketCreated { bucket })).unwrap()
    }

    #[test]
    fn an_event_is_a_cloud_event() {
        let event = bucket_created();
        let payload = event.to_cloud_event().unwrap();
        let json: Value = serde_json::from_slice(&payload).unwrap();
        assert_eq!(json["specversion"], "1.0");
        assert_eq!(json["type"], "inquest.bucket.created");
        assert_eq!(json["source"], "projects/shop/programs/ledger");
        assert_eq!(json["data"]["bucket"]["count"], "2");
        assert_eq!(Event::from_cloud_event(&payload).unwrap(), event);
    }

    #[test]
    fn types_and_fields_of_a_later_release_are_ignored() {
        let mut json: Value = serde_json::from_slice(&bucket_created().to_cloud_event().unwrap()).unwrap();
        json["data"]["bucket"]["mood"] = "calm".into();
        assert!(Event::from_cloud_event(json.to_string().as_bytes()).unwrap().data.is_some());
        json["type"] = "inquest.bucket.painted".into();
        assert!(Event::from_cloud_event(json.to_string().as_bytes()).unwrap().data.is_none());
    }

    #[test]
    fn a_subject_tells_the_kind_of_resource() {
        let program = ProjectName::new("bucket").unwrap().program("cart.api").unwrap();
        let kind = |event| ResourceKind::of_subject(&subject(&program, event));
        assert_eq!(kind("bucket.created"), Some(ResourceKind::Bucket));
        assert_eq!(kind("tests.generated"), Some(ResourceKind::Investigation));
        assert_eq!(kind("bucket.painted"), None);
    }

    #[test]
    fn a_program_is_one_token_of_a_subject() {
        let program = ProjectName::new("shop").unwrap().program("cart.api *>").unwrap();
        assert_eq!(
            subject(&program, "bucket.created"),
            "inquest.events.shop.bucket.created.cart%2Eapi%20%2A%3E"
        );
        assert_eq!(program_of(&subject(&program, "bucket.created")), Some(program));
    }
}
