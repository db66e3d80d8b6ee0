//! Tests of what webhooks and Slack receive.

use base64::{Engine, engine::general_purpose::STANDARD};
use inquest_proto::v1::{notification::Format, *};
use inquest_tests::{Listener, Received};
use ring::hmac;
use serde_json::{Value, json};

use super::{KEY, accepting, config, json, next_request, only, webhook};
use crate::{Service, report};

/// Checks a request as the Standard Webhooks specification tells receivers to.
fn verified(request: &Received) -> Value {
    let [id, timestamp, signature] =
        ["id", "timestamp", "signature"].map(|it| &request.headers[&format!("webhook-{it}")]);
    let signed = [id.as_bytes(), b".", timestamp.as_bytes(), b".", &request.body].concat();
    let tag = STANDARD.decode(signature.strip_prefix("v1,").unwrap()).unwrap();
    hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, KEY.as_bytes()), &signed, &tag).unwrap();
    assert_eq!((&*request.method, &*request.headers["content-type"]), ("POST", "application/json"));
    assert_eq!(json(request)["id"], **id);
    json(request)
}

/// A fake Slack incoming webhook, which enforces the limits of Block Kit's sections.
fn slack() -> Listener {
    Listener::start(|request| {
        let message: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let is_section = |block: &Value| {
            let length = block["text"]["text"].as_str().map_or(0, |text| text.chars().count());
            block["type"] == "section" && block["text"]["type"] == "mrkdwn" && (1..=3000).contains(&length)
        };
        let blocks = message["blocks"].as_array();
        match request.path.as_str() {
            "/archived" => ("410 Gone", "channel_is_archived".into()),
            _ if !message["text"].is_string() => ("400 Bad Request", "no_text".into()),
            _ if !blocks.is_some_and(|all| all.len() <= 50 && all.iter().all(is_section)) => {
                ("400 Bad Request", "invalid_blocks".into())
            }
            _ => ("200 OK", "ok".into()),
        }
    })
}

fn channel(listener: &Listener, path: &str) -> Notification {
    Notification {
        format: Format::Slack.into(),
        uri: format!("http://{}/{path}", listener.address),
        ..Default::default()
    }
}

#[tokio::test]
async fn a_webhook_is_signed_and_says_what_broke_and_which_commit_did_it() {
    let listener = accepting();
    let mut service = Service::start(config(&listener)).await;
    service.add(webhook(&listener)).await;
    let bucket = service.submit_new(report("pay", "")).await;
    let new = verified(&next_request(&listener).await);
    assert_eq!(
        json!([new["type"], new["line"], new["consoleUri"]]),
        json!(["NOTIFICATION_TYPE_NEW", "pay.c:10", bucket.console_uri])
    );
    assert_eq!(new["bucket"]["signature"], bucket.signature);

    let investigation = service.solve().await;
    let verdict = verified(&next_request(&listener).await);
    let commit = &verdict["commit"];
    assert_eq!(
        json!([verdict["line"], verdict["bucket"]["userCount"], commit["author"], commit["verified"]]),
        json!(["price.c:7", "3", "Zoë", true])
    );
    assert_eq!(verdict["consoleUri"], format!("https://inquest.example.com/{}", investigation.name));
}

#[tokio::test]
async fn slack_shows_users_text_as_text() {
    let listener = slack();
    let mut service = Service::start(config(&listener)).await;
    let name = service
        .add(Notification { filter: only(NotificationType::Verdict), ..channel(&listener, "a") })
        .await;
    let investigation = service.solve().await;
    assert_eq!(service.attempted(&name, 1, 1).await.state(), delivery::State::Delivered);
    let block = json(&next_request(&listener).await)["blocks"][0]["text"].clone();
    let expected = format!(
        "Verdict in `till`: `SIGSEGV in pay from main`\n\
         *Error:* `Fault`\n\
         *Affected:* 3 users, 3 hits\n\
         *Latest version:* `1.0`\n\
         *Line:* `price.c:7`\n\
         *Verified commit:* `0123456789` `Fix 'x' &lt;!channel&gt; @all &amp; [a](http://b) #1 /close Bcc: eve@example.com` by `Zoë`\n\
         *Verdict:* `Commit 0123456789 introduced the bug; the most suspicious line is price.c:7.`\n\
         *Bucket:* `{}`\n\
         <https://inquest.example.com/{}|Open in Inquest>",
        investigation.bucket.unwrap().id,
        investigation.name
    );
    assert_eq!(block, json!({ "type": "mrkdwn", "text": expected, "verbatim": true }));
}

#[tokio::test]
async fn long_text_fits_slack_s_limits_and_slack_s_reason_is_shown() {
    let listener = slack();
    let service = Service::start(config(&listener)).await;
    let name = service.add(channel(&listener, "a")).await;
    let mut long = crate::accepted(report("pay", &"&".repeat(120)));
    let trace = long.trace.as_mut().unwrap();
    (trace.message, trace.frames[0].file) = ("&".repeat(900), "&".repeat(900));
    service.queue(long).await;
    assert_eq!(service.attempted(&name, 1, 1).await.last_error, "");
    assert!(json(&next_request(&listener).await)["blocks"].as_array().unwrap().len() > 1);

    let archived = service.add(channel(&listener, "archived")).await;
    let error = service.test(&archived).await.last_error;
    assert_eq!(error, format!("http://{} answered with status 410: channel_is_archived", listener.address));
}
