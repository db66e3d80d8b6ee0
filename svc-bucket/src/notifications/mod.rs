//! Notifies people and other systems of new buckets, regressions, spikes and verdicts.
//!
//! Every replica has a copy of a project's notifications (`catalog`), and sends the events of its own programs. An
//! event that matches a filter (`events`) becomes a delivery in the transaction that handles the event (`queue`). A
//! task sends each notification's deliveries one at a time (`sender`), in one of the `formats`.
//!
//! A delivery only names its bucket, and the `message` is built again for each attempt. So its numbers are current, and
//! no text from a report is stored here, where an erasure would have to find it.

mod api;
mod catalog;
mod check;
mod config;
mod events;
mod formats;
mod message;
mod metrics;
mod notifier;
mod queue;
mod records;
mod sender;
mod status;
mod sweep;
mod wording;

pub(crate) use catalog::{add, remove};
pub use config::{MailServer, NotificationConfig};
pub(crate) use events::handle_event;

use inquest_platform::Server;
use inquest_proto::v1::notification::Format;
use inquest_proto::v1::notification_service_server::{NotificationServiceServer, SERVICE_NAME};
use notifier::Notifier;

use crate::Service;

/// How many notifications a replica sends to at once.
const WORKERS: usize = 8;

/// Adds `NotificationService` to a server, and starts sending.
pub(crate) fn start(server: &mut Server, service: &Service) {
    let notifier = Notifier::new(service.clone());
    let (platform, shared) = (&service.platform, notifier.clone());
    platform.run_tasks(&service.store, &queue::SEND_TASKS, WORKERS, move |task| {
        sender::send_due(shared.clone(), task)
    });
    platform.spawn("the delivery timer", queue::wake_when_due(service.clone()));
    platform.spawn("the expiry of deliveries", sweep::run(notifier.clone()));
    // Prometheus sees the first failure as an increase only if the counter was there before.
    for format in [Format::Webhook, Format::Slack, Format::Email, Format::Github, Format::Gitlab] {
        metrics::count(format, "failed", 0);
        metrics::count(format, "retried", 0);
    }
    server.route(SERVICE_NAME, status::routing());
    server.add_service(NotificationServiceServer::new(notifier));
}
