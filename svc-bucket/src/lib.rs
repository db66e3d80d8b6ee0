//! The service that groups reports into buckets and tracks investigations. This crate is internal to Inquest.
//!
//! A bucket is a set of variants, each of which is one exact classification with its own counts. Buckets are changed by
//! reports (`intake`), by people (`api`), by rules (`rules`) and by the passing of time (`maintenance`). All of these
//! go through the `buckets` module, which writes each changed row once, in the same transaction as its events.
//!
//! Counts are in the store. Samples and machine profiles are large and expire, so they are in archives. The `ranking`
//! is in memory, and is loaded from the store at start-up.

mod api;
mod buckets;
mod builds;
mod classifier;
mod codeowners;
mod config;
mod correlations;
mod erasure;
mod events;
mod intake;
mod investigations;
mod maintenance;
mod notifications;
mod owners;
mod peers;
mod program_summaries;
mod project_settings;
mod service;

mod present;
mod ranking;
mod records;
mod regrouping;
mod replays;
mod report_expiry;
mod rules;
mod sample_blobs;
mod schedule;
mod search;

mod symbols;

use std::time::Duration;

pub use config::{Clock, Config, Retention};
use inquest_platform::{Result, Server, Store, blocking};
use inquest_proto::v1::bucket_service_server::BucketServiceServer;
use inquest_proto::v1::investigation_service_server::InvestigationServiceServer;
use inquest_proto::v1::rule_service_server::RuleServiceServer;
use inquest_proto::v1::statistics_service_server::StatisticsServiceServer;
use inquest_proto::v1::symbol_service_server::SymbolServiceServer;
pub use notifications::{MailServer, NotificationConfig};
use service::Service;

pub const NAME: &str = "bucket";
pub const FORMAT_VERSION: u32 = 2;
const SETTINGS_INTERVAL: Duration = Duration::from_secs(2);
const DEADLINE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Adds the service to a server, and starts its consumers and timers.
pub fn start(server: &mut Server, config: Config) -> Result<()> {
    let platform = server.platform().clone();
    let Some(store) = server.host_with_engine(config.engine, NAME, FORMAT_VERSION)? else { return Ok(()) };
    let service = Service::open(NAME, platform, store, config)?;
    service.platform.spawn("bucket maintenance", run(service.clone()));
    service.platform.spawn("the check of investigation deadlines", watch_deadlines(service.store.clone()));

    service.platform.spawn("the refresh of project settings", watch_settings(service.clone()));
    service.platform.spawn("the expiry of per-report rows", report_expiry::sweep_regularly(service.clone()));
    service.platform.add_eraser(NAME, service.clone());
    api::declare_routing(server);
    notifications::start(server, &service);
    server.add_service(BucketServiceServer::new(service.clone()));
    server.add_service(StatisticsServiceServer::new(service.clone()));
    server.add_service(RuleServiceServer::new(service.clone()));
    server.add_service(SymbolServiceServer::new(service.clone()));
    server.add_service(InvestigationServiceServer::new(service));
    Ok(())
}

/// Loads the ranking, and then starts everything that needs it. The server is ready earlier, and reports wait on the
/// bus meanwhile.
async fn run(service: Service) -> Result<()> {
    let (write_lock, reader) = (service.store.begin().await, service.clone());
    blocking(move || reader.ranking.load(&reader.store, &reader.config.retention)).await?;
    drop(write_lock);
    regrouping::upgrade(&service).await?;
    service.settings.refresh(&service.platform).await;

    let (platform, store) = (&service.platform, &service.store);
    let shared = service.clone();
    platform.consume_events(store, move |txn, data| events::handle(&shared, txn, data));
    let shared = service.clone();
    platform.run_tasks(store, &rules::APPLICATIONS, 1, move |task| rules::apply(shared.clone(), task));
    let shared = service.clone();
    platform.run_tasks(store, &sample_blobs::EXTENSIONS, 2, move |task| {
        sample_blobs::extend(shared.clone(), task)
    });
    let shared = service.clone();
    platform
        .run_tasks(store, &sample_blobs::EVICTIONS, 1, move |task| sample_blobs::evict(shared.clone(), task));
    let shared = service.clone();
    platform.run_tasks(store, &regrouping::PREPARATIONS, 1, move |task| {
        regrouping::adopt_packages(shared.clone(), task)
    });
    let shared = service.clone();
    platform.run_tasks(store, &owners::UPDATES, 1, move |task| owners::update(shared.clone(), task));
    let shared = service.clone();
    platform.run_tasks(store, &replays::REPLAYS, replays::WORKERS, move |task| {
        replays::run(shared.clone(), task)
    });
    platform.consume_peer_messages(store, events::handle_project_change);
    symbols::run(&service);
    // This must start after the task queues, because the consumer lets blobs expire once all the queues that it knows
    // are empty.
    let shared = service.clone();
    let backlog = Some(symbols::backlog());
    platform
        .consume_work_in_groups(store, backlog, move |txn, group| intake::take_group(&shared, txn, group));
    maintenance::run(service).await
}

async fn watch_deadlines(store: Store) -> Result<()> {
    loop {
        investigations::finish_overdue(&store).await?;
        tokio::time::sleep(DEADLINE_CHECK_INTERVAL).await;
    }
}

async fn watch_settings(service: Service) -> Result<()> {
    loop {
        tokio::time::sleep(SETTINGS_INTERVAL).await;
        service.settings.refresh(&service.platform).await;
    }
}
