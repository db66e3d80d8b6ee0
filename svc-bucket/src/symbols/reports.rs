//! Gives a report its trace and its names on the way to its bucket.

use std::sync::Arc;

use inquest_native::{Analysis, Missing, Symbols};
use inquest_platform::{Cause, Error, Result, Task, TaskQueue, Txn};
use inquest_proto::{
    internal::v1::AcceptedReport,
    names::{ProgramName, ProjectName},
    v1::{self, Blob, Report},
};
use inquest_stacktrace::{Format, Module, Trace, file_name};
use tonic::Status;

use super::{
    lacking,
    stock::{Seen, Stock, with_symbols},
};
use crate::{Service, desk::Desk};

/// A trace with more frames is not named in the consumer, even if its symbols are at hand.
const MAX_FRAMES_AT_ONCE: usize = 256;
const UNREADABLE: &str = "unreadable dump";

pub(super) static WAITING: TaskQueue<AcceptedReport> = TaskQueue::new("unwinding").on_giving_up(count_unread);

/// Files a report that has no [`final_trace`]: at once if that is quick, and queues it otherwise.
pub(crate) fn take(
    service: &Service,
    txn: &mut Txn,
    desk: &mut Desk,
    mut accepted: AcceptedReport,
    cause: &Cause,
) -> Result<()> {
    let queue = |txn: &mut Txn, accepted: &AcceptedReport, program: &ProgramName| {
        cause.in_scope(|| WAITING.enqueue(txn, program, &accepted.report_id, accepted))
    };
    let (Some(report), Some(sent)) = (&accepted.report, &accepted.trace) else {
        return queue(txn, &accepted, &desk.name);
    };
    let trace = with_own_build_id(sent.into(), report);
    let frames = trace.frames.len() + trace.threads.iter().map(|thread| thread.frames.len()).sum::<usize>();
    let converted = converted(service, txn, desk.name.project(), &inquest_native::missing(&trace))?;
    let Some(symbols) = converted.filter(|symbols| symbols.is_empty() || frames <= MAX_FRAMES_AT_ONCE) else {
        return queue(txn, &accepted, &desk.name);
    };
    let Analysis { trace, missing, .. } = inquest_native::symbolicate(trace, &symbols.as_slice());
    accepted.trace = Some((&trace).into());
    file(service, txn, desk, accepted, &missing, cause)
}

pub(super) async fn work(service: Service, task: Task<AcceptedReport>) -> Result<(), Status> {
    let task = Arc::new(task);
    let report = task.input.report.clone().unwrap_or_default();
    let program = ProjectName::new(&task.input.project)?.program(&report.program)?;
    loop {
        let (analysis, seen) = match (&task.input.trace, report.dump_blob()) {
            (Some(sent), _) => {
                let trace = with_own_build_id(sent.into(), &report);
                with_symbols(&service, program.project(), |symbols| {
                    inquest_native::symbolicate(trace, symbols)
                })
                .await?
            }
            (None, dump) => {
                let (unwound, seen) = unwind(&service, program.project(), dump).await?;
                (unwound.unwrap_or_else(unreadable), seen)
            }
        };
        let (task, program) = (task.clone(), program.clone());
        let finish = move |service: &Service, txn: &mut Txn| {
            let is_current = seen.is_current(txn, program.project())?;
            if is_current && task.finish(txn)? {
                let mut desk = Desk::open(service, txn, &program)?;
                let Analysis { trace, attributes, missing, .. } = analysis;
                file(
                    service,
                    txn,
                    &mut desk,
                    completed(task.input.clone(), &trace, attributes),
                    &missing,
                    &Cause::default(),
                )?;
                desk.close(txn)?;
            }
            Ok::<_, Error>(is_current)
        };
        if service.write(finish).await? {
            return Ok(());
        }
    }
}

/// The inner error says why this dump gives no trace. After the outer one it may be tried again.
pub(super) async fn unwind(
    service: &Service,
    project: &ProjectName,
    dump: Option<&Blob>,
) -> Result<(Result<Analysis, String>, Seen)> {
    let content = match service.platform.blobs().get(project, &dump.cloned().unwrap_or_default()).await {
        Ok(content) => content,
        Err(Error::BlobMissing(_) | Error::Corrupt(_)) => {
            return Ok((Err("it is no longer stored".into()), Seen::default()));
        }
        Err(error) => return Err(error),
    };
    with_symbols(service, project, move |symbols| {
        inquest_native::unwind(&content, symbols).map_err(|it| it.to_string())
    })
    .await
}

fn file(
    service: &Service,
    txn: &mut Txn,
    desk: &mut Desk,
    accepted: AcceptedReport,
    missing: &[Missing],
    cause: &Cause,
) -> Result<()> {
    let dump = accepted.report.as_ref().and_then(Report::dump_blob).cloned();
    let classification = desk.classify(accepted.trace.as_ref().unwrap_or(&v1::Trace::default()));
    let variant = desk.take_report(txn, accepted, &classification, cause)?;
    lacking::note_report(service, txn, desk, variant, missing, dump)
}

/// A report's trace, if no symbols could add to it. A quick test, since nearly every report passes here.
pub(crate) fn final_trace(accepted: &AcceptedReport) -> Option<&v1::Trace> {
    let (report, trace) = accepted.report.as_ref().zip(accepted.trace.as_ref())?;
    let has_ids = !trace.modules.is_empty() || !report.build_id.is_empty();
    let mut frames = trace.frames.iter().chain(trace.threads.iter().flat_map(|thread| &thread.frames));
    let is_bare = |frame: &v1::Frame| frame.file.is_empty() && frame.offset.or(frame.address).is_some();
    (!has_ids || !frames.any(is_bare)).then_some(trace)
}

/// A text may give no build ids. The report's is that of the executable which has the program's name.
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

/// All files that the project has for these modules, unless one would have to be read and converted.
fn converted(
    service: &Service,
    txn: &Txn,
    project: &ProjectName,
    missing: &[Missing],
) -> Result<Option<Vec<Arc<Symbols>>>> {
    let mut all = Vec::new();
    for id in missing.iter().filter_map(|missing| missing.id) {
        all.extend(Stock::load(txn, project, id)?.blobs().map(|blob| service.symbols.get(&blob.name)));
    }
    Ok(all.into_iter().collect())
}

/// What the sender said goes before what the dump says.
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

/// Queues a report again, without the stack that its worker has failed on.
fn count_unread(txn: &mut Txn, accepted: AcceptedReport, reason: &str) -> Result<()> {
    if accepted.trace.as_ref().is_some_and(|trace| trace.kind == UNREADABLE) {
        return Ok(());
    }
    let program = accepted.report.as_ref().map_or("", |report| &report.program);
    let program = ProjectName::new(&accepted.project)?.program(program)?;
    let unread = completed(accepted, &unreadable(reason.into()).trace, []);
    WAITING.enqueue(txn, &program, &unread.report_id, &unread)
}

/// A failure is counted even if its dump tells nothing.
fn unreadable(problem: String) -> Analysis {
    let trace =
        Trace { format: Format::Other, kind: UNREADABLE.into(), message: problem, ..Trace::default() };
    Analysis { trace, ..Analysis::default() }
}
