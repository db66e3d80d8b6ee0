//! Tests of counting, listing and ranking buckets.

use std::time::SystemTime;

use inquest_bucket::Config;
use inquest_proto::internal::v1::AcceptedReport;
use inquest_proto::v1::{bucket::State, list_buckets_request::Order, report::Origin, series::Step, *};
use inquest_proto::{Timestamp, time};
use tonic::Code;

use crate::{ALL_PROGRAMS, DAY, PROGRAM, Service, accepted, blamed_and_hits, report, report_of};

#[tokio::test]
async fn all_reports_are_counted_and_the_first_of_each_version_kept() {
    let mut service = Service::start(Config::default()).await;
    let created = service.submit_new(report("put", "1.0")).await;
    assert_eq!((created.signature.as_str(), created.count), ("SIGSEGV in put from main", 1));
    for _ in 0..8 {
        service.submit(report("put", "1.0")).await;
    }
    service.submit(report("put", "1.10")).await;
    service.submit(Report { origin: Origin::Generated.into(), ..report("put", "1.10") }).await;
    let early = Some(Timestamp { seconds: 5, nanos: 0 });
    service.submit(Report { event_time: early, ..report("put", "1.0") }).await;
    service.submit_new(report("other", "")).await;

    let bucket = service.bucket(&format!("{ALL_PROGRAMS}/buckets/{}", created.id)).await;
    assert_eq!((bucket.count, bucket.generated_count, bucket.last_version.as_str()), (11, 1, "1.10"));
    assert_eq!((bucket.first_seen_time, &bucket.trace), (early, &created.trace));
    let versions: Vec<_> = bucket.versions.iter().map(|it| (it.version.as_str(), it.count)).collect();
    assert_eq!(versions, [("1.10", 1), ("1.0", 10)]);
    let request = ListSamplesRequest { parent: bucket.name, ..Default::default() };
    let samples = service.buckets().list_samples(request).await.unwrap().into_inner().samples;
    let versions: Vec<_> = samples.into_iter().map(|sample| sample.report.unwrap().version).collect();
    assert_eq!(versions, ["1.0", "1.0", "1.0", "1.0", "1.0", "1.10"]);
}

#[tokio::test]
async fn many_versions_leave_a_buckets_samples_bounded() {
    let mut service = Service::start(Config::default()).await;
    let name = service.submit_new(report("put", "0")).await.name;
    for version in 1..40 {
        service.submit(report("put", &version.to_string())).await;
    }
    service.submit_new(report("other", "")).await;
    let bucket = service.bucket(&name).await;
    let request = ListSamplesRequest { parent: name, ..Default::default() };
    let samples = service.buckets().list_samples(request).await.unwrap().into_inner().samples;
    assert_eq!((bucket.count, bucket.versions.len(), samples.len()), (40, 40, 20));
}

#[tokio::test]
async fn lists_are_by_hits_and_keep_programs_and_projects_apart() {
    let mut service = Service::start(Config::default()).await;
    for function in ["rare", "common", "common", "common"] {
        service.submit(report(function, "")).await;
    }
    service.submit(Report { program: "safe".into(), ..report("common", "") }).await;
    service.submit(Report { program: "safe".into(), ..report("common", "") }).await;
    let last = service.submit_new(report("last", "")).await;

    let list = async |parent: &str, page_token: String| {
        let request =
            ListBucketsRequest { parent: parent.into(), page_size: 2, page_token, ..Default::default() };
        service.buckets().list_buckets(request).await.unwrap().into_inner()
    };
    let first = list(ALL_PROGRAMS, String::new()).await;
    let blamed_and_hits: Vec<_> = first.buckets.iter().map(|it| (it.program.as_str(), it.count)).collect();
    assert_eq!((blamed_and_hits, first.total_size), (vec![("till", 3), ("safe", 2)], 4));
    let second = list(ALL_PROGRAMS, first.next_page_token).await;
    assert_eq!((second.buckets.len(), second.next_page_token.as_str()), (2, ""));
    assert_eq!(list(PROGRAM, String::new()).await.total_size, 3);
    assert_eq!(list("projects/bank/programs/-", String::new()).await.total_size, 0);
    let name = format!("projects/bank/programs/-/buckets/{}", last.id);
    assert_eq!(
        service.buckets().get_bucket(GetBucketRequest { name }).await.unwrap_err().code(),
        Code::NotFound
    );
}

#[tokio::test]
async fn a_near_duplicate_joins_after_a_restart() {
    let mut service = Service::start(Config::default()).await;
    let name = service.submit_new(report_of(&["put", "add", "sell", "serve", "main"], "")).await.name;
    let service = service.restart(Config::default()).await;
    service.submit(report_of(&["put", "add", "sell", "retry", "serve", "main"], "")).await;
    assert_eq!(blamed_and_hits(&service.all().await), [("put", 2)]);
    let [first, second] = &service.variants(&name).await[..] else { panic!() };
    assert!(first.likeness.is_none() && second.likeness.is_some() && second.reason.contains(&first.id));
}

#[tokio::test]
async fn the_match_command_keeps_users_text_as_text() {
    let mut service = Service::start(Config::default()).await;
    let bucket = service.submit_new(Report { program: "my till".into(), ..report("put", "-1'; $x") }).await;
    let words = shlex::split(&bucket.match_command).unwrap().join("|");
    assert_eq!(
        words,
        "inquest|builds|register|--program|my till|--project|shop|--version=-1'; $x|--commit|REV"
    );
    assert!(bucket.match_command.contains("'$x'"), "{}", bucket.match_command);
}

#[tokio::test]
async fn a_report_that_cannot_be_used_costs_its_group_nothing() {
    let service = Service::start(Config::default()).await;
    let broken = AcceptedReport { trace: None, ..accepted(report("put", "")) };
    let put = report("put", "");
    tokio::join!(service.submit_from(1..=20, &put), service.queue(broken));
    let [bucket] = &service.all().await[..] else { panic!() };
    assert_eq!((bucket.count, bucket.user_count, service.samples(&bucket.name).await.len()), (20, 20, 5));
}

/// A service with three bugs: a crash loop in an old version, a common bug in the new version, and a bug that no longer
/// occurs.
async fn mixed_fleet() -> Service {
    let service = Service::start(Config::default()).await;
    let days_ago = |days| Some(time::timestamp(SystemTime::now() - DAY * days));
    service.submit_from([1; 30], &Report { event_time: days_ago(2), ..report("looping", "1.9") }).await;
    service.submit_from(1..=12, &report("common", "1.10")).await;
    service.submit_from(1..=3, &Report { event_time: days_ago(5), ..report("common", "1.9") }).await;
    let mut hang = accepted(Report { event_time: days_ago(20), ..report("stuck", "1.8") });
    hang.trace.as_mut().unwrap().set_report_kind(ReportKind::Hang);
    service.queue(hang).await;
    service.wait_until_counted().await;
    // The ranking must be the same when it is read from the store.
    service.restart(Config::default()).await
}

#[tokio::test]
async fn buckets_are_filtered_searched_and_ranked() {
    let service = mixed_fleet().await;
    let days_ago = |days| Some(time::timestamp(SystemTime::now() - DAY * days));
    let all = BucketFilter::default;
    let id = service.all().await[0].id.clone();
    for (filter, expected) in [
        (all(), &[("looping", 30), ("common", 15), ("stuck", 1)][..]),
        (BucketFilter { version: "1.9".into(), ..all() }, &[("looping", 30), ("common", 3)]),
        (BucketFilter { start_time: days_ago(3), ..all() }, &[("looping", 30), ("common", 12)]),
        (BucketFilter { start_time: days_ago(3), version: "1.9".into(), ..all() }, &[("looping", 30)]),
        (BucketFilter { quiet_since_time: days_ago(10), ..all() }, &[("stuck", 1)]),
        (BucketFilter { new_since_time: days_ago(3), ..all() }, &[("looping", 30)]),
        (BucketFilter { kinds: vec![ReportKind::Hang.into()], ..all() }, &[("stuck", 1)]),
        (BucketFilter { states: vec![State::Resolved.into()], ..all() }, &[]),
        (BucketFilter { text: "Common.C segv".into(), ..all() }, &[("common", 15)]),
        (BucketFilter { text: id[..8].into(), ..all() }, &[("looping", 30)]),
    ] {
        assert_eq!(blamed_and_hits(&service.filtered(filter.clone()).await), expected, "{filter:?}");
    }
    for (order, first) in
        [(Order::Users, "common"), (Order::LastSeen, "common"), (Order::FirstSeen, "looping")]
    {
        let request = ListBucketsRequest {
            parent: PROGRAM.into(),
            order: order.into(),
            page_size: 1,
            ..Default::default()
        };
        let page = service.buckets().list_buckets(request).await.unwrap().into_inner();
        assert_eq!((blamed_and_hits(&page.buckets)[0].0, page.total_size), (first, 3), "{order:?}");
    }
}

#[tokio::test]
async fn curves_series_and_summaries_add_up() {
    let service = mixed_fleet().await;
    let request = GetCurveRequest { parent: ALL_PROGRAMS.into(), size: 2, filter: None };
    let curve = service.buckets().get_curve(request).await.unwrap().into_inner();
    let shares: Vec<_> = curve.points.iter().map(|point| point.cumulative_share).collect();
    assert_eq!(
        (shares, curve.buckets_for_half, curve.buckets_for_nine_tenths),
        (vec![30.0 / 46.0, 45.0 / 46.0], 1, 2)
    );

    let mut statistics = service.statistics();
    let sum = |counts: &[u64]| counts.iter().sum::<u64>();
    for (name, step, expected) in [
        (curve.points[1].bucket.as_str(), Step::Day, &[("1.10", 12), ("1.9", 3)][..]),
        (&curve.points[1].bucket, Step::Hour, &[("1.10", 12)]),
        (ALL_PROGRAMS, Step::Day, &[("1.10", 12), ("1.9", 33), ("1.8", 1)]),
    ] {
        let request =
            GetSeriesRequest { name: name.into(), step: step.into(), size: 0, ..Default::default() };
        let series = statistics.get_series(request).await.unwrap().into_inner();
        let lines: Vec<_> =
            series.versions.iter().map(|line| (line.version.as_str(), sum(&line.counts))).collect();
        assert_eq!((&lines[..], sum(&series.counts)), (expected, expected.iter().map(|line| line.1).sum()));
    }
    let [till] = &service.programs().await[..] else { panic!() };
    assert_eq!(
        (till.count, till.user_count, till.bucket_count, till.versions[0].as_str()),
        (46, 12, 3, "1.10")
    );
}

#[tokio::test]
async fn a_program_that_gains_hits_between_two_pages_is_listed_once() {
    let service = Service::start(Config::default()).await;
    let of = |program: &str| Report { program: program.into(), ..report("put", "") };
    for (program, hits) in [("a", 3), ("b", 2), ("c", 1)] {
        service.submit_from(0..hits, &of(program)).await;
    }
    let page = async |page_token| {
        service.wait_until_counted().await;
        let request =
            ListProgramSummariesRequest { parent: "projects/shop".into(), page_size: 2, page_token };
        let page = service.statistics().list_program_summaries(request).await.unwrap().into_inner();
        (page.programs.into_iter().map(|it| it.program).collect::<String>(), page.next_page_token)
    };
    let (first, token) = page(String::new()).await;
    service.submit_from(0..5, &of("c")).await;
    assert_eq!([first, page(token).await.0, page(String::new()).await.0], ["ab", "c", "ca"]);
}
