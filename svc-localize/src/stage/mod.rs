//! The service's part of an investigation: three durable tasks, each of which always ends by publishing its event.
//!
//! `tests.generated` queues the collection of spectra. That task publishes `spectra.collected` and queues the ranking
//! of lines. `verification.finished` queues a second ranking that includes the cause.

mod cause;
mod collect;
mod lines;
mod rank;
mod snapshot;
mod task;

use std::sync::Arc;

use inquest_platform::{TaskQueue, Txn};
use inquest_proto::events::ResourceKind;
use inquest_proto::v1::{Investigation, event::Data};
use rank::RANKINGS;
use task::identify;

use crate::service::Localize;

const COLLECTIONS: TaskQueue<Investigation> = TaskQueue::new("collections").on_giving_up(collect::give_up);
const CAUSES: TaskQueue<Investigation> = TaskQueue::new("causes").on_giving_up(cause::give_up);
/// Collection has many workers, because it mostly waits for the symex service.
const COLLECTING_WORKERS: usize = 16;
const RANKING_WORKERS: usize = 2;

pub(crate) fn start(service: &Arc<Localize>) {
    let Localize { platform, store, .. } = &**service;
    platform.consume_events_except(store, ResourceKind::Bucket, handle_event);
    let collector = service.clone();
    platform.run_tasks(store, &COLLECTIONS, COLLECTING_WORKERS, move |task| {
        collect::run(collector.clone(), task)
    });
    let ranker = service.clone();
    platform.run_tasks(store, &RANKINGS, RANKING_WORKERS, move |task| rank::run(ranker.clone(), task));
    let ranker = service.clone();
    platform.run_tasks(store, &CAUSES, RANKING_WORKERS, move |task| cause::run(ranker.clone(), task));
}

fn handle_event(txn: &mut Txn, event: Data) -> inquest_platform::Result<()> {
    let Some(investigation) = event.investigation() else { return Ok(()) };
    let (program, id) = identify(investigation)?;
    match event {
        Data::TestsGenerated(_) => COLLECTIONS.enqueue(txn, &program, &id, investigation)?,
        Data::VerificationFinished(_) if investigation.narrowing().is_some_and(|it| !it.lines.is_empty()) => {
            CAUSES.enqueue(txn, &program, &id, investigation)?
        }
        Data::VerificationFinished(_) => cause::skip(txn, investigation.clone())?,
        Data::InvestigationFinished(_) => {
            COLLECTIONS.cancel(txn, &program, &id);
            RANKINGS.cancel(txn, &program, &id);
        }
        _ => {}
    }
    Ok(())
}
