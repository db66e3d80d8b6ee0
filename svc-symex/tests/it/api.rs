//! Tests the lifecycle of jobs, access control and invalid requests.

use std::time::Duration;

use inquest_platform::{Access, Role, TokenRecord, connect};
use inquest_proto::v1::job::{State, Work};
use inquest_proto::v1::symex_service_client::SymexServiceClient;
use inquest_proto::v1::*;
use tonic::Code;

use crate::fixture::{BUILD, PARENT, Service, generate_for, input, request, run_of};

const LONG: Duration = Duration::from_secs(3600);

fn has_run(job: &Job) -> bool {
    job.state() == State::Running && job.progress.as_ref().is_some_and(|now| now.covered_line_count > 0)
}

#[tokio::test]
async fn a_long_generation_shows_progress_blocks_no_run_and_frees_its_worker_when_cancelled() {
    let service = Service::start().await;
    let target = service.target(BUILD).await;
    let first = service.create(&target, generate_for(LONG)).await.name;
    let second = service.create(&target, generate_for(LONG)).await.name;
    service.watch_until(&first, has_run).await;
    assert_eq!(service.ran(&target, run_of(&["x"])).await.results.len(), 1);
    let waiting =
        service.client().get_job(GetJobRequest { name: second.clone() }).await.unwrap().into_inner();
    assert_eq!(waiting.state(), State::Queued);

    let cancelled =
        service.client().cancel_job(CancelJobRequest { name: first.clone() }).await.unwrap().into_inner();
    assert!(
        cancelled.state() == State::Cancelled && cancelled.end_time.is_some() && cancelled.progress.is_some()
    );
    let Some(job::Result::Generated(kept)) = &cancelled.result else { panic!("{cancelled:#?}") };
    assert!(kept.passing_count > 0 && kept.coverage.is_some(), "{kept:#?}");
    service.watch_until(&second, has_run).await;
    assert_eq!(
        service.client().cancel_job(CancelJobRequest { name: first }).await.unwrap().into_inner(),
        cancelled
    );
    service.running.shutdown().await.unwrap();
}

#[tokio::test]
async fn cancelling_stops_a_build() {
    let service = Service::start().await;
    let stuck = service.create(&service.target("sleep 1000").await, generate_for(LONG)).await.name;
    let next = service.create(&service.target("false").await, generate_for(LONG)).await.name;
    service.watch_until(&stuck, |job| job.state() == State::Building).await;
    service.client().cancel_job(CancelJobRequest { name: stuck }).await.unwrap();
    assert_eq!(service.watch_until(&next, Job::has_ended).await.state(), State::Failed);
}

#[tokio::test]
async fn jobs_survive_a_restart() {
    let service = Service::start().await;
    let target = service.target(BUILD).await;
    // This job's work is too large to be stored inline in its record.
    let large = Work::Run(run_of(&[&"x".repeat(100_000)]));
    let ended = service.watch_until(&service.create(&target, large.clone()).await.name, Job::has_ended).await;
    assert_eq!((ended.state(), &ended.work), (State::Succeeded, &Some(large)));
    let running = service.create(&target, generate_for(LONG)).await.name;
    service.watch_until(&running, has_run).await;

    let service = service.restart().await;
    assert_eq!(service.watch_until(&ended.name, |_| true).await, ended);
    service.watch_until(&running, has_run).await;
    service.running.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_resumed_job_spends_only_the_rest_of_its_budget() {
    const BUDGET: Duration = Duration::from_secs(10);
    let checkpoint = |job: &Job| match &job.result {
        Some(job::Result::Generated(generated)) => Some(generated.clone()),
        _ => None,
    };
    let elapsed =
        |generated: &GenerateResult| inquest_proto::time::duration(generated.elapsed.unwrap()).unwrap();
    let service = Service::start().await;
    let name = service.create(&service.target(BUILD).await, generate_for(BUDGET)).await.name;
    let is_halfway = |job: &Job| checkpoint(job).is_some_and(|it| elapsed(&it) >= BUDGET / 2);
    let before = checkpoint(&service.watch_until(&name, is_halfway).await).unwrap();

    let service = service.restart().await;
    let after = checkpoint(&service.watch_until(&name, Job::has_ended).await).unwrap();
    assert!((BUDGET..BUDGET + elapsed(&before)).contains(&elapsed(&after)), "{after:#?}");
    let (earlier, later): (TestSuite, TestSuite) =
        (service.download(&before.suite).await, service.download(&after.suite).await);
    assert!(earlier.tests.iter().all(|test| later.tests.contains(test)));
    assert_eq!(after.failing_count, 1);
}

#[tokio::test]
async fn retries_create_one_job_and_lists_are_paged_newest_first() {
    let service = Service::start().await;
    let (target, mut client) = (service.target("false").await, service.client());
    let mut names = Vec::new();
    for (parent, request_id) in
        [(PARENT, "a"), (PARENT, "a"), ("projects/shop/programs/other", "a"), (PARENT, "b")]
    {
        let request = request(&target, generate_for(LONG));
        let request = CreateJobRequest { parent: parent.into(), request_id: request_id.into(), ..request };
        names.insert(0, client.create_job(request).await.unwrap().into_inner().name);
    }
    names.dedup();
    let all = ListJobsRequest {
        parent: "projects/shop/programs/-".into(),
        page_size: 2,
        page_token: String::new(),
    };
    let first = client.list_jobs(all.clone()).await.unwrap().into_inner();
    let rest = client.list_jobs(ListJobsRequest { page_token: first.next_page_token, ..all }).await.unwrap();
    let listed: Vec<_> = first.jobs.iter().chain(&rest.get_ref().jobs).map(|job| job.name.clone()).collect();
    assert_eq!((listed.len(), &listed), (3, &names));

    let by_id = GetJobRequest { name: names[0].replace("/share/", "/-/") };
    assert_eq!(client.get_job(by_id).await.unwrap().into_inner().name, names[0]);
    let absent = WatchJobRequest { name: format!("{PARENT}/jobs/absent") };
    assert_eq!(client.watch_job(absent).await.unwrap_err().code(), Code::NotFound);
}

#[tokio::test]
async fn a_token_reaches_only_its_project_within_its_scope() {
    let service = Service::start().await;
    let target = service.target("false").await;
    let name = service.create(&target, generate_for(LONG)).await.name;
    for (project, scope, may_read) in
        [("shop", token::Scope::Read, true), ("other", token::Scope::Read, false)]
    {
        let (secret, mut record) = (Access::new_secret(), TokenRecord::global(project, Role::Project));
        record.project = project.into();
        record.token.push_scopes(scope);
        service.running.platform.access().install(&secret, &record).await.unwrap();
        let mut client =
            SymexServiceClient::new(connect(&service.running.grpc.to_string(), &secret).unwrap());
        let list = ListJobsRequest { parent: PARENT.into(), ..ListJobsRequest::default() };
        assert_eq!(client.list_jobs(list).await.is_ok(), may_read);
        assert_eq!(client.get_job(GetJobRequest { name: name.clone() }).await.is_ok(), may_read);
        assert_eq!(client.watch_job(WatchJobRequest { name: name.clone() }).await.is_ok(), may_read);
        let cancel = client.cancel_job(CancelJobRequest { name: name.clone() }).await.unwrap_err();
        let create = client.create_job(request(&target, generate_for(LONG))).await.unwrap_err();
        assert_eq!([cancel.code(), create.code()], [Code::PermissionDenied; 2]);
    }
}

#[tokio::test]
async fn a_wrong_request_names_its_field() {
    let service = Service::start().await;
    let good = service.target(BUILD).await;
    let check = async |target: &Target, work, expected: &str| {
        let status = service.client().create_job(request(target, work)).await.unwrap_err();
        assert!(status.code() == Code::InvalidArgument && status.message().contains(expected), "{status:?}");
    };
    let with_manifest = |change: fn(&mut Manifest)| {
        let mut target = good.clone();
        change(target.manifest.as_mut().unwrap());
        target
    };
    let long = || generate_for(LONG);
    check(&Target::default(), long(), "job.target").await;
    check(&Target { sanitizer: 9, ..good.clone() }, long(), "sanitizer").await;
    check(&with_manifest(|it| it.build.push('\0')), long(), "manifest.build").await;
    check(&with_manifest(|it| it.binary = "../share".into()), long(), "manifest.binary").await;
    check(&with_manifest(|it| it.input.as_mut().unwrap().file_bytes = u32::MAX), long(), "128 KiB").await;
    check(&good, generate_for(25 * LONG), "budget").await;
    check(&good, Work::Run(RunWork::default()), "`inputs` or a `suite`").await;
    check(&good, Work::Run(RunWork { expected: Some(Trace::default()), ..run_of(&["x"]) }), "expected").await;
    check(&with_manifest(|it| it.input.as_mut().unwrap().seeds = vec!["/etc".into()]), long(), "input.seeds")
        .await;
    let generate = |change: fn(&mut GenerateWork)| {
        let mut work = GenerateWork::default();
        change(&mut work);
        Work::Generate(work)
    };
    check(&good, generate(|it| it.run_timeout = Some(LONG.into())), "run_timeout").await;
    check(&good, generate(|it| it.disabled_techniques = vec!["luck".into()]), "closed-box").await;
    check(&good, generate(|it| it.version = "v".repeat(200)), "version").await;
    check(&good, generate(|it| it.attachments = vec![Attachment::default()]), "number 1 has neither").await;
    check(&good, Work::Run(run_of(&[&*"x".repeat(100_000); 11])), "1 MiB").await;
    for (wrong, expected) in [
        (TestInput { args: vec![b"a\0".to_vec()], ..input("") }, "NUL"),
        (TestInput { files: [("../B".into(), vec![])].into(), ..input("") }, "not a plain relative path"),
    ] {
        check(&good, Work::Run(RunWork { inputs: vec![wrong], ..RunWork::default() }), expected).await;
    }
}

#[tokio::test]
async fn a_full_queue_refuses_more() {
    let service = Service::start().await;
    let target = service.target("sleep 1000").await;
    let mut calls = futures_util::future::join_all((0..257).map(|_| async {
        service
            .client()
            .create_job(request(&target, generate_for(LONG)))
            .await
            .err()
            .map(|status| status.code())
    }))
    .await;
    calls.retain(Option::is_some);
    assert_eq!(calls, [Some(Code::ResourceExhausted)]);
    service.running.shutdown().await.unwrap();
}
