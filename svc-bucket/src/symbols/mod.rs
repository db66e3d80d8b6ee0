//! Symbol files and mappings, and the reports that need them.
//!
//! A project's files are blobs, listed by id (`upload`, `stock`, `mappings`) and converted on demand into a bounded
//! cache. A dump, or a trace whose files are not converted yet (`symbolicate`), leaves the consumer as a task (`reports`),
//! so no other report waits for it. Each variant remembers the ids that it lacks (`missing`, `unmapped`), and is
//! named and filed again, with all its counts, when they come (`late`).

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

/// Unwinding is short unless a file must be converted, and a worker also waits for the disk.
const WORKERS: usize = 4;
/// With this many reports waiting for the workers, all further ones wait on the bus.
const MAX_WAITING: usize = 4096;

pub(crate) fn backlog() -> inquest_platform::Backlog {
    reports::WAITING.backlog(MAX_WAITING)
}

/// Starts the workers. They file reports, so the ranking must be loaded.
pub(crate) fn run(service: &Service) {
    let (platform, store) = (&service.platform, &service.store);
    let shared = service.clone();
    platform.run_tasks(store, &reports::WAITING, WORKERS, move |task| reports::work(shared.clone(), task));
    let shared = service.clone();
    platform.run_tasks(store, &catalog::ARRIVALS, 1, move |task| late::work(shared.clone(), task));
    platform.spawn("the upkeep of missing symbols", missing::expire_regularly(service.clone()));
}
