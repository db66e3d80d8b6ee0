//! Symbol files and mappings, and the reports that need them.
//!
//! A project's files are blobs that are listed by id (`upload`, `catalog`, `mappings`) and converted on demand
//! (`caches`). A dump, or a trace whose files are not converted yet (`symbolicate`), is handed to a task (`reports`),
//! so that other reports do not wait for it. Each variant records the ids that it is missing (`missing`, `unmapped`).
//! When they arrive, the variant is symbolicated and reclassified with all its counts (`late`).

mod api;
mod caches;
mod catalog;
mod late;
mod mappings;
mod missing;
mod reports;
mod symbolicate;
mod unmapped;
mod upload;

pub(crate) use catalog::{add, remove};

pub(crate) use caches::SymbolCaches;
pub(crate) use missing::{WAITERS, follow, forget_dump, forget_traces, kept_dump};
pub(crate) use reports::{FinalTrace, count_final, count_or_queue, final_trace};

use crate::Service;

/// Unwinding is quick unless a file must be converted, and a worker also spends time waiting for the disk.
const WORKERS: usize = 4;
/// When this many reports are waiting for the workers, all further reports wait on the bus.
const MAX_WAITING: usize = 4096;

pub(crate) fn backlog() -> inquest_platform::Backlog {
    reports::QUEUE.backlog(MAX_WAITING)
}

/// Starts the workers. They count reports, so the ranking must already be loaded.
pub(crate) fn run(service: &Service) {
    let (platform, store) = (&service.platform, &service.store);
    let shared = service.clone();
    platform.run_tasks(store, &reports::QUEUE, WORKERS, move |task| reports::work(shared.clone(), task));
    let shared = service.clone();
    platform.run_tasks(store, &catalog::ARRIVALS, 1, move |task| late::work(shared.clone(), task));
    platform.spawn("the expiry of missing symbols", missing::expire_regularly(service.clone()));
}
