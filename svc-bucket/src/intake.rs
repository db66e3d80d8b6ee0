//! Takes reports and crash key hits from the bus, and counts them.

use std::collections::{HashMap, hash_map::Entry};

use inquest_bucket_engine::Classification;
use inquest_mappings::Need;
use inquest_platform::{Error, Group, Result, Txn};
use inquest_proto::internal::v1::{Work, work::Item};
use inquest_proto::names::{ProgramName, ProjectName};

use crate::buckets::Counter;
use crate::classifier::Classifier;
use crate::{Service, symbols};

/// Counts as many of the waiting messages as fit into one transaction.
pub(crate) fn take_group(service: &Service, txn: &mut Txn, group: &mut Group<'_>) -> Result<()> {
    let (mut counters, mut classifiers) = (HashMap::new(), HashMap::new());
    let prepare = move |work: Work| Ok((classify_ahead(service, &mut classifiers, &work)?, work));
    group.take_prepared(prepare, |(classification, Work { item }), tracing_context| {
        let open = |program: &ProgramName| Counter::open(service, txn, program);
        match item {
            Some(Item::Report(accepted)) => {
                let program = accepted.report.as_ref().map_or("", |report| &report.program);
                let counter = of_program(&mut counters, &accepted.project, program, open)?;
                match classification {
                    Some((classification, unmet)) => {
                        _ = symbols::count_final(
                            txn,
                            counter,
                            accepted,
                            &classification,
                            &unmet,
                            &tracing_context,
                        )?;
                    }
                    None => symbols::count_or_queue(service, txn, counter, accepted, &tracing_context)?,
                }
            }
            Some(Item::Hits(batch)) => {
                let counter = of_program(&mut counters, &batch.project, &batch.program, open)?;
                for hits in batch.labels {
                    counter.count_crash_key(txn, hits, batch.receive_time, &tracing_context)?;
                }
            }
            None => return Err(Error::Invalid("this kind of work is unknown".into())),
        }
        Ok(counters.values().map(Counter::fullness).sum::<f64>() < 1.0)
    })?;
    counters.into_values().try_for_each(|counter| counter.commit(txn))
}

/// Classifies a report on a second thread, ahead of the counting. Rules and symbols cannot change meanwhile, because
/// the caller is the only writer.
///
/// Returns the classification, and the missing mappings that may change it later. Returns `None` for crash key hits,
/// and for a report that must be symbolicated first.
fn classify_ahead(
    service: &Service,
    classifiers: &mut HashMap<ProgramName, Classifier>,
    work: &Work,
) -> Result<Option<(Classification, Vec<Need>)>> {
    let Some(Item::Report(accepted)) = &work.item else { return Ok(None) };
    let Some(symbols::FinalTrace { trace, unmet }) = symbols::final_trace(&service.store, accepted)? else {
        return Ok(None);
    };
    let program = accepted.report.as_ref().map_or("", |report| &report.program);
    let load = |program: &ProgramName| Classifier::load(&service.rules, &service.store, program);
    let classifier = of_program(classifiers, &accepted.project, program, load)?;
    Ok(Some((classifier.classify_parsed(&trace), unmet)))
}

/// Returns a program's entry in `map`, creating it on first use.
fn of_program<'m, T>(
    map: &'m mut HashMap<ProgramName, T>,
    project: &str,
    program: &str,
    create: impl FnOnce(&ProgramName) -> Result<T>,
) -> Result<&'m mut T> {
    Ok(match map.entry(ProjectName::new(project)?.program(program)?) {
        Entry::Occupied(slot) => slot.into_mut(),
        Entry::Vacant(slot) => {
            let value = create(slot.key())?;
            slot.insert(value)
        }
    })
}
