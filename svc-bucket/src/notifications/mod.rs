//! Tells people and other systems of new buckets, regressions, spikes and verdicts.
//!
//! Every replica has a copy of a project's notifications (`catalog`), and sends the news of its own programs. An event
//! that passes a filter (`notice`) becomes a delivery in the transaction that handles the event (`queue`). A task sends
//! each notification's deliveries one after the other (`sender`), in one of the `formats`.
//!
//! A delivery only names its bucket, and the `message` is written anew for each attempt. So its numbers are current, and
//! no report's text is kept here, where an erasure would have to find it.
//!
//! The metric `inquest_notifications_total` counts messages by format and outcome.

mod api;
mod catalog;
mod check;
mod events;
mod formats;
mod message;
mod queue;
mod records;
mod sender;
mod status;
mod sweep;
mod wording;

use std::sync::Arc;

pub(crate) use catalog::{add, remove};
pub(crate) use events::handle_event;
pub use formats::mail::MailServer;
use inquest_platform::outbound::Host;
use inquest_platform::{Result, Sealer, Server, metrics};
use inquest_proto::v1::notification::Format;
use inquest_proto::v1::notification_service_server::{NotificationServiceServer, SERVICE_NAME};
use tokio::sync::OnceCell;

use crate::Service;

/// How many notifications a replica sends to at once.
const WORKERS: usize = 8;

/// The operator's settings for notifications.
#[derive(Clone, Default)]
pub struct NotificationConfig {
    /// Where webhooks, Slack's messages and issues may be posted.
    pub hosts: Vec<Host>,
    /// Encrypts URLs and secrets, in place of the key that the installation makes for itself.
    pub secrets_key: Option<String>,
    /// Without one, no email is sent.
    pub mail: Option<MailServer>,
}

impl std::fmt::Debug for NotificationConfig {
    /// Leaves out the key and the mail server's password.
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("NotificationConfig").field("hosts", &self.hosts).finish_non_exhaustive()
    }
}

#[derive(Clone)]
struct Notifier {
    service: Service,
    sealer: Arc<OnceCell<Sealer>>,
    issue_locks: Arc<formats::issues::Locks>,
}

impl Notifier {
    fn config(&self) -> &NotificationConfig {
        &self.service.config.notifications
    }

    fn now(&self) -> u64 {
        self.service.now()
    }

    async fn sealer(&self) -> Result<&Sealer> {
        let load = || Sealer::load(self.service.platform.registry(), self.config().secrets_key.as_deref());
        self.sealer.get_or_try_init(load).await
    }
}

/// Adds `NotificationService` to a server, and starts sending.
pub(crate) fn start(server: &mut Server, service: &Service) {
    let notifier = Notifier { service: service.clone(), sealer: Arc::default(), issue_locks: Arc::default() };
    let (platform, shared) = (&service.platform, notifier.clone());
    platform.run_tasks(&service.store, &queue::SEND_TASKS, WORKERS, move |task| {
        sender::send_due(shared.clone(), task)
    });
    platform.spawn("the watch on deliveries", queue::wake_when_due(service.clone()));
    platform.spawn("the sweep of deliveries", sweep::run(notifier.clone()));
    // Prometheus sees the first failure as an increase only if the counter was there before.
    for format in [Format::Webhook, Format::Slack, Format::Email, Format::Github, Format::Gitlab] {
        count(format, "failed", 0);
        count(format, "retried", 0);
    }
    server.route(SERVICE_NAME, status::routing());
    server.add_service(NotificationServiceServer::new(notifier));
}

fn count(format: Format, outcome: &str, messages: u64) {
    let format = format.as_str_name().trim_start_matches("FORMAT_").to_lowercase();
    metrics::NOTIFICATIONS.with_label_values(&[format.as_str(), outcome]).inc_by(messages);
}
