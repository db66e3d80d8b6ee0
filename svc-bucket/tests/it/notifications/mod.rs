//! Tests of notifications, sent to fake servers on loopback.

mod chat;
mod delivery;
mod filters;
mod issues;
mod mail;

use inquest_bucket::{Config, NotificationConfig};
use inquest_platform::Connection;
use inquest_proto::v1::notification_service_client::NotificationServiceClient;
use inquest_proto::v1::{notification::Format, verification::Finding, *};
use inquest_tests::{Listener, Received};
use serde_json::Value;
use tonic::Status;

use crate::{ALL_PROGRAMS, Service, eventually};

const PROJECT: &str = "projects/shop";
const KEY: &str = "a signing key of 24 bytes or more";
/// A commit subject that would mention people, create links and run commands if it were treated as markup.
const MARKUP: &str = "Fix `x` <!channel> @all & [a](http://b) #1\r\n/close\r\nBcc: eve@example.com";

/// The settings of a service that may post to this fake server.
fn config(listener: &Listener) -> Config {
    Config {
        console_url: Some("https://inquest.example.com".into()),
        notifications: NotificationConfig {
            hosts: vec![listener.address.parse().unwrap()],
            ..Default::default()
        },
        ..Config::default()
    }
}

fn accepting() -> Listener {
    Listener::start(|_| ("200 OK", Vec::new()))
}

fn webhook(listener: &Listener) -> Notification {
    Notification {
        uri: format!("http://{}/hooks/sesame", listener.address),
        secret: KEY.into(),
        ..Default::default()
    }
}

fn only(kind: NotificationType) -> Option<NotificationFilter> {
    Some(NotificationFilter { types: vec![kind.into()], ..Default::default() })
}

fn json(request: &Received) -> Value {
    serde_json::from_slice(&request.body).unwrap()
}

async fn next_request(listener: &Listener) -> Received {
    eventually(async || listener.requests.try_recv().ok()).await
}

/// A change to a bucket at this second, caused by a hit in this environment.
fn change(bucket: &Bucket, seconds: i64, environment: &str) -> BucketChanged {
    let time = Some(inquest_proto::Timestamp { seconds, nanos: 0 });
    let change = BucketChange { time, environment: environment.into(), ..Default::default() };
    BucketChanged { bucket: Some(bucket.clone()), change: Some(change) }
}

impl Service {
    fn notifications(&self) -> NotificationServiceClient<Connection> {
        NotificationServiceClient::new(self.running.platform.connection())
    }

    async fn try_to_add(&self, notification: Notification) -> Result<Notification, Status> {
        let request = CreateNotificationRequest {
            parent: PROJECT.into(),
            notification: Some(notification),
            ..Default::default()
        };
        self.notifications().create_notification(request).await.map(tonic::Response::into_inner)
    }

    /// Returns the new notification's name.
    async fn add(&self, notification: Notification) -> String {
        self.try_to_add(notification).await.unwrap().name
    }

    async fn test(&self, name: &str) -> Delivery {
        let request = TestNotificationRequest { name: name.into() };
        self.notifications().test_notification(request).await.unwrap().into_inner()
    }

    async fn status(&self, name: &str) -> NotificationStatus {
        let request = GetNotificationRequest { name: name.into() };
        self.notifications().get_notification(request).await.unwrap().into_inner().status.unwrap()
    }

    /// A notification's deliveries, newest first.
    async fn deliveries(&self, notification: &str) -> Vec<Delivery> {
        let (parent, notification) = (ALL_PROGRAMS.into(), notification.into());
        let request = ListDeliveriesRequest { parent, notification, ..Default::default() };
        self.notifications().list_deliveries(request).await.unwrap().into_inner().deliveries
    }

    /// Waits until a notification has this many deliveries, and the newest has had this many attempts.
    async fn attempted(&self, notification: &str, deliveries: usize, attempts: u32) -> Delivery {
        eventually(async || {
            let all = self.deliveries(notification).await;
            all.first().filter(|it| all.len() == deliveries && it.attempt_count >= attempts).cloned()
        })
        .await
    }

    /// Submits a crash in `pay`, and publishes the stages' events that verify a commit with the subject [`MARKUP`].
    async fn solve(&mut self) -> Investigation {
        self.register("1.0", &[]).await;
        self.submit_from(1..=3, &crate::report("pay", "1.0")).await;
        let opened = self.next("investigation.opened").await;
        self.wait_until_counted().await;
        let culprit = Suspect {
            sha: "0123456789abcdef".into(),
            subject: MARKUP.into(),
            author: "Zoë".into(),
            ..Default::default()
        };
        let verification = Verification {
            finding: Finding::Culprit.into(),
            culprit: Some(culprit),
            culprit_lines: vec![RankedElement { name: "price.c:7".into(), ..Default::default() }],
            ..Default::default()
        };
        self.play_last_stages(Investigation { verification: Some(verification), ..opened }).await;
        self.next("investigation.finished").await
    }
}

#[tokio::test]
async fn bad_notifications_are_refused_with_their_cause_and_without_their_secrets() {
    let listener = accepting();
    let (service, good) = (Service::start(config(&listener)).await, webhook(&listener));
    let to = |format: Format, uri: String| Notification { format: format.into(), uri, ..good.clone() };
    let (here, unlisted) = (&listener.address, accepting());
    let cases = [
        (webhook(&unlisted), "--webhook-hosts"),
        (to(Format::Github, format!("http://{}/acme/sesame", unlisted.address)), "token"),
        (to(Format::Webhook, format!("ftp://{here}/sesame")), "http://"),
        (to(Format::Slack, good.uri.clone()), "notification.secret: must be left out"),
        (to(Format::Github, format!("http://{here}/acme/shop/sesame")), "repository's web address"),
        (to(Format::Gitlab, format!("http://me:sesame@{here}/acme/shop")), "repository's web address"),
        (Notification { secret: "sesame".into(), ..good.clone() }, "24 or more bytes"),
        (Notification { format: 99, ..good.clone() }, "notification.format"),
        (Notification { messages_per_hour: 1001, ..good.clone() }, "at most 1000"),
        (Notification { description: "a\nb".into(), ..good.clone() }, "one line"),
        (Notification { filter: only(NotificationType::Digest), ..good.clone() }, "filter.types"),
        (Notification { recipients: vec!["a@example.com".into()], ..Default::default() }, "--smtp-url"),
    ];
    for (notification, cause) in cases {
        let status = service.try_to_add(notification).await.unwrap_err();
        assert!(status.message().contains(cause) && !status.message().contains("sesame"), "{status:?}");
    }
    let tracker = Notification {
        secret: "token".into(),
        ..to(Format::Github, format!("http://{}/a/b", unlisted.address))
    };
    assert!(service.try_to_add(tracker).await.unwrap_err().message().contains("--webhook-hosts"));

    let request = CreateNotificationRequest {
        parent: PROJECT.into(),
        notification: Some(good.clone()),
        request_id: "once".into(),
    };
    let made = service.notifications().create_notification(request.clone()).await.unwrap().into_inner();
    assert_eq!(service.notifications().create_notification(request).await.unwrap().into_inner(), made);
    assert_eq!((&*made.uri, &*made.secret, made.destination), ("", "", format!("http://{here}")));
    for _ in 1..50 {
        service.add(good.clone()).await;
    }
    assert!(service.try_to_add(good).await.unwrap_err().message().contains("may have 50"));
    for _ in 0..30 {
        assert_eq!(service.test(&made.name).await.last_error, "");
    }
    let refusal =
        service.notifications().test_notification(TestNotificationRequest { name: made.name }).await;
    assert_eq!(refusal.unwrap_err().code(), tonic::Code::ResourceExhausted);
}
