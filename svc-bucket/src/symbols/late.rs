//! Reclassifies variants when the symbols or mappings that they were missing are uploaded.

use std::sync::Arc;

use inquest_bucket_engine::VariantId;
use inquest_mappings::url;
use inquest_native::{Analysis, SymbolId};
use inquest_platform::{Error, Result, Task, Txn, blocking};
use inquest_proto::{
    names::{ProgramName, ProjectName},
    v1::{self, SymbolFile},
};
use inquest_stacktrace::{Trace, file_name};
use tonic::Status;

use super::{
    catalog::{COLLECTION, FilesRead, with_symbols},
    missing::{self, Awaited},
    reports,
    symbolicate::{self, Symbolicated},
    unmapped::{UnmappedTrace, awaited_ids},
};
use crate::{
    Service,
    buckets::{Followups, UnitOfWork, commit, reclassify::Reclassifier},
    classifier::Classifier,
    records::{ReportIdentity, Stored, Variant},
};

pub(super) async fn work(service: Service, task: Task<SymbolFile>) -> Result<(), Status> {
    let (project, _) = ProjectName::parse_child(&task.input.name, COLLECTION)?;
    let id: SymbolId = task.input.debug_id.parse().map_err(Error::Invalid)?;
    let task = Arc::new(task);
    // New rules may change a variant's id meanwhile, so the list is read again until it has no new entries.
    let mut done = std::collections::HashSet::new();
    loop {
        let (store, owner) = (service.store.clone(), project.clone());
        let mut waiters = blocking(move || missing::waiters(&store, &owner, id)).await?;
        waiters.retain(|waiter| done.insert((waiter.program.clone(), waiter.variant())));
        if waiters.is_empty() {
            return Ok(service.write(move |_, txn| task.finish(txn).map(drop)).await?);
        }
        for waiter in waiters {
            if task.stop.is_cancelled() {
                return Ok(());
            }
            let program = project.program(&waiter.program)?;
            while !reclassify(&service, &program, waiter.variant(), id).await? {}
        }
    }
}

/// Symbolicates a variant again and reclassifies it. Returns false if other symbols arrived meanwhile, so that this
/// must be repeated.
async fn reclassify(
    service: &Service,
    program: &ProgramName,
    variant: VariantId,
    id: SymbolId,
) -> Result<bool> {
    let awaited: Option<Awaited> = service.store.get(&Awaited::key(program, variant))?;
    let Some((awaited, stored)) = awaited.zip(Variant::load(&service.store, program, variant)?) else {
        return Ok(true);
    };
    let id_text = id.to_string();
    let waiting: Vec<_> =
        awaited.unmapped.iter().filter(|unmapped| unmapped.ids.contains(&id_text)).collect();
    if !waiting.is_empty() {
        return reclassify_with_mappings(service, program, variant, waiting).await;
    }
    if !awaited.ids.contains(&id_text) {
        return Ok(true);
    }
    let old = Trace::from(&stored.record.title.load_trace(&service.store, program)?);
    let (Analysis { trace, missing, .. }, files_read) =
        better_trace(service, program.project(), &awaited, old.clone()).await?;
    let module = trace.modules.iter().find(|module| SymbolId::of(module) == Some(id));
    let reason =
        format!("Symbols for {} were uploaded", module.map_or("a module", |module| file_name(&module.path)));

    let program = program.clone();
    let store = move |service: &Service, txn: &mut Txn| {
        if !files_read.is_current(txn, program.project())? {
            return Ok(false);
        }
        if txn.get::<Awaited>(&Awaited::key(&program, variant))?.is_some() {
            // The commit moves this record to the variant's new id.
            awaited.narrowed(&missing).store(txn, &program, variant)?;
            if trace != old {
                replace_trace(service, txn, &program, variant, v1::Trace::from(&trace), None, &reason)?;
            }
        }
        Ok(true)
    };
    service.write(store).await
}

/// Like [`reclassify`], using the trace of the latest build that the available mappings improve.
async fn reclassify_with_mappings(
    service: &Service,
    program: &ProgramName,
    variant: VariantId,
    waiting: Vec<&UnmappedTrace>,
) -> Result<bool> {
    for unmapped in waiting.into_iter().rev().cloned() {
        let (old, release) = (Trace::from(&unmapped.trace()?), unmapped.release.clone());
        let (needs, given) = (inquest_mappings::needs(&old), old.clone());
        let (Symbolicated { analysis: Analysis { trace, missing, .. }, unmet }, files_read) =
            with_symbols(service, program.project(), move |source| {
                symbolicate::symbolicate(source, given, &release)
            })
            .await?;
        let Some(met) = needs.iter().find(|need| !unmet.contains(need)).filter(|_| trace != old) else {
            continue;
        };
        let reason = match met.script.as_str() {
            "" => "The ProGuard mapping was uploaded".to_owned(),
            script => format!("The source map of {} was uploaded", url::file_name(script)),
        };

        let program = program.clone();
        let store = move |service: &Service, txn: &mut Txn| {
            let awaited: Option<Awaited> = txn.get(&Awaited::key(&program, variant))?;
            let Some(mut awaited) = awaited.filter(|awaited| awaited.unmapped.contains(&unmapped)) else {
                return Ok(false);
            };
            if !files_read.is_current(txn, program.project())? {
                return Ok(false);
            }

            let (trace, UnmappedTrace { release, source, .. }) = (v1::Trace::from(&trace), unmapped);
            // The other builds' reports move with the variant, so their traces are no longer needed.
            let ids = awaited_ids(&unmet, &release);
            let rest = (!ids.is_empty())
                .then(|| UnmappedTrace::new(ids, release, &trace, source.clone(), service.now()));
            awaited.unmapped = Vec::from_iter(rest);
            awaited.narrowed(&missing).store(txn, &program, variant)?;
            replace_trace(service, txn, &program, variant, trace, Some(source), &reason).map(|()| true)
        };
        return service.write(store).await;
    }
    Ok(true)
}

/// Unwinds the variant's dump again. If the dump is gone, or now gives fewer lines because symbols were deleted, the
/// stored trace is symbolicated instead.
async fn better_trace(
    service: &Service,
    project: &ProjectName,
    awaited: &Awaited,
    old: Trace,
) -> Result<(Analysis, FilesRead)> {
    if awaited.dump.is_some()
        && let (Ok(mut analysis), files_read) =
            reports::unwind(service, project, awaited.dump.as_ref()).await?
        && analysis.trace.frames.iter().filter(|frame| frame.line.is_some()).count()
            >= old
                .frames
                .iter()
                .filter(|it| it.line.is_some() && it.unwound != inquest_stacktrace::Unwound::Scan)
                .count()
    {
        (analysis.trace.report_kind, analysis.trace.fingerprint) = (old.report_kind, old.fingerprint);
        analysis.trace.message = old.message;
        return Ok((analysis, files_read));
    }
    with_symbols(service, project, |symbols| inquest_native::symbolicate(old, symbols)).await
}

/// Gives a variant a better trace and reclassifies it. `source` is set if the trace comes from another report.
fn replace_trace(
    service: &Service,
    txn: &mut Txn,
    program: &ProgramName,
    variant: VariantId,
    trace: v1::Trace,
    source: Option<ReportIdentity>,
    reason: &str,
) -> Result<()> {
    let (mut work, mut followups) = (UnitOfWork::open(txn, program, service.now())?, Followups::default());
    if source.is_some() {
        work.variants.edit(txn, variant)?.record.source = source;
    }
    let classifier = &Classifier::load(&service.rules, txn, program)?;
    Reclassifier { work: &mut work, store: &*txn, followups: &mut followups, classifier, reason }
        .replace_trace(variant, trace)?;
    commit(service, txn, work, followups)
}
