//! Sends a message to a webhook as signed JSON.

use http::Request;
use inquest_platform::outbound::{self, Failure, SigningKey};
use inquest_proto::v1::NotificationMessage;
use url::Url;

use super::slack;

/// Errors do not quote the response body, because it may repeat the secret URL.
pub(super) async fn post(url: &Url, key: &SigningKey, message: &NotificationMessage) -> Result<(), Failure> {
    let message = NotificationMessage { text: slack::lines(message).join("\n"), ..message.clone() };
    let body = serde_json::to_string(&message)
        .map_err(|error| Failure::permanent(format!("the message cannot be written as JSON: {error}")))?;
    let timestamp = inquest_proto::time::now().seconds;
    let head = Request::builder()
        .method("POST")
        .header("webhook-id", &message.id)
        .header("webhook-timestamp", timestamp)
        .header("webhook-signature", key.sign(&message.id, timestamp, &body));
    outbound::send(url, head, Some(body)).await?.failure().map_or(Ok(()), Err)
}
