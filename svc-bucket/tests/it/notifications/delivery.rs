//! Tests of retries, restarts and floods of events. They advance the service's clock instead of waiting.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use inquest_bucket::Config;
use inquest_proto::v1::{delivery::State, notification_status::State as Health, *};
use inquest_tests::Listener;

use super::{accepting, config, json, next_request, webhook};
use crate::{Service, eventually, report};

const HOUR: Duration = Duration::from_secs(3600);

/// A fake server whose response status the test can change.
fn with_status(first: &'static str) -> (Listener, Arc<Mutex<&'static str>>) {
    let status = Arc::new(Mutex::new(first));
    let shared = status.clone();
    (Listener::start(move |request| (*shared.lock().unwrap(), request.path.clone().into())), status)
}

fn pause(delivery: &Delivery) -> i64 {
    delivery.next_attempt_time.unwrap().seconds - delivery.last_attempt_time.unwrap().seconds
}

#[tokio::test]
async fn a_delivery_backs_off_outlasts_a_restart_is_given_up_and_can_be_retried() {
    let (listener, status) = with_status("503 Service Unavailable");
    let config = config(&listener);
    let mut service = Service::start(config.clone()).await;
    let name = service.add(webhook(&listener)).await;
    assert_eq!(service.status(&name).await.state(), Health::Idle);
    service.submit_new(report("pay", "")).await;
    let mut delivery = service.attempted(&name, 1, 1).await;
    assert_eq!(delivery.last_error, format!("http://{} answered with status 503", listener.address));

    let service = service.restart(config.clone()).await;
    while delivery.state() == State::Pending {
        assert_eq!(pause(&delivery), 3600.min(5 << (delivery.attempt_count - 1)));
        config.clock.advance(HOUR);
        delivery = service.attempted(&name, 1, delivery.attempt_count + 1).await;
    }
    assert_eq!((delivery.state(), delivery.attempt_count), (State::Failed, 33));
    let failing = service.status(&name).await;
    assert_eq!(
        (failing.state(), failing.failed_count, failing.last_error),
        (Health::Failing, 1, delivery.last_error)
    );

    *status.lock().unwrap() = "204 No Content";
    service
        .notifications()
        .retry_delivery(RetryDeliveryRequest { name: delivery.name.clone() })
        .await
        .unwrap();
    assert_eq!(service.attempted(&name, 1, 1).await.state(), State::Delivered);
    assert_eq!(service.status(&name).await.state(), Health::Working);
    assert!(
        listener.requests.try_iter().all(|request| delivery.name.ends_with(&request.headers["webhook-id"]))
    );
}

#[tokio::test]
async fn retry_after_holds_back_all_of_a_notification_s_messages_and_no_others() {
    let ((limited, status), other) = (with_status("429 Too Many Requests\r\nRetry-After: 1800"), accepting());
    let mut config = config(&limited);
    config.notifications.hosts.push(other.address.parse().unwrap());
    let mut service = Service::start(config.clone()).await;
    let (name, witness) = (service.add(webhook(&limited)).await, service.add(webhook(&other)).await);
    service.submit_new(report("first", "")).await;
    assert_eq!(pause(&service.attempted(&name, 1, 1).await), 1801);
    next_request(&limited).await;
    *status.lock().unwrap() = "200 OK";
    service.submit_new(report("second", "")).await;
    service.attempted(&witness, 2, 1).await;
    assert_eq!(service.status(&name).await.pending_count, 2);

    config.clock.advance(HOUR);
    for line in ["first.c:10", "second.c:10"] {
        assert_eq!(json(&next_request(&limited).await)["line"], line);
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed_and_a_host_that_is_no_longer_listed_is_not_reached() {
    let (listener, _) = with_status("307 Temporary Redirect\r\nLocation: /elsewhere");
    let mut service = Service::start(config(&listener)).await;
    let name = service.add(webhook(&listener)).await;
    service.submit_new(report("pay", "")).await;
    let delivery = service.attempted(&name, 1, 1).await;
    assert_eq!(delivery.state(), State::Failed);
    assert!(delivery.last_error.ends_with("307, and redirects are not followed"), "{delivery:?}");
    assert_eq!(next_request(&listener).await.path, "/hooks/sesame");

    let service = service.restart(Config::default()).await;
    assert!(service.test(&name).await.last_error.contains("--webhook-hosts"));
    assert!(listener.requests.try_recv().is_err());
}

#[tokio::test]
async fn a_storm_is_a_few_messages_and_a_digest() {
    let listener = accepting();
    let config = config(&listener);
    let mut service = Service::start(config.clone()).await;
    let name = service.add(Notification { messages_per_hour: 2, ..webhook(&listener) }).await;
    for function in ["a", "b", "c", "d", "e"] {
        service.submit_new(report(function, "")).await;
    }
    let counts = async || {
        Some(service.status(&name).await).filter(|it| (it.left_out_count, it.pending_count) == (3, 1))
    };
    eventually(counts).await;
    config.clock.advance(HOUR);
    for line in ["a.c:10", "b.c:10"] {
        assert_eq!(json(&next_request(&listener).await)["line"], line);
    }
    let digest = json(&next_request(&listener).await);
    assert_eq!(digest["leftOut"]["newCount"], 3);
    assert!(digest["text"].as_str().unwrap().starts_with("Inquest left out 3 messages"), "{digest}");
    service.submit_new(report("f", "")).await;
    assert_eq!(json(&next_request(&listener).await)["line"], "f.c:10");
}

#[tokio::test]
async fn a_backlog_counts_against_the_next_hour_and_goes_with_its_notification() {
    let (listener, _) = with_status("503 Service Unavailable\r\nRetry-After: 20000");
    let config = config(&listener);
    let mut service = Service::start(config.clone()).await;
    let name = service.add(Notification { messages_per_hour: 1, ..webhook(&listener) }).await;
    service.submit_new(report("first", "")).await;
    service.attempted(&name, 1, 1).await;
    config.clock.advance(HOUR);
    service.submit_new(report("second", "")).await;
    assert_eq!(service.attempted(&name, 2, 0).await.r#type(), NotificationType::Digest);

    service.notifications().delete_notification(DeleteNotificationRequest { name }).await.unwrap();
    assert_eq!(service.deliveries("").await, []);
}
