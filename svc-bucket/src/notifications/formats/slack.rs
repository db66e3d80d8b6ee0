//! Sends a message to a Slack incoming webhook.

use http::Request;
use inquest_platform::outbound::{self, Failure, slack};
use inquest_proto::v1::NotificationMessage;
use serde_json::json;
use url::Url;

use crate::notifications::wording::Wording;

const MAX_SECTION_CHARS: usize = 3000;
const MAX_ERROR_CODE_BYTES: usize = 64;

pub(super) async fn post(url: &Url, message: &NotificationMessage) -> Result<(), Failure> {
    let (lines, mut sections) = (lines(message), Vec::<String>::new());
    for line in &lines {
        match sections.last_mut() {
            Some(last) if last.len() + line.len() < MAX_SECTION_CHARS => *last += &format!("\n{line}"),
            _ => sections.push(line.clone()),
        }
    }
    // Without `verbatim`, Slack would turn words such as @here into mentions.
    let block =
        |text| json!({ "type": "section", "text": { "type": "mrkdwn", "text": text, "verbatim": true } });
    let blocks: Vec<_> = sections.iter().map(block).collect();
    let body = json!({ "text": lines.join("\n"), "blocks": blocks, "unfurl_links": false });
    let reply = outbound::send(url, Request::builder().method("POST"), Some(body.to_string())).await?;
    let Some(mut failure) = reply.failure() else { return Ok(()) };
    // Slack gives the cause as a code such as `channel_is_archived`. Any other body is not shown, because it may repeat
    // the secret URL.
    let is_code = reply.body.iter().all(|byte| byte.is_ascii_lowercase() || *byte == b'_');
    if is_code && (1..=MAX_ERROR_CODE_BYTES).contains(&reply.body.len()) {
        failure.message += &format!(": {}", String::from_utf8_lossy(&reply.body));
    }
    Err(failure)
}

/// The message in Slack's markup.
pub(super) fn lines(message: &NotificationMessage) -> Vec<String> {
    let Wording { title, facts } = Wording::of(message, slack::quoted);
    let mut lines = vec![title];
    lines.extend(facts.iter().map(|(name, value)| format!("*{name}:* {value}")));
    if !message.console_uri.is_empty() {
        lines.push(format!("<{}|Open in Inquest>", slack::escaped(&message.console_uri)));
    }
    lines
}
