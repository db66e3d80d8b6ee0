use inquest_bucket::Config;
use inquest_proto::Timestamp;
use inquest_proto::v1::{GetBucketRequest, ListBucketsRequest, ListSamplesRequest, Report, report::Origin};
use tonic::Code;

use crate::{ALL_PROGRAMS, PROGRAM, Service, report};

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
    assert_eq!(versions, [("1.0", 10), ("1.10", 1)]);
    let request = ListSamplesRequest { parent: bucket.name, ..Default::default() };
    let samples = service.buckets().list_samples(request).await.unwrap().into_inner().samples;
    let versions: Vec<_> = samples.into_iter().map(|sample| sample.report.unwrap().version).collect();
    assert_eq!(versions, ["1.0", "1.0", "1.0", "1.0", "1.0", "1.10"]);
}

#[tokio::test]
async fn many_versions_leave_a_bucket_bounded() {
    let mut service = Service::start(Config::default()).await;
    let name = service.submit_new(report("put", "0")).await.name;
    for version in 1..40 {
        service.submit(report("put", &version.to_string())).await;
    }
    service.submit_new(report("other", "")).await;
    let bucket = service.bucket(&name).await;
    let request = ListSamplesRequest { parent: name, ..Default::default() };
    let samples = service.buckets().list_samples(request).await.unwrap().into_inner().samples;
    assert_eq!((bucket.count, bucket.versions.len(), samples.len()), (40, 16, 20));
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
    let heads: Vec<_> = first.buckets.iter().map(|it| (it.program.as_str(), it.count)).collect();
    assert_eq!((heads, first.total_size), (vec![("till", 3), ("safe", 2)], 4));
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
    let name = service.submit_new(report("put", "")).await.name;
    let mut service = service.restart(Config::default()).await;
    let mut deeper = report("put", "");
    deeper.content = Some(inquest_proto::v1::report::Content::Text(
        [deeper.text(), b"\n#2  loader () at start.c:1"].concat(),
    ));
    service.submit(deeper).await;
    service.submit_new(report("other", "")).await;
    assert_eq!(service.bucket(&name).await.count, 2);
}

#[tokio::test]
async fn the_match_command_keeps_users_text_as_text() {
    let mut service = Service::start(Config::default()).await;
    let bucket = service.submit_new(Report { program: "my till".into(), ..report("put", "-1'; $x") }).await;
    let expected =
        r"inquest builds register --program 'my till' --project shop --version='-1'\''; $x' --commit REV";
    assert_eq!(bucket.match_command, expected);
}
