//! Tests of expiry and of the limits on disk space.

use std::path::Path;
use std::time::{Duration, SystemTime};

use inquest_bucket::{Config, Retention};
use inquest_proto::internal::v1::AcceptedReport;
use inquest_proto::names::ProjectName;
use inquest_proto::v1::{answer::Action, *};
use tonic::Code;

use crate::crash_keys::Ingest;
use crate::{ALL_PROGRAMS, DAY, Service, accepted, blamed_and_hits, eventually, report};

fn with(retention: Retention) -> Config {
    Config { retention, ..Config::default() }
}

fn bytes_in(directory: &Path) -> u64 {
    directory.read_dir().unwrap().map(|entry| entry.unwrap().metadata().unwrap().len()).sum()
}

#[tokio::test]
async fn samples_crash_keys_and_series_expire_while_counts_stay() {
    let config =
        with(Retention { sample_days: 5, crash_key_days: 10, series_days: 8, ..Retention::default() });
    let service = Service::start(config.clone()).await;
    let (ingest, old, new) = (Ingest::beside(&service), report("put", "1.0"), report("put", "1.10"));
    service.submit_from(1..=6, &old).await;
    ingest.until(&old, Action::Counted).await;
    let name = service.all().await.remove(0).name;

    config.clock.advance(7 * DAY);
    eventually(async || service.samples(&name).await.is_empty().then_some(())).await;
    assert_eq!(bytes_in(&service.directory.path().join("bucket/archives/samples")), 0);
    service.submit_from(1..=5, &old).await;
    service.wait_until_counted().await;
    assert_eq!(service.samples(&name).await.len(), 5);

    config.clock.advance(12 * DAY);
    ingest.until(&old, Action::Unspecified).await;
    service.submit(new).await;
    let bucket = service.all().await.remove(0);
    assert_eq!((bucket.count, bucket.daily_counts.iter().sum::<u64>()), (12, 1));
    let request = GetSeriesRequest { name, size: 1000, ..Default::default() };
    let series = service.statistics().get_series(request).await;
    assert_eq!(series.unwrap().into_inner().counts.len(), 8);
}

#[tokio::test]
async fn idle_buckets_expire_and_triaged_ones_expire_last() {
    let config = with(Retention { bucket_days: 10, ..Retention::default() });
    let mut service = Service::start(config.clone()).await;
    service.register("1.0", &[]).await;
    let idle = service.submit_new(report("idle", "1.0")).await;
    let investigation = service.next("investigation.opened").await.name;
    service
        .investigations()
        .cancel_investigation(CancelInvestigationRequest { name: investigation })
        .await
        .unwrap();
    let [fixed, twin] =
        [service.submit_new(report("fixed", "")).await, service.submit_new(report("twin", "")).await];
    service.merge(&fixed, &twin).await.unwrap();
    config.clock.advance(6 * DAY);
    service.submit_new(report("busy", "")).await;

    config.clock.advance(6 * DAY);
    assert_eq!(service.next_change("bucket.expired").await.bucket.unwrap().id, idle.id);
    assert_eq!(blamed_and_hits(&service.all().await), [("fixed", 2), ("busy", 1)]);
    let request = ListInvestigationsRequest { parent: ALL_PROGRAMS.into(), ..Default::default() };
    let list =
        async || service.investigations().list_investigations(request.clone()).await.unwrap().into_inner();
    eventually(async || list().await.investigations.is_empty().then_some(())).await;

    config.clock.advance(30 * DAY);
    eventually(async || service.all().await.is_empty().then_some(())).await;
    let gone = service.buckets().get_bucket(GetBucketRequest { name: twin.name }).await.unwrap_err();
    assert_eq!(gone.code(), Code::NotFound);
    config.clock.advance(DAY);
    eventually(async || service.programs().await.is_empty().then_some(())).await;
    let again = service.submit_new(report("fixed", "")).await;
    assert_eq!((&again.id, again.count), (&fixed.id, 1));
    assert_eq!(service.history(&again.name).await, ["created"]);
}

#[tokio::test]
async fn a_flood_of_new_buckets_stays_within_the_limits() {
    let config = with(Retention { sample_bytes: 32 << 10, max_buckets: 10, ..Retention::default() });
    let mut service = Service::start(config.clone()).await;
    let idle = AcceptedReport { project: "bank".into(), ..accepted(report("idle", "")) };
    service.queue(idle).await;
    service.wait_until_counted().await;
    config.clock.advance(Duration::from_secs(1));
    let reports = (0..300).map(|number| service.submit(report(&format!("flood{number}"), "")));
    futures_util::future::join_all(reports).await;
    service.wait_until_counted().await;
    let directory = service.directory.path().join("bucket/archives");
    assert!(
        (16 << 10..33 << 10)
            .contains(&(bytes_in(&directory.join("samples")) + bytes_in(&directory.join("profiles"))))
    );

    config.clock.advance(Duration::from_secs(60));
    service.next_change("bucket.expired").await;
    eventually(async || (service.all().await.len() <= 10).then_some(())).await;
    let request = ListBucketsRequest { parent: "projects/bank/programs/-".into(), ..Default::default() };
    assert_eq!(service.buckets().list_buckets(request).await.unwrap().into_inner().buckets.len(), 1);
}

#[tokio::test]
async fn only_the_blobs_of_samples_live_on_and_the_oldest_make_room() {
    let service = Service::start(with(Retention { attachment_bytes: 30, ..Retention::default() })).await;
    let (project, blobs) = (ProjectName::new("shop").unwrap(), service.running.platform.blobs());
    let attach = async |function, content: &'static str| {
        let blob = blobs.put(&project, content, DAY).await.unwrap();
        let attachments =
            vec![Attachment { data: Some(attachment::Data::Blob(blob.clone())), ..Attachment::default() }];
        service.submit(Report { attachments, ..report(function, "") }).await;
        blob
    };
    let days_left = |blob: &Blob| {
        let name = format!("blobs/shop.{}.expiry", inquest_proto::names::id_of(&blob.name));
        let text = std::fs::read_to_string(service.directory.path().join(name)).ok()?;
        let expiry = humantime::parse_rfc3339(text.split(' ').next()?).unwrap();
        Some(expiry.duration_since(SystemTime::now()).unwrap().as_secs().div_ceil(DAY.as_secs()))
    };
    let keep = async |function, content| {
        let blob = attach(function, content).await;
        eventually(async || (days_left(&blob) >= Some(31)).then_some(())).await;
        blob
    };
    // Something else, such as a symbol file, has this content too.
    blobs.put(&project, "shared", 100 * DAY).await.unwrap();
    let shared = keep("get", "shared").await;
    service.submit_from(1..=4, &report("put", "")).await;
    let oldest = keep("put", "fifth of put").await;
    let no_sample = attach("put", "sixth of put").await;
    let too_large = attach("get", "this is far too large for the whole room").await;
    let newer = [keep("add", "first of add").await, keep("sum", "first of sum").await];

    eventually(async || days_left(&oldest).is_none().then_some(())).await;
    let left = [&shared, &no_sample, &too_large, &newer[0], &newer[1]].map(days_left);
    assert_eq!(left, [100, 1, 1, 31, 31].map(Some));
}
