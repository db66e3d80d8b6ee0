//! Unwinds and symbolicates a report before it is counted.

use std::sync::Arc;

use inquest_bucket_engine::{Classification, VariantId};
use inquest_mappings::Need;
use inquest_native::{Analysis, Missing};
use inquest_platform::{Error, Result, Store, Task, TaskQueue, TracingContext, Txn};
use inquest_proto::{
    internal::v1::AcceptedReport,
    names::{ProgramName, ProjectName},
    v1::{self, Blob, Report},
};
use inquest_stacktrace::{Format, Module, Trace, file_name};
use tonic::Status;

use super::{
    catalog::{FilesRead, SymbolFiles, with_symbols},
    mappings, missing,
    symbolicate::{self, Symbolicated},
    unmapped::{UnmappedTrace, is_awaited},
};
use crate::{Service, buckets::Counter, records::ReportIdentity};

const UNREADABLE: &str = "unreadable dump";

pub(super) static QUEUE: TaskQueue<AcceptedReport> =
    TaskQueue::new("unwinding").on_giving_up(queue_as_unreadable);

/// A trace that none of the project's current files can improve.
pub(crate) struct FinalTrace {
    pub(crate) trace: Trace,
    /// The mappings that could improve the trace if they were uploaded.
    pub(crate) unmet: Vec<Need>,
}

/// Handles a report that has no [`final_trace`]. It is counted immediately if symbolicating it is quick, and is queued
/// otherwise.
pub(crate) fn count_or_queue(
    service: &Service,
    txn: &mut Txn,
    counter: &mut Counter<'_>,
    mut accepted: AcceptedReport,
    tracing_context: &TracingContext,
) -> Result<()> {
    let queue = |txn: &mut Txn, accepted: &AcceptedReport, program: &ProgramName| {
        tracing_context.in_scope(|| QUEUE.enqueue(txn, program, &accepted.report_id, accepted))
    };
    let (Some(report), Some(sent)) = (&accepted.report, &accepted.trace) else {
        return queue(txn, &accepted, &counter.work.name);
    };
    let (trace, release) = (with_own_build_id(sent.into(), report), mappings::release_of(report));
    let Some(Symbolicated { analysis, unmet }) =
        symbolicate::symbolicate_from_cache(service, txn, counter.work.name.project(), trace, &release)?
    else {
        return queue(txn, &accepted, &counter.work.name);
    };
    accepted.trace = Some((&analysis.trace).into());
    count(service, txn, counter, accepted, (&analysis.missing, &unmet), tracing_context)
}

/// Unwinds or symbolicates a queued report, and counts it. This starts again if the symbols change meanwhile.
pub(super) async fn work(service: Service, task: Task<AcceptedReport>) -> Result<(), Status> {
    let task = Arc::new(task);
    let report = task.input.report.clone().unwrap_or_default();
    let program = ProjectName::new(&task.input.project)?.program(&report.program)?;
    loop {
        let (Symbolicated { analysis, unmet }, files_read) = match (&task.input.trace, report.dump_blob()) {
            (Some(sent), _) => {
                let (trace, release) =
                    (with_own_build_id(sent.into(), &report), mappings::release_of(&report));
                with_symbols(&service, program.project(), move |source| {
                    symbolicate::symbolicate(source, trace, &release)
                })
                .await?
            }
            (None, dump) => {
                let (unwound, files_read) = unwind(&service, program.project(), dump).await?;
                (Symbolicated { analysis: unwound.unwrap_or_else(unreadable), unmet: Vec::new() }, files_read)
            }
        };
        let (task, program) = (task.clone(), program.clone());
        let finish = move |service: &Service, txn: &mut Txn| {
            let is_current = files_read.is_current(txn, program.project())?;
            if is_current && task.finish(txn)? {
                let mut counter = Counter::open(service, txn, &program)?;
                let Analysis { trace, attributes, missing, .. } = analysis;
                count(
                    service,
                    txn,
                    &mut counter,
                    completed(task.input.clone(), &trace, attributes),
                    (&missing, &unmet),
                    &TracingContext::default(),
                )?;
                counter.commit(txn)?;
            }
            Ok::<_, Error>(is_current)
        };
        if service.write(finish).await? {
            return Ok(());
        }
    }
}

/// Unwinds a dump. The inner error says why this dump gives no trace. The outer error is retryable.
pub(super) async fn unwind(
    service: &Service,
    project: &ProjectName,
    dump: Option<&Blob>,
) -> Result<(Result<Analysis, String>, FilesRead)> {
    let content = match service.platform.blobs().get(project, &dump.cloned().unwrap_or_default()).await {
        Ok(content) => content,
        Err(Error::BlobMissing(_) | Error::Corrupt(_)) => {
            return Ok((Err("it is no longer stored".into()), FilesRead::default()));
        }
        Err(error) => return Err(error),
    };
    with_symbols(service, project, move |symbols| {
        inquest_native::unwind(&content, symbols).map_err(|it| it.to_string())
    })
    .await
}

fn count(
    service: &Service,
    txn: &mut Txn,
    counter: &mut Counter<'_>,
    accepted: AcceptedReport,
    (missing, unmet): (&[Missing], &[Need]),
    tracing_context: &TracingContext,
) -> Result<()> {
    let dump = accepted.report.as_ref().and_then(Report::dump_blob).cloned();
    let classification = counter.classify(accepted.trace.as_ref().unwrap_or(&v1::Trace::default()));
    let variant = count_final(txn, counter, accepted, &classification, unmet, tracing_context)?;
    missing::record_symbols(service, txn, &mut counter.work, &mut counter.blobs, variant, missing, dump)
}

/// Counts a report whose trace cannot be improved for now.
pub(crate) fn count_final(
    txn: &mut Txn,
    counter: &mut Counter<'_>,
    accepted: AcceptedReport,
    classification: &Classification,
    unmet: &[Need],
    tracing_context: &TracingContext,
) -> Result<VariantId> {
    let waiting =
        accepted.report.as_ref().zip(accepted.trace.as_ref()).filter(|_| unmet.iter().any(is_awaited));
    let waiting = waiting.map(|(report, trace)| {
        let source = ReportIdentity::new(&accepted.report_id, report, accepted.receive_time);
        (mappings::release_of(report), trace.without_data(), source)
    });
    let variant = counter.count_report(txn, accepted, classification, tracing_context)?;
    if let Some((release, trace, source)) = waiting {
        let now = counter.work.now;
        let keep = |ids| UnmappedTrace::new(ids, release.clone(), &trace, source, now);
        missing::record_mappings(txn, &mut counter.work, variant, (unmet, &release), keep)?;
    }
    Ok(variant)
}

/// A report's trace, or `None` if the report must go through [`count_or_queue`]. This check must be fast, because
/// nearly every report passes through it.
pub(crate) fn final_trace(store: &Store, accepted: &AcceptedReport) -> Result<Option<FinalTrace>> {
    let Some((report, trace)) = accepted.report.as_ref().zip(accepted.trace.as_ref()) else {
        return Ok(None);
    };
    let has_ids = !trace.modules.is_empty() || !report.build_id.is_empty();
    let mut frames = trace.frames.iter().chain(trace.threads.iter().flat_map(|thread| &thread.frames));
    let is_bare = |frame: &v1::Frame| frame.file.is_empty() && frame.offset.or(frame.address).is_some();
    if has_ids && frames.any(is_bare) {
        return Ok(None);
    }
    let trace = Trace::from(trace);
    if !matches!(trace.format, Format::Node | Format::Java) {
        return Ok(Some(FinalTrace { trace, unmet: Vec::new() }));
    }
    let (project, release) = (ProjectName::new(&accepted.project)?, mappings::release_of(report));
    let unmet = mappings::needs(&trace, &release);
    for need in &unmet {
        if !mappings::files(need, &release, |id| SymbolFiles::load(store, &project, id))?.is_empty() {
            return Ok(None);
        }
    }
    Ok(Some(FinalTrace { trace, unmet }))
}

/// Assigns the report's build id to the module that has the program's name, because a text trace may have no build ids.
fn with_own_build_id(mut trace: Trace, report: &Report) -> Trace {
    let is_own =
        |missing: &Missing| missing.id.is_none() && file_name(&missing.module.path) == report.program;
    let own = (!report.build_id.is_empty()).then(|| inquest_native::missing(&trace).into_iter().find(is_own));
    if let Some(Missing { module, .. }) = own.flatten() {
        trace.modules.retain(|known| known.path != module.path);
        trace.modules.push(Module { build_id: report.build_id.to_lowercase(), ..module });
    }
    trace
}

/// Combines a report with the trace and the attributes from its dump. The sender's values take precedence.
fn completed(
    mut accepted: AcceptedReport,
    trace: &Trace,
    attributes: impl IntoIterator<Item = (String, String)>,
) -> AcceptedReport {
    let (mut trace, report) = (v1::Trace::from(trace), accepted.report.get_or_insert_default());
    if report.kind() != v1::ReportKind::Unspecified {
        trace.report_kind = report.kind;
    }
    if !report.fingerprint.is_empty() {
        trace.fingerprint.clone_from(&report.fingerprint);
    }
    if !report.message.is_empty() {
        trace.message.clone_from(&report.message);
    }
    for (key, value) in attributes {
        report.attributes.entry(key).or_insert(value);
    }
    AcceptedReport { trace: Some(trace), ..accepted }
}

/// Queues a report again as an unreadable dump, after its worker has repeatedly failed on it.
fn queue_as_unreadable(txn: &mut Txn, accepted: AcceptedReport, reason: &str) -> Result<()> {
    if accepted.trace.as_ref().is_some_and(|trace| trace.kind == UNREADABLE) {
        return Ok(());
    }
    let program = accepted.report.as_ref().map_or("", |report| &report.program);
    let program = ProjectName::new(&accepted.project)?.program(program)?;
    let unread = completed(accepted, &unreadable(reason.into()).trace, []);
    QUEUE.enqueue(txn, &program, &unread.report_id, &unread)
}

/// A placeholder trace, so that a failure is counted even if its dump cannot be read.
fn unreadable(problem: String) -> Analysis {
    let trace =
        Trace { format: Format::Other, kind: UNREADABLE.into(), message: problem, ..Trace::default() };
    Analysis { trace, ..Analysis::default() }
}
