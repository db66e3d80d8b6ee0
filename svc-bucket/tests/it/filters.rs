//! Tests of filtered counts, environments, and searches for the details of single reports.

use std::time::{Duration, SystemTime};

use inquest_bucket::Config;
use inquest_proto::time::timestamp;
use inquest_proto::v1::{bucket::State, list_buckets_request::Order, *};

use crate::{ALL_PROGRAMS, DAY, Service, accepted, blamed_and_hits, report};

fn with(key: &str, value: &str, report: Report) -> Report {
    Report { attributes: [(key.to_owned(), value.to_owned())].into(), ..report }
}

fn of_version(version: &str) -> BucketFilter {
    BucketFilter { version: version.into(), ..BucketFilter::default() }
}

#[tokio::test]
async fn users_are_those_of_the_chosen_version() {
    let service = Service::start(Config::default()).await;
    service.submit_from(1..=240, &report("a", "1.8")).await;
    service.submit_from(1..=3, &report("a", "1.10")).await;
    service.submit_from(1..=120, &report("b", "1.10")).await;
    service.wait_until_counted().await;
    let (parent, filter) = (ALL_PROGRAMS.into(), Some(of_version("1.10")));
    let request = ListBucketsRequest { parent, filter, order: Order::Users.into(), ..Default::default() };
    let listed = service.buckets().list_buckets(request).await.unwrap().into_inner().buckets;
    assert_eq!(blamed_and_hits(&listed), [("b", 120), ("a", 3)]);
    assert_eq!(listed.iter().map(|it| it.selected_user_count).collect::<Vec<_>>(), [120, 3]);
    assert_eq!(service.filtered(of_version("1.8")).await[0].last_version, "1.8");
}

#[tokio::test]
async fn a_version_keeps_its_hits_however_many_follow() {
    let service = Service::start(Config::default()).await;
    service.submit_from(1..=50, &report("a", "3.0")).await;
    for minor in 0..40 {
        service.submit(report("a", &format!("2.{minor}"))).await;
    }
    let listed = service.filtered(of_version("3.0")).await;
    assert_eq!((blamed_and_hits(&listed), listed[0].versions.len()), (vec![("a", 50)], 41));
}

#[tokio::test]
async fn a_day_has_24_hours() {
    let service = Service::start(Config::default()).await;
    let ago = |span: Duration| Some(timestamp(SystemTime::now() - span));
    let early = Report { event_time: ago(DAY + Duration::from_secs(2 * 3600)), ..report("a", "1") };
    service.submit_from(1..=100, &early).await;
    service.submit_from([1], &report("a", "1")).await;
    service.submit_from(1..=20, &report("b", "1")).await;
    let listed = service.filtered(BucketFilter { start_time: ago(DAY), ..Default::default() }).await;
    assert_eq!((blamed_and_hits(&listed), listed[1].selected_user_count), (vec![("b", 20), ("a", 1)], 1));
}

#[tokio::test]
async fn each_source_names_an_environment_and_its_counts_outlast_a_restart() {
    let service = Service::start(Config::default()).await;
    for key in ["environment", "deployment.environment.name", "ring"] {
        service.submit(with(key, "production", report("a", "1"))).await;
    }
    service.submit(with("environment", "staging", report("a", "1"))).await;
    service.submit(with("environment", "staging", report("b", "1"))).await;
    service.wait_until_counted().await;
    let service = service.restart(Config::default()).await;
    let listed =
        service.filtered(BucketFilter { environment: "production".into(), ..Default::default() }).await;
    assert_eq!(
        (blamed_and_hits(&listed), &listed[0].environments[..]),
        (vec![("a", 3)], &["production", "staging"].map(String::from)[..])
    );
    let request =
        GetSeriesRequest { name: ALL_PROGRAMS.into(), environment: "staging".into(), ..Default::default() };
    let series = service.statistics().get_series(request).await.unwrap().into_inner();
    assert_eq!(series.counts.iter().sum::<u64>(), 2);
}

#[tokio::test]
async fn the_first_report_of_an_environment_and_of_a_day_is_kept_whole() {
    let config = Config::default();
    let mut service = Service::start(config.clone()).await;
    let name = service.submit_new(report("pay", "1")).await.name;
    service.submit_from(1..=9, &report("pay", "1")).await;
    service.submit_from(1..=2, &with("environment", "staging", report("pay", "1"))).await;
    service.wait_until_counted().await;
    assert_eq!(service.samples(&name).await.len(), 6);
    config.clock.advance(DAY);
    service.submit_from(1..=2, &report("pay", "1")).await;
    service.wait_until_counted().await;
    assert_eq!(service.samples(&name).await.len(), 7);
}

#[tokio::test]
async fn buckets_are_found_by_rare_attributes_reports_and_what_was_merged_into_them() {
    let mut service = Service::start(Config::default()).await;
    for order in 0..300 {
        service.submit(with("order", &order.to_string(), report("pay", "1"))).await;
    }
    let last = accepted(report("ship", "1"));
    service.queue(last.clone()).await;
    let pack = service.submit_new(report("pack", "1")).await;
    for order in ["0", "299"] {
        let attributes = [("order".to_owned(), order.to_owned())].into();
        assert_eq!(
            blamed_and_hits(&service.filtered(BucketFilter { attributes, ..Default::default() }).await),
            [("pay", 300)]
        );
    }
    let by_id = BucketFilter { event_id: last.report_id, ..Default::default() };
    let ship = service.filtered(by_id.clone()).await.remove(0);
    service.merge(&pack, &ship).await.unwrap();
    let by_text =
        [ship.id.as_str(), "ship"].map(|text| BucketFilter { text: text.into(), ..Default::default() });
    for filter in by_text.into_iter().chain([by_id]) {
        assert_eq!(blamed_and_hits(&service.filtered(filter).await), [("pack", 2)]);
    }
}

#[tokio::test]
async fn a_regression_stays_in_the_list_when_it_is_merged_into_an_ignored_bucket() {
    let mut service = Service::start(Config::default()).await;
    let (live, noise) =
        (service.submit_new(report("live", "1")).await, service.submit_new(report("noise", "1")).await);
    service.resolve(&live, &["2"]).await;
    service.submit(report("live", "2")).await;
    service.next_change("bucket.regressed").await;
    service
        .buckets()
        .ignore_bucket(IgnoreBucketRequest { name: noise.name.clone(), ..Default::default() })
        .await
        .unwrap();
    assert_eq!(service.merge(&noise, &live).await.unwrap().state(), State::Regressed);
    service.unmerge(&noise, &live).await.unwrap();
    assert_eq!(service.bucket(&noise.name).await.state(), State::Ignored);
}

#[tokio::test]
async fn a_resolution_takes_several_versions_in_one_field_and_names_those_that_still_fail() {
    let mut service = Service::start(Config::default()).await;
    let bucket = service.submit_new(report("a", "1.14")).await;
    let resolution = service.resolve(&bucket, &["1.13 1.9.5"]).await.resolution.unwrap();
    assert_eq!(
        (resolution.versions.join("|"), resolution.failing_versions.join("|")),
        ("1.13|1.9.5".into(), "1.14".into())
    );
    let resolution = service.resolve(&bucket, &["2.1 (457)"]).await.resolution.unwrap();
    assert_eq!((resolution.versions.join("|"), resolution.failing_versions.len()), ("2.1 (457)".into(), 0));
}

#[tokio::test]
async fn a_bucket_has_an_assignee_and_keeps_the_comments_of_those_merged_into_it() {
    let mut service = Service::start(Config::default()).await;
    let (a, b) =
        (service.submit_new(report("pay", "1")).await, service.submit_new(report("ship", "1")).await);
    let comment = |bucket: &Bucket, text: &str| CommentOnBucketRequest {
        name: bucket.name.clone(),
        text: text.into(),
        request_id: text.into(),
        ..Default::default()
    };
    for request in [comment(&a, "first"), comment(&b, "second"), comment(&b, "second")] {
        service.buckets().comment_on_bucket(request).await.unwrap();
    }
    assert!(service.buckets().comment_on_bucket(comment(&a, " ")).await.is_err());
    let request = AssignBucketRequest { name: b.name.clone(), assignee: "Ann".into(), ..Default::default() };
    service.buckets().assign_bucket(request).await.unwrap();
    let assigned = BucketFilter { assignee: "ann".into(), ..Default::default() };
    assert_eq!(blamed_and_hits(&service.filtered(assigned).await), [("ship", 1)]);
    assert_eq!(service.merge(&a, &b).await.unwrap().assignee, "Ann");
    let request = ListCommentsRequest { parent: a.name, ..Default::default() };
    let comments = service.buckets().list_comments(request).await.unwrap().into_inner().comments;
    assert_eq!(comments.iter().map(|it| &*it.text).collect::<Vec<_>>(), ["first", "second"]);
}

#[tokio::test]
async fn an_attribute_or_a_user_must_be_from_the_chosen_environment_and_period() {
    let service = Service::start(Config::default()).await;
    let ago = |days| Some(timestamp(SystemTime::now() - DAY * days));
    let mut gold = Report { event_time: ago(3), ..with("environment", "staging", report("pay", "1")) };
    gold.attributes.insert("plan".into(), "gold".into());
    service.submit_from([0x77], &gold).await;
    for environment in ["production", "staging"] {
        service.submit_from([1], &with("environment", environment, report("pay", "1"))).await;
    }
    let by_plan = BucketFilter { attributes: [("plan".into(), "gold".into())].into(), ..Default::default() };
    for filter in [by_plan, BucketFilter { user: format!("{:016x}", 0x77), ..Default::default() }] {
        for (environment, days, count) in [("staging", 4, 1), ("production", 4, 0), ("staging", 1, 0)] {
            let filter =
                BucketFilter { environment: environment.into(), start_time: ago(days), ..filter.clone() };
            assert_eq!(service.filtered(filter).await.len(), count, "{environment} {days}");
        }
    }
}
