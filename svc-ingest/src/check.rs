//! Validates a report, parses its trace and scrubs it. Nothing here does I/O.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use inquest_ingest_engine::{ReadError, Skipped, encoding, limits, scrub};
use inquest_native::{DumpError, DumpFormat};
use inquest_platform::ids;
use inquest_proto::{
    Timestamp,
    internal::v1::AcceptedReport,
    names::{MAX_ID_BYTES, ProgramName, checked_id},
    time,
    v1::{
        Attachment, Dump, Label as CrashKey, Report, ReportKind, Trace,
        attachment::{Data, Kind},
        dump,
        refusal::Reason,
        report::{Content, Origin},
    },
};
use inquest_stacktrace::{self as parsed, ParseError};

use crate::{refusal::Refusal, senders::Sender, workers::Cost};

/// A smaller difference between the client's clock and the server's may be time in transit. Sentry uses the same
/// threshold.
const MIN_CLOCK_ERROR: Duration = Duration::from_mins(55);
/// The start of the year 2000. A device that reports an earlier time has not had its clock set.
const EARLIEST_SET_CLOCK: Duration = Duration::from_secs(946_684_800);
/// The highest compression ratio that deflate can reach.
const MAX_GZIP_RATIO: usize = 1032;

/// A report as it arrived, before any check.
#[derive(Default)]
pub(crate) struct Submission {
    pub(crate) report: Report,
    pub(crate) request_id: String,
    /// When the report was sent, by the same clock as its event time.
    pub(crate) sent_time: Option<SystemTime>,
    /// The trace to use if the report has no content, a text without a trace, or an unusable dump.
    pub(crate) fallback: Option<parsed::Trace>,
    /// Whether the report came through Sentry's, Crashpad's or OpenTelemetry's protocol. Such a report need not name a
    /// program, and the project's id is then used.
    pub(crate) is_third_party: bool,
}

/// A valid, scrubbed report. Its large parts have not yet been moved to blobs.
pub(crate) struct CheckedReport {
    pub(crate) program: ProgramName,
    pub(crate) accepted: AcceptedReport,
    /// The id by which the bus recognises a retry. It is empty if the client sent no request id.
    pub(crate) message_id: String,
    pub(crate) is_third_party: bool,
    /// The trace that replaces the dump if the dump cannot be stored.
    pub(crate) fallback: Option<Trace>,
    pub(crate) skipped: Vec<Skipped>,
    /// One more report for each further failure in the text.
    pub(crate) further: Vec<CheckedReport>,
}

impl Submission {
    /// Estimates the cost of checking a report whose request had about this many bytes.
    pub(crate) fn cost(&self, bytes: usize) -> Cost {
        let content = match &self.report.content {
            // The text is decoded, parsed and scrubbed.
            Some(Content::Text(text)) => Cost::times(6, text.len()),
            Some(Content::Dump(Dump { data: Some(dump::Data::Content(dump)), .. })) => {
                Cost::times(1, dump.len())
            }
            _ => Cost::default(),
        };
        // Attachments are scrubbed one after the other.
        let attachments = self.report.attachments.iter().map(|attachment| match &attachment.data {
            Some(Data::Content(content)) if inquest_text::is_gzip(content) => {
                Cost::times(3, (content.len() * MAX_GZIP_RATIO).min(decompressed_limit(attachment)))
            }
            _ => Cost::times(2, attachment.size_bytes() as usize),
        });
        let largest = attachments.max_by_key(|cost| cost.memory).unwrap_or_default();
        let rest = 8 * bytes.min(limits::EVENT_BYTES);
        Cost {
            bytes: bytes.max(content.bytes + largest.bytes),
            memory: content.memory + largest.memory + rest,
        }
    }
}

pub(crate) fn report(sender: &Sender, submission: Submission) -> Result<CheckedReport, Refusal> {
    let Submission { mut report, request_id, sent_time, mut fallback, is_third_party } = submission;
    let mut skipped = Vec::new();
    if let Some(Content::Dump(dump)) = &mut report.content {
        match check_dump(dump) {
            Ok(summary) => {
                fill_if_empty(&mut report.program, &summary.program);
                fill_if_empty(&mut report.build_id, &summary.build_id);
                report.event_time = report.event_time.or(summary.time.map(time::timestamp));
            }
            Err(_) if fallback.is_some() => {
                report.content = None;
                skipped.push(Skipped::DamagedPart);
            }
            Err(refusal) => return Err(refusal.in_field("report.dump")),
        }
    }
    if is_third_party {
        fill_if_empty(&mut report.program, sender.project.id());
    }
    let Report { program, version, build_id, .. } = &mut report;
    let program = check_build(
        sender,
        program,
        version,
        build_id,
        ["report.program", "report.version", "report.build_id"],
    )?;
    if let Some(given) = &mut report.label {
        given.program.clone_from(&report.program);
        crash_key(sender, given)?;
    }
    let secrets = secrets_of(&report, fallback.as_ref());
    // Such a report describes one failure, whatever else its text contains.
    report.first_failure_only |= is_third_party || !report.fingerprint.is_empty();
    report.attributes = attributes(report.attributes).map_err(|it| it.in_field("report.attributes"))?;
    check_fingerprint(&mut report.fingerprint)
        .map_err(|it| Refusal::from(it).in_field("report.fingerprint"))?;
    check_attachments(&mut report.attachments).map_err(|it| it.in_field("report.attachments"))?;
    scrub_breadcrumbs(&mut report.breadcrumbs);
    report.message = scrubbed(&report.message, parsed::MAX_FIELD_BYTES);
    let mut traces = traces(&mut report, &mut fallback)?.into_iter();
    let trace = traces.next().map(|trace| scrubbed_trace(&report, trace, secrets.clone()));
    let further =
        traces.zip(2..).map(|(trace, number)| further_submission(&report, &request_id, trace, number));
    let further = further.map(|submission| self::report(sender, submission)).collect::<Result<_, _>>()?;
    if let Some(trace) = &trace {
        apply_trace(&mut report, trace);
    }
    let fallback = fallback.map(|trace| scrubbed_trace(&report, trace, secrets));

    let now = SystemTime::now();
    if is_third_party {
        report.event_time = correct_clock_error(report.event_time, sent_time, now);
    }
    report.event_time = Some(clamp_to_now(report.event_time, now).unwrap_or(time::timestamp(now)));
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
    Ok(CheckedReport { program, accepted, message_id, is_third_party, fallback, skipped, further })
}

/// Creates a separate report for the failure with this number in the first report's text.
fn further_submission(first: &Report, request_id: &str, trace: parsed::Trace, number: usize) -> Submission {
    let report = Report {
        program: first.program.clone(),
        version: first.version.clone(),
        build_id: first.build_id.clone(),
        event_time: first.event_time,
        attributes: first.attributes.clone(),
        origin: first.origin,
        user: first.user.clone(),
        ..Report::default()
    };
    let request_id = if request_id.is_empty() { String::new() } else { format!("{request_id}#{number}") };
    Submission { report, request_id, fallback: Some(trace), ..Submission::default() }
}

/// Sets a report's kind from its trace, and derives a crash key if the report has none.
pub(crate) fn apply_trace(report: &mut Report, trace: &Trace) {
    report.set_kind(trace.report_kind());
    if report.label.is_none() {
        report.label = Some(CrashKey::of(report, trace));
    }
}

/// Derives a report's id. A crash key and the report that follows it get the same id, so the bus accepts only one.
pub(crate) fn report_id(program: &ProgramName, request_id: &str) -> String {
    ids::long_for_request(&program.to_string(), request_id)
}

/// Validates a crash key, and normalises it so that equal keys compare equal.
pub(crate) fn crash_key(sender: &Sender, crash_key: &mut CrashKey) -> Result<ProgramName, Refusal> {
    let CrashKey { program, version, build_id, .. } = crash_key;
    let program = check_build(
        sender,
        program,
        version,
        build_id,
        ["label.program", "label.version", "label.build_id"],
    )?;
    crash_key.module = parsed::file_name(crash_key.module.trim()).into();
    if crash_key.module.len() > CrashKey::MAX_MODULE_BYTES {
        return Err(Refusal::malformed(
            "label.module",
            format!("may have at most {} bytes", CrashKey::MAX_MODULE_BYTES),
        ));
    }
    if crash_key.stack_digest.len() > limits::STACK_DIGEST_BYTES {
        let problem = format!("may have at most {} bytes", limits::STACK_DIGEST_BYTES);
        return Err(Refusal::malformed("label.stack_digest", problem));
    }
    if crash_key.kind() == ReportKind::Unspecified {
        crash_key.set_kind(ReportKind::Crash);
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

/// Clamps a time to the present. A wrong clock must neither lose the report nor date its bucket in the future.
pub(crate) fn clamp_to_now(time: Option<Timestamp>, now: SystemTime) -> Option<Timestamp> {
    Some(time::timestamp(time::system_time(time?)?.min(now)))
}

/// Corrects a time by the error of the client's clock. Returns `None` if that clock was never set.
fn correct_clock_error(
    time: Option<Timestamp>,
    sent: Option<SystemTime>,
    now: SystemTime,
) -> Option<Timestamp> {
    let time = time::system_time(time?)?;
    let clock_error = |sent| now.duration_since(sent).unwrap_or_else(|ahead| ahead.duration());
    let time = match sent.filter(|sent| clock_error(*sent) >= MIN_CLOCK_ERROR) {
        Some(sent) => now.checked_sub(sent.duration_since(time).unwrap_or_default())?,
        None => time,
    };
    (time >= SystemTime::UNIX_EPOCH + EARLIEST_SET_CLOCK).then(|| time::timestamp(time))
}

/// Validates a program's name, version and build id. They are trimmed, because a value that a script read from a file
/// often ends in a line break.
fn check_build(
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

/// Extracts a report's traces, and scrubs its text. The text is parsed first, so that scrubbing cannot change its
/// frames. A dump has no trace until the bucket service unwinds it.
fn traces(report: &mut Report, fallback: &mut Option<parsed::Trace>) -> Result<Vec<parsed::Trace>, Refusal> {
    let kind = report.kind();
    match &mut report.content {
        Some(Content::Dump(_)) => Ok(Vec::new()),
        Some(Content::Text(bytes)) => {
            let in_text = |refusal: Refusal| refusal.in_field("report.text");
            limits::check_size("the text", bytes.len(), limits::TEXT_BYTES)
                .map_err(|it| in_text(it.into()))?;
            let text = inquest_text::decode(bytes);
            let mut traces = match (inquest_ingest_engine::traces_of(&text, kind.into()), fallback.take()) {
                (Err(ParseError::NoTrace | ParseError::Empty), Some(fallback)) => vec![fallback],
                (Ok(mut traces), Some(known)) => vec![with_known_details(traces.swap_remove(0), known)],
                (traces, _) => traces.map_err(|error| in_text(unreadable(error)))?,
            };
            if report.first_failure_only {
                traces.truncate(1);
            }
            limits::check_count("failures", traces.len(), limits::TEXT_FAILURES)
                .map_err(|it| in_text(it.into()))?;
            let scrubbed = scrub::text(&text);
            if matches!((&text, &scrubbed), (Cow::Owned(_), _) | (_, Cow::Owned(_))) {
                *bytes = scrubbed.into_owned().into_bytes();
            }
            Ok(traces)
        }
        Some(Content::Trace(_)) | None => {
            let trace = match report.content.take() {
                Some(Content::Trace(given)) => Some(parsed::Trace::from(&given)),
                _ => fallback.take(),
            };
            let trace =
                trace.filter(|it| !(it.frames.is_empty() && it.kind.is_empty() && it.message.is_empty()));
            trace
                .map(|trace| vec![trace])
                .ok_or_else(|| unreadable(ParseError::Empty).in_field("report.text"))
        }
    }
}

/// Completes a bare stack, such as Go's SDK sends, with the type and the message that came separately.
fn with_known_details(mut read: parsed::Trace, known: parsed::Trace) -> parsed::Trace {
    if read.kind.is_empty() && !known.kind.is_empty() {
        (read.kind, read.report_kind) = (known.kind, known.report_kind);
    }
    if read.message.is_empty() && read.related.is_empty() {
        read.message = known.message;
    }
    read
}

/// Collects the secrets in a report's message, attributes and breadcrumbs, if it has a context that may repeat them.
fn secrets_of(report: &Report, fallback: Option<&parsed::Trace>) -> scrub::Secrets {
    let mut secrets = scrub::Secrets::default();
    let has_context = matches!(&report.content, Some(Content::Trace(trace)) if trace.context.is_some())
        || fallback.is_some_and(|trace| *trace.context != parsed::Context::default());
    if has_context {
        report.attributes.iter().for_each(|(name, value)| secrets.note_named(name, value));
        let breadcrumbs = report.breadcrumbs.iter().rev().take(limits::BREADCRUMBS);
        let texts = [&report.message].into_iter().chain(report.attributes.values()).chain(breadcrumbs);
        texts.for_each(|text| secrets.note_text(text));
    }
    secrets
}

/// Scrubs a trace before the conversion truncates its long texts, since half of a secret would not be recognised.
fn scrubbed_trace(report: &Report, mut trace: parsed::Trace, secrets: scrub::Secrets) -> Trace {
    if report.kind() != ReportKind::Unspecified {
        trace.report_kind = report.kind().into();
    }
    if !report.fingerprint.is_empty() {
        trace.fingerprint.clone_from(&report.fingerprint);
    }
    trace.fingerprint = report.expand_fingerprint(&trace.fingerprint);
    scrub::trace_with(&mut trace, secrets);
    Trace::from(&trace)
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

/// Validates and scrubs attachments. Inputs are not scrubbed, because one changed byte could stop them from crashing
/// the program.
fn check_attachments(attachments: &mut [Attachment]) -> Result<(), Refusal> {
    limits::check_count("attachments", attachments.len(), limits::ATTACHMENTS)?;
    Attachment::check_all(attachments).map_err(|problem| Refusal::new(Reason::Malformed, problem))?;
    let bytes = |of_dumps: bool| {
        let chosen = attachments.iter().filter(|it| (it.kind() == Kind::FullDump) == of_dumps);
        chosen.map(Attachment::size_bytes).sum::<u64>() as usize
    };
    limits::check_size("the full dump", bytes(true), limits::DUMP_BYTES)?;
    limits::check_size("their total size", bytes(false), limits::ATTACHMENT_BYTES)?;
    for attachment in attachments {
        let is_input = attachment.is_input();
        let (is_dump, limit) = (attachment.kind() == Kind::FullDump, decompressed_limit(attachment));
        let Some(Data::Content(content)) = &mut attachment.data else { return Err(not_inline()) };
        if !is_input {
            let file = std::mem::take(content);
            let compressed = (inquest_text::is_gzip(&file) && !is_dump).then(|| file.clone());
            *content = match (scrub::file(file, limit), compressed) {
                (Err(ReadError::TooLarge { .. }), Some(compressed)) => {
                    scrub::file(encoding::truncate_gzip(&compressed, limit), limit)?
                }
                (scrubbed, _) => scrubbed?,
            };
        }
        attachment.name = scrubbed(&attachment.name, Attachment::MAX_NAME_BYTES);
    }
    Ok(())
}

fn decompressed_limit(attachment: &Attachment) -> usize {
    if attachment.kind() == Kind::FullDump {
        limits::DUMP_BYTES
    } else {
        limits::DECOMPRESSED_ATTACHMENT_BYTES
    }
}

/// The refusal of a reference to a blob. A token that may only ingest must not reach the project's blobs.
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

fn scrub_breadcrumbs(breadcrumbs: &mut Vec<String>) {
    breadcrumbs.drain(..breadcrumbs.len().saturating_sub(limits::BREADCRUMBS));
    breadcrumbs.iter_mut().for_each(|line| *line = scrubbed(line, limits::BREADCRUMB_BYTES));
}

fn scrubbed(text: &str, max_bytes: usize) -> String {
    scrub::truncate(&scrub::text(text), max_bytes)
}

fn fill_if_empty(field: &mut String, default: &str) {
    if field.trim().is_empty() {
        default.clone_into(field);
    }
}
