//! Tests of which events a notification delivers.

use inquest_proto::v1::{event::Data, *};

use super::{accepting, change, config, only, webhook};
use crate::{DAY, Service, eventually, report};

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| (*name).to_owned()).collect()
}

fn first_hit(bucket: &Bucket, seconds: i64, environment: &str) -> Data {
    let mut event = change(bucket, seconds, environment);
    event.change.as_mut().unwrap().extends = "bucket.created".into();
    Data::BucketUpdated(event)
}

impl Service {
    /// The type and the environment of each delivery, in alphabetical order.
    async fn delivered(&self, notification: &str) -> String {
        let describe = |it: &Delivery| format!("{} {}", it.r#type().word(), it.environment).trim().to_owned();
        let mut delivered: Vec<_> = self.deliveries(notification).await.iter().map(describe).collect();
        delivered.sort();
        delivered.join(", ")
    }
}

#[tokio::test]
async fn events_are_filtered_by_program_environment_owner_and_type_and_delivered_once() {
    let listener = accepting();
    let config = config(&listener);
    let mut service = Service::start(config.clone()).await;
    let witness = service.add(webhook(&listener)).await;
    let bucket = service.submit_new(report("pay", "")).await;
    service.attempted(&witness, 1, 1).await;

    let bucket = Bucket { environments: names(&["staging"]), owners: names(&["@acme/Payments"]), ..bucket };
    let of = |programs, environments, owners| {
        Some(NotificationFilter {
            programs: names(programs),
            environments: names(environments),
            owners: names(owners),
            types: Vec::new(),
        })
    };
    let everything = "new, regression production, spike";
    let cases = [
        (of(&["till"], &[], &["acme/payments"]), everything),
        (of(&["cart"], &[], &[]), ""),
        (of(&[], &[], &["@acme/search"]), ""),
        (of(&[], &["staging"], &[]), "new, spike"),
        (of(&[], &["production"], &[]), "new production, regression production"),
        (of(&[], &["staging", "production"], &[]), everything),
        (only(NotificationType::Spike), "spike"),
    ];
    let mut expected = vec![(witness.clone(), everything)];
    for (filter, delivered) in cases {
        expected.push((service.add(Notification { filter, ..webhook(&listener) }).await, delivered));
    }
    let events = [
        Data::BucketCreated(BucketCreated { bucket: Some(bucket.clone()) }),
        Data::BucketUpdated(change(&bucket, 1, "")),
        first_hit(&bucket, 2, "production"),
        first_hit(&bucket, 3, "production"),
        Data::BucketRegressed(change(&bucket, 4, "production")),
        Data::BucketRegressed(change(&bucket, 4, "production")),
        Data::BucketSpiking(change(&bucket, 5, "")),
    ];
    for event in events {
        service.publish(event).await;
    }
    service.attempted(&witness, 3, 1).await;
    for (name, delivered) in &expected {
        assert_eq!(service.delivered(name).await, *delivered);
        eventually(async || (service.status(name).await.pending_count == 0).then_some(())).await;
    }

    // The bucket is not announced as new again after its deliveries have expired.
    config.clock.advance(8 * DAY);
    let production = &expected[5].0;
    eventually(async || service.deliveries(production).await.is_empty().then_some(())).await;
    service.publish(first_hit(&bucket, 6, "production")).await;
    service.publish(Data::BucketSpiking(change(&bucket, 7, "production"))).await;
    eventually(async || service.delivered(production).await.contains("spike").then_some(())).await;
    assert_eq!(service.delivered(production).await, "spike production");
}

#[tokio::test]
async fn a_real_regression_and_a_real_spike_are_delivered() {
    let listener = accepting();
    let config = config(&listener);
    let mut service = Service::start(config.clone()).await;
    let name = service.add(webhook(&listener)).await;
    let bucket = service.submit_new(report("pay", "1.0")).await;
    let resolve = ResolveBucketRequest { name: bucket.name, versions: names(&["1.1"]), ..Default::default() };
    service.buckets().resolve_bucket(resolve).await.unwrap();
    service.submit(report("pay", "1.1")).await;
    service.attempted(&name, 2, 1).await;
    config.clock.advance(2 * DAY);
    service.submit_from(1..=30, &report("pay", "1.1")).await;
    service.attempted(&name, 3, 1).await;
    assert_eq!(service.delivered(&name).await, "new, regression, spike");
}

#[tokio::test]
async fn a_regression_in_staging_does_not_hide_the_one_in_production() {
    let listener = accepting();
    let mut service = Service::start(config(&listener)).await;
    let bucket = service.submit_new(report("pay", "1")).await;
    service.resolve(&bucket, &["2"]).await;
    let filter = NotificationFilter {
        environments: names(&["production"]),
        ..only(NotificationType::Regression).unwrap()
    };
    let production = service.add(Notification { filter: Some(filter), ..webhook(&listener) }).await;
    let hit = |environment: &str| Report {
        attributes: [("environment".into(), environment.into())].into(),
        ..report("pay", "2")
    };
    service.submit_from(1..=9, &hit("staging")).await;
    service.submit_from([10], &hit("production")).await;
    service.attempted(&production, 1, 1).await;
    assert_eq!(service.delivered(&production).await, "regression production");
    let body = String::from_utf8(listener.requests.try_recv().unwrap().body).unwrap();
    assert!(body.contains("1 user, 1 hit"), "{body}");
}
