//! Posts an alert's suspects to its program's webhook. The URL may be a secret, so no message holds its path.

use std::fmt::Write;
use std::sync::Arc;

use inquest_platform::{blocking, failed_precondition, invalid_field};
use inquest_proto::names::{ProgramName, id_of};
use inquest_proto::v1::{Alert, StageOutcome};
use serde_json::json;
use tonic::Status;
use url::Url;

use crate::Host;
use crate::http::AGENT;

const MAX_URL_BYTES: usize = 4096;
const NAMED_SUSPECTS: usize = 3;
const SHORT_ID_DIGITS: usize = 10;

#[derive(Clone)]
pub(crate) struct Courier {
    hosts: Arc<[Host]>,
}

impl Courier {
    pub(crate) fn new(hosts: Vec<Host>) -> Courier {
        Courier { hosts: hosts.into() }
    }

    /// Returns the part of a webhook's URL that may be shown. An empty one is no webhook.
    pub(crate) fn check(&self, webhook: &str) -> Result<String, Status> {
        if webhook.is_empty() { Ok(String::new()) } else { self.allowed(webhook).map(|url| origin(&url)) }
    }

    /// The error is for a failure that may pass.
    pub(super) async fn post(&self, webhook: String, alert: &Alert) -> Result<StageOutcome, String> {
        let url = match self.allowed(&webhook) {
            Ok(url) => url,
            Err(status) => return Ok(StageOutcome::failed(status.message())),
        };
        let (body, id, origin) =
            (json!({ "text": text(alert), "alert": alert }).to_string(), id_of(&alert.name), origin(&url));
        let answer = blocking(move || {
            let request =
                AGENT.post(url.as_str()).content_type("application/json").header("Idempotency-Key", id);
            request.send(body).map(|response| response.status().as_u16())
        });
        match answer.await {
            Ok(200..300) => Ok(StageOutcome::succeeded(format!("posted to {origin}"))),
            Ok(status @ (408 | 429 | 500..)) => Err(format!("{origin} answered with status {status}")),
            Ok(status) => Ok(StageOutcome::failed(format!("{origin} answered with status {status}"))),
            Err(
                error @ (ureq::Error::Io(_)
                | ureq::Error::Timeout(_)
                | ureq::Error::HostNotFound
                | ureq::Error::Rustls(_)),
            ) => Err(format!("{origin} cannot be reached: {error}")),
            Err(_) => Err(format!("{origin} cannot be reached, or does not speak HTTP")),
        }
    }

    fn allowed(&self, webhook: &str) -> Result<Url, Status> {
        let url = Url::parse(webhook.trim())
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()) && webhook.len() <= MAX_URL_BYTES);
        let url = url.ok_or_else(|| {
            invalid_field("program.webhook_uri", "must be an http:// or https:// URL of at most 4096 bytes")
        })?;
        if self.hosts.iter().any(|host| host.allows(&url)) {
            return Ok(url);
        }
        let problem = format!(
            "the server may not post to that URL of {}; its operator lists hosts with --webhook-hosts",
            origin(&url)
        );
        Err(failed_precondition("WEBHOOK_NOT_LISTED", problem))
    }
}

fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

/// The message that Slack and Mattermost show. What people wrote can neither mention anyone nor make a link in it.
fn text(alert: &Alert) -> String {
    let quoted = |text: &str| {
        let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        format!("`{}`", text.replace('`', "'").replace(char::is_control, " "))
    };
    let program = ProgramName::of(&alert.name).map(|name| name.id().to_owned()).unwrap_or_default();
    let place: Vec<&str> =
        [&*program, &alert.version, &alert.ring].into_iter().filter(|part| !part.is_empty()).collect();
    let ranking = alert.ranking.clone().unwrap_or_default();
    let summary = ranking.outcome.unwrap_or_default().summary;
    let mut text = format!("{} in {}: {}", quoted(&alert.title), quoted(&place.join(" ")), quoted(&summary));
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
