//! Converts a failure from a third-party client (Sentry, Crashpad or OpenTelemetry) to a report.

use inquest_ingest_engine::{Content, Failure};
use inquest_proto::{
    names::{MAX_ID_BYTES, checked_id},
    time,
    v1::{Attachment, Dump, Report, ReportKind, attachment, dump, report},
};

use crate::check::{self, Submission};

impl From<Failure> for Submission {
    fn from(failure: Failure) -> Self {
        let (content, fallback) = match failure.content {
            Content::Trace(trace) => (None, Some(*trace)),
            Content::Text(text, fallback) => (Some(report::Content::Text(text.into())), Some(*fallback)),
            Content::Dump(bytes) => {
                let dump = Dump { data: Some(dump::Data::Content(bytes)), ..Dump::default() };
                (Some(report::Content::Dump(dump)), failure.fallback.map(|trace| *trace))
            }
        };
        let attachments = failure.files.into_iter().map(|file| Attachment {
            name: file.name[..file.name.floor_char_boundary(Attachment::MAX_NAME_BYTES)].into(),
            data: Some(attachment::Data::Content(file.content)),
            ..Attachment::default()
        });
        let report = Report {
            program: name(&failure.program),
            version: name(&failure.version),
            build_id: Some(failure.build_id).filter(|id| check::is_build_id(id)).unwrap_or_default(),
            content,
            event_time: failure.time.map(time::timestamp),
            attributes: failure.attributes,
            attachments: attachments.collect(),
            kind: failure.kind.map_or(ReportKind::Unspecified, Into::into).into(),
            user: failure.user,
            fingerprint: failure.fingerprint,
            breadcrumbs: failure.breadcrumbs,
            ..Report::default()
        };
        Self { report, request_id: failure.id, sent_time: failure.sent_time, fallback, is_third_party: true }
    }
}

/// Turns text into a valid program name or version, by replacing control characters and truncating it.
pub(crate) fn name(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    let text = text.trim();
    checked_id("", text[..text.floor_char_boundary(MAX_ID_BYTES)].trim_end()).unwrap_or_default()
}
