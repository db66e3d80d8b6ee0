//! The service that buckets reports and follows investigations. This crate is internal to Inquest.
//!
//! Reports (`reports`) and events (`investigations`, `builds`) each change the store in one transaction,
//! together with the events that they cause. No state lives in memory, so a restart loses nothing.

mod api;
mod buckets;
mod builds;
mod investigations;
mod policy;
mod records;
mod reports;
mod verdict;

use std::time::Duration;

use inquest_platform::{Result, Server, Store};
use inquest_proto::internal::v1::{Work, work::Item};
use inquest_proto::v1::bucket_service_server::BucketServiceServer;
use inquest_proto::v1::event::Data;
use inquest_proto::v1::investigation_service_server::InvestigationServiceServer;

const FORMAT_VERSION: u32 = 1;
const DEADLINE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, Clone)]
pub struct Config {
    /// How many investigations the policy may open for a project within an hour. 0 turns it off.
    pub investigations_per_hour: u32,
    /// The time for generating tests, unless a request names another.
    pub budget: Duration,
    /// The time for all else: queues, builds and verification. With the budget it gives the deadline.
    pub allowance: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            investigations_per_hour: 20,
            budget: Duration::from_secs(60),
            allowance: Duration::from_secs(2 * 3600),
        }
    }
}

/// Adds the service to a server, and starts its consumers and timers.
pub fn start(server: &mut Server, config: Config) -> Result<()> {
    let platform = server.platform().clone();
    let store = platform.open_store("bucket", FORMAT_VERSION)?;

    let settings = config.clone();
    platform.consume_work(&store, move |txn, work: Work| match work.item {
        Some(Item::Report(report)) => reports::take(txn, &settings, report),
        _ => Err(inquest_platform::Error::Invalid("the work is not a report".into())),
    });
    let settings = config.clone();
    platform.consume_events(&store, move |txn, data| match data {
        Data::BuildRegistered(event) => builds::learn(txn, &settings, event.build.unwrap_or_default()),
        data => investigations::hear(txn, data),
    });
    platform.spawn("the watch on deadlines", watch_deadlines(store.clone()));
    platform
        .spawn("the queue of buckets to investigate", policy::drain_regularly(store.clone(), config.clone()));

    server.add_service(BucketServiceServer::new(api::Buckets { store: store.clone() }));
    server.add_service(InvestigationServiceServer::new(api::Investigations { store, config }));
    Ok(())
}

async fn watch_deadlines(store: Store) -> Result<()> {
    loop {
        investigations::finish_overdue(&store).await?;
        tokio::time::sleep(DEADLINE_CHECK_INTERVAL).await;
    }
}
