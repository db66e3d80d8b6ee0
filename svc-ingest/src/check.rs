//! Checks a report, reads its trace and scrubs it. All of it is work for the processor alone.

use std::{borrow::Cow, collections::BTreeMap, time::SystemTime};

use inquest_ingest_engine::{ReadError, limits, scrub};
use inquest_native::{DumpError, DumpFormat};
use inquest_platform::ids;
use inquest_proto::{
    Timestamp,
    internal::v1::AcceptedReport,
    names::{MAX_ID_BYTES, ProgramName, checked_id},
    time,
    v1::{
        Attachment, Dump, Label, Report, ReportKind, Trace,
        attachment::{Data, Kind},
        dump,
        refusal::Reason,
        report::{Content, Origin},
    },
};
use inquest_stacktrace::{self as parsed, ParseError};

use crate::{refusal::Refusal, senders::Sender};

/// A report as it came.
#[derive(Default)]
pub(crate) struct Offer {
    pub(crate) report: Report,
    pub(crate) request_id: String,
    /// Stands in for the trace of a text that holds none.
    pub(crate) fallback: Option<parsed::Trace>,
    /// Its protocol need not name a program. It then goes under the project's id.
    pub(crate) is_foreign: bool,
}

/// A report that may be stored. Its large parts are still inside it.
pub(crate) struct Checked {
    pub(crate) program: ProgramName,
    pub(crate) accepted: AcceptedReport,
    /// What the bus knows a retry by. Without a request id there can be none, and this is empty.
    pub(crate) message_id: String,
}

pub(crate) fn report(sender: &Sender, offer: Offer) -> Result<Checked, Refusal> {
    let Offer { mut report, request_id, fallback, is_foreign } = offer;
    if let Some(Content::Dump(dump)) = &mut report.content {
        let summary = check_dump(dump).map_err(|refusal| refusal.in_field("report.dump"))?;
        fill(&mut report.program, &summary.program);
        fill(&mut report.build_id, &summary.build_id);
        report.event_time = report.event_time.or(summary.time.map(time::timestamp));
    }
    if is_foreign {
        fill(&mut report.program, sender.project.id());
    }
    let Report { program, version, build_id, .. } = &mut report;
    let program =
        build(sender, program, version, build_id, ["report.program", "report.version", "report.build_id"])?;
    if let Some(given) = &mut report.label {
        given.program.clone_from(&report.program);
        label(sender, given)?;
    }
    report.attributes = attributes(report.attributes).map_err(|it| it.in_field("report.attributes"))?;
    check_fingerprint(&mut report.fingerprint)
        .map_err(|it| Refusal::from(it).in_field("report.fingerprint"))?;
    check_attachments(&mut report.attachments).map_err(|it| it.in_field("report.attachments"))?;
    tidy_breadcrumbs(&mut report.breadcrumbs);
    report.message = scrubbed(&report.message, parsed::MAX_FIELD_BYTES);
    let trace = trace(&mut report, fallback)?;
    if let (None, Some(trace)) = (&report.label, &trace) {
        report.label = Some(Label::of(&report, trace));
    }

    let now = SystemTime::now();
    report.event_time = Some(past(report.event_time, now).unwrap_or(time::timestamp(now)));
    if report.origin() == Origin::Unspecified {
        report.set_origin(Origin::Field);
    }
    let user_hash = sender.user_hash(&report.user);
    report.user = if user_hash == 0 { String::new() } else { format!("{user_hash:016x}") };
    let accepted = AcceptedReport {
        project: sender.project.id().into(),
        report_id: report_id(&program, &request_id),
        report: Some(report),
        full_text: None,
        trace,
        receive_time: Some(time::timestamp(now)),
        user_hash,
    };
    let message_id = if request_id.is_empty() { String::new() } else { accepted.report_id.clone() };
    Ok(Checked { program, accepted, message_id })
}

/// A label and the report that follows it have the same id, so the bus takes only one of them.
pub(crate) fn report_id(program: &ProgramName, request_id: &str) -> String {
    ids::long_for_request(&program.to_string(), request_id)
}

/// Checks a label, and writes it in the one way in which it is compared.
pub(crate) fn label(sender: &Sender, label: &mut Label) -> Result<ProgramName, Refusal> {
    let Label { program, version, build_id, .. } = label;
    let program =
        build(sender, program, version, build_id, ["label.program", "label.version", "label.build_id"])?;
    label.module = parsed::file_name(label.module.trim()).into();
    if label.module.len() > Label::MAX_MODULE_BYTES {
        return Err(Refusal::malformed(
            "label.module",
            format!("may have {} bytes", Label::MAX_MODULE_BYTES),
        ));
    }
    if label.stack_digest.len() > limits::STACK_DIGEST_BYTES {
        let problem = format!("may have {} bytes", limits::STACK_DIGEST_BYTES);
        return Err(Refusal::malformed("label.stack_digest", problem));
    }
    if label.kind() == ReportKind::Unspecified {
        label.set_kind(ReportKind::Crash);
    }
    Ok(program)
}

pub(crate) fn attributes(attributes: BTreeMap<String, String>) -> Result<BTreeMap<String, String>, Refusal> {
    use limits::{ATTRIBUTE_KEY_BYTES as KEY_BYTES, ATTRIBUTE_VALUE_BYTES as VALUE_BYTES};
    limits::check_count("attributes", attributes.len(), limits::ATTRIBUTES)?;
    if let Some((key, _)) =
        attributes.iter().find(|(key, value)| key.len() > KEY_BYTES || value.len() > VALUE_BYTES)
    {
        let problem =
            format!("a key may have {KEY_BYTES} bytes and a value {VALUE_BYTES}; too long: {key:?}");
        return Err(Refusal::new(Reason::TooLarge, problem));
    }
    Ok(scrub::attributes(attributes))
}

/// A wrong clock in the field must neither lose the report nor date its bucket in the future.
pub(crate) fn past(time: Option<Timestamp>, now: SystemTime) -> Option<Timestamp> {
    Some(time::timestamp(time::system_time(time?)?.min(now)))
}

/// Checks the names of a program and its build. One that a script read from a file often ends in a line break.
fn build(
    sender: &Sender,
    program: &mut String,
    version: &mut String,
    build_id: &mut String,
    fields: [&'static str; 3],
) -> Result<ProgramName, Refusal> {
    *program = sender.program.as_deref().unwrap_or(program.trim()).to_owned();
    *version = version.trim().to_owned();
    *build_id = build_id.trim().to_ascii_lowercase();
    if !version.is_empty() {
        checked_id("a version", version).map_err(|error| Refusal::malformed(fields[1], error))?;
    }
    if !is_build_id(build_id) {
        return Err(Refusal::malformed(fields[2], "must be up to 128 hex digits"));
    }
    sender.project.program(program).map_err(|error| Refusal::malformed(fields[0], error))
}

pub(crate) fn is_build_id(text: &str) -> bool {
    text.len() <= MAX_ID_BYTES && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Takes the trace out of a report, and scrubs both. A text is read before it is scrubbed, so that
/// scrubbing cannot change its frames. A dump has no trace yet.
fn trace(report: &mut Report, fallback: Option<parsed::Trace>) -> Result<Option<Trace>, Refusal> {
    let kind = report.kind();
    let mut trace = match &mut report.content {
        Some(Content::Dump(_)) => return Ok(None),
        Some(Content::Text(bytes)) => {
            let in_text = |refusal: Refusal| refusal.in_field("report.text");
            limits::check_size("the text", bytes.len(), limits::TEXT_BYTES)
                .map_err(|it| in_text(it.into()))?;
            let text = parsed::decode(bytes);
            let trace = match (inquest_ingest_engine::trace_of(&text, kind.into()), fallback) {
                (Err(ParseError::NoTrace | ParseError::Empty), Some(fallback)) => fallback,
                (trace, _) => trace.map_err(|error| in_text(unreadable(error)))?,
            };
            let scrubbed = scrub::text(&text);
            if matches!((&text, &scrubbed), (Cow::Owned(_), _) | (_, Cow::Owned(_))) {
                *bytes = scrubbed.into_owned().into_bytes();
            }
            trace
        }
        Some(Content::Trace(given))
            if !(given.frames.is_empty() && given.kind.is_empty() && given.message.is_empty()) =>
        {
            let trace = parsed::Trace::from(&*given);
            report.content = None;
            trace
        }
        Some(Content::Trace(_)) | None => {
            return Err(unreadable(ParseError::Empty).in_field("report.text"));
        }
    };
    if kind != ReportKind::Unspecified {
        trace.report_kind = kind.into();
    }
    if !report.fingerprint.is_empty() {
        trace.fingerprint.clone_from(&report.fingerprint);
    }
    scrub::trace(&mut trace);
    report.set_kind(trace.report_kind.into());
    Ok(Some(Trace::from(&trace)))
}

fn unreadable(error: ParseError) -> Refusal {
    let is_empty = matches!(error, ParseError::Empty | ParseError::NoTrace);
    Refusal::new(if is_empty { Reason::NoTrace } else { Reason::TooLarge }, error)
}

fn check_dump(dump: &mut Dump) -> Result<inquest_native::Summary, Refusal> {
    let Some(dump::Data::Content(content)) = &mut dump.data else { return Err(not_inline()) };
    limits::check_size("the dump", content.len(), limits::DUMP_BYTES)?;
    let summary = inquest_native::inspect(content).map_err(|error| match error {
        DumpError::PastLimit { .. } => Refusal::new(Reason::TooLarge, error),
        _ => Refusal::new(Reason::Malformed, error),
    })?;
    scrub::dump(content);
    dump.set_format(match summary.format {
        DumpFormat::Minidump => dump::Format::Minidump,
        DumpFormat::Core => dump::Format::ElfCore,
    });
    Ok(summary)
}

/// Inputs stay as they are: one changed byte could keep them from crashing the program.
fn check_attachments(attachments: &mut [Attachment]) -> Result<(), Refusal> {
    limits::check_count("attachments", attachments.len(), limits::ATTACHMENTS)?;
    Attachment::check_all(attachments).map_err(|problem| Refusal::new(Reason::Malformed, problem))?;
    let bytes = |of_dumps: bool| {
        let chosen = attachments.iter().filter(|it| (it.kind() == Kind::FullDump) == of_dumps);
        chosen.map(Attachment::size_bytes).sum::<u64>() as usize
    };
    limits::check_size("the full dump", bytes(true), limits::DUMP_BYTES)?;
    limits::check_size("their sum", bytes(false), limits::ATTACHMENT_BYTES)?;
    for attachment in attachments {
        let is_input = attachment.is_input();
        let is_dump = attachment.kind() == Kind::FullDump;
        let Some(Data::Content(content)) = &mut attachment.data else { return Err(not_inline()) };
        if !is_input {
            let limit = if is_dump { limits::DUMP_BYTES } else { limits::UNPACKED_ATTACHMENT_BYTES };
            *content = scrub::file(std::mem::take(content), limit)?;
        }
        attachment.name = scrubbed(&attachment.name, Attachment::MAX_NAME_BYTES);
    }
    Ok(())
}

/// A token that may only ingest has no say over the project's blobs.
fn not_inline() -> Refusal {
    Refusal::new(Reason::Malformed, "must have its `content`, and not a `blob`")
}

fn check_fingerprint(parts: &mut [String]) -> Result<(), ReadError> {
    limits::check_count("parts", parts.len(), limits::FINGERPRINT_PARTS)?;
    parts.iter_mut().try_for_each(|part| {
        limits::check_size("a part", part.len(), limits::FINGERPRINT_PART_BYTES)?;
        *part = scrubbed(part, limits::FINGERPRINT_PART_BYTES);
        Ok(())
    })
}

fn tidy_breadcrumbs(breadcrumbs: &mut Vec<String>) {
    breadcrumbs.drain(..breadcrumbs.len().saturating_sub(limits::BREADCRUMBS));
    breadcrumbs.iter_mut().for_each(|line| *line = scrubbed(line, limits::BREADCRUMB_BYTES));
}

fn scrubbed(text: &str, max_bytes: usize) -> String {
    scrub::cut(&scrub::text(text), max_bytes)
}

fn fill(field: &mut String, default: &str) {
    if field.trim().is_empty() {
        default.clone_into(field);
    }
}
