//! Posts an alert's suspects to its program's webhook. The URL may be a secret, so no message contains its path.

use std::fmt::Write;
use std::sync::Arc;

use inquest_platform::outbound::{self, Host, origin, slack::quoted};
use inquest_proto::names::{ProgramName, id_of};
use inquest_proto::v1::{Alert, StageOutcome};
use serde_json::json;
use tonic::Status;
use ureq::http::Request;
use url::Url;

const NAMED_SUSPECTS: usize = 3;
const SHORT_ID_DIGITS: usize = 10;

#[derive(Clone)]
pub(crate) struct WebhookSender {
    hosts: Arc<[Host]>,
}

impl WebhookSender {
    pub(crate) fn new(hosts: Vec<Host>) -> WebhookSender {
        WebhookSender { hosts: hosts.into() }
    }

    /// Validates a webhook's URL, and returns the part that may be shown. An empty URL means that there is no webhook.
    pub(crate) fn check(&self, webhook: &str) -> Result<String, Status> {
        if webhook.is_empty() { Ok(String::new()) } else { self.allowed(webhook).map(|url| origin(&url)) }
    }

    /// Posts the alert. `Err` is a retryable failure, and a permanent failure is returned as a failed outcome.
    pub(super) async fn post(&self, webhook: String, alert: &Alert) -> Result<StageOutcome, String> {
        let url = match self.allowed(&webhook) {
            Ok(url) => url,
            Err(status) => return Ok(StageOutcome::failed(status.message())),
        };
        let head = Request::builder().method("POST").header("Idempotency-Key", id_of(&alert.name));
        let body = json!({ "text": text(alert), "alert": alert }).to_string();
        match outbound::send(&url, head, Some(body)).await.map_or_else(Some, |reply| reply.failure()) {
            None => Ok(StageOutcome::succeeded(format!("posted to {}", origin(&url)))),
            Some(failure) if failure.is_retryable => Err(failure.message),
            Some(failure) => Ok(StageOutcome::failed(failure.message)),
        }
    }

    fn allowed(&self, webhook: &str) -> Result<Url, Status> {
        let url = outbound::parse_url("program.webhook_uri", webhook)?;
        outbound::check_listed(&self.hosts, &url).map(|()| url)
    }
}

/// The message for Slack and Mattermost. Text that users wrote is escaped, so that it cannot create mentions or links.
fn text(alert: &Alert) -> String {
    let program = ProgramName::of(&alert.name).map(|name| name.id().to_owned()).unwrap_or_default();
    let context: Vec<&str> =
        [&*program, &alert.version, &alert.ring].into_iter().filter(|part| !part.is_empty()).collect();
    let ranking = alert.ranking.clone().unwrap_or_default();
    let summary = ranking.outcome.unwrap_or_default().summary;
    let mut text =
        format!("{} in {}: {}", quoted(&alert.title), quoted(&context.join(" ")), quoted(&summary));
    for suspect in ranking.suspects.iter().take(NAMED_SUSPECTS) {
        let id = suspect.sha.get(..SHORT_ID_DIGITS).unwrap_or_default();
        let _ = write!(
            text,
            "\n{id} ({:.0}%) {} by {}",
            100.0 * suspect.score,
            quoted(&suspect.subject),
            quoted(&suspect.author)
        );
    }
    text
}
