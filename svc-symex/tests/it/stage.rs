//! Tests that the stage publishes `tests.generated` for every opened investigation.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use inquest_platform::testing::{Events, publish};
use inquest_proto::v1::event::Data;
use inquest_proto::v1::stage_outcome::Status;
use inquest_proto::v1::*;

use crate::fixture::{BUILD, PARENT, Service, WRAPPER, manifest, report, snapshot};

async fn investigation(service: &Service, id: &str, build: &str) -> Investigation {
    let snapshot = Some(service.upload(snapshot()).await);
    Investigation {
        name: format!("{PARENT}/investigations/{id}"),
        options: Some(InvestigationOptions {
            budget: Some(Duration::from_secs(120).into()),
            ..InvestigationOptions::default()
        }),
        build: Some(Build { manifest: Some(manifest(build)), snapshot, ..Build::default() }),
        trace: Some(report()),
        ..Investigation::default()
    }
}

async fn open(service: &Service, investigation: &Investigation) {
    let opened = InvestigationOpened { investigation: Some(investigation.clone()) };
    publish(&service.running.platform, Data::InvestigationOpened(opened)).await;
}

/// Waits for `tests.generated`, checks that only the reproduction was added to the investigation, and returns it.
async fn answer(events: &mut Events, investigation: &Investigation) -> Reproduction {
    let mut received = events.next("tests.generated").await.investigation().unwrap().clone();
    let reproduction = received.reproduction.take().unwrap();
    assert_eq!(&received, investigation);
    reproduction
}

#[track_caller]
fn check(reproduction: &Reproduction, status: Status, expected: &str) {
    let outcome = reproduction.outcome.as_ref().unwrap();
    assert!(outcome.status() == status && outcome.summary.contains(expected), "{outcome:#?}");
}

/// Waits until the stage has created its job in the background. Watching a job that does not exist yet would fail.
async fn await_job(service: &Service, id: &str) -> String {
    let name = format!("{PARENT}/jobs/{id}");
    let created = async {
        while service.client().get_job(GetJobRequest { name: name.clone() }).await.is_err() {
            tokio::task::yield_now().await;
        }
    };
    tokio::time::timeout(inquest_platform::testing::TEST_TIMEOUT, created).await.unwrap();
    name
}

#[tokio::test]
async fn a_trace_becomes_a_reproducer_with_neighbours_even_across_a_restart() {
    let service = Service::start().await;
    let investigation = investigation(&service, "one", BUILD).await;
    open(&service, &investigation).await;
    let job = await_job(&service, "one").await;
    let service = service.restart().await;

    let reproduction = answer(&mut Events::of(&service.running.platform, "shop").await, &investigation).await;
    check(&reproduction, Status::Succeeded, "reproduced");
    assert_eq!(reproduction.job, job);
    let tests = reproduction.tests.unwrap();
    let suite: TestSuite = service.download(&tests.suite).await;
    assert_eq!(suite.tests.len() as u32, tests.failing_count + tests.passing_count);
    assert_eq!(suite.tests.first(), tests.reproducer.as_ref());
    assert_eq!(suite.tests[0].input, Some(TestInput { stdin: b"by0".into(), ..TestInput::default() }));
}

#[tokio::test]
async fn a_stage_that_cannot_help_says_why() {
    let service = Service::start().await;
    let mut events = Events::of(&service.running.platform, "shop").await;
    type Change = fn(&mut Investigation);
    let cases: [(Change, Status, &str); 6] = [
        (|it| it.trace.as_mut().unwrap().format = "ruby".into(), Status::Skipped, "ruby trace"),
        (|it| it.trace = None, Status::Skipped, "no stack"),
        (|it| it.build.as_mut().unwrap().snapshot = None, Status::Skipped, "too large"),
        (|it| it.build.as_mut().unwrap().snapshot = Some(Blob::default()), Status::Failed, "blobs"),
        (|it| it.options.as_mut().unwrap().budget = Some(Duration::ZERO.into()), Status::Failed, "budget"),
        (
            |it| {
                it.trace.as_mut().unwrap().frames =
                    vec![Frame { function: "elsewhere".into(), ..Frame::default() }]
            },
            Status::Failed,
            "elsewhere",
        ),
    ];
    for (index, (change, status, expected)) in cases.into_iter().enumerate() {
        let mut investigation = investigation(&service, &index.to_string(), BUILD).await;
        change(&mut investigation);
        open(&service, &investigation).await;
        check(&answer(&mut events, &investigation).await, status, expected);
    }

    let mut broken = investigation(&service, "broken", "echo no rule >&2; exit 2").await;
    let trace = broken.trace.as_mut().unwrap();
    (trace.format, trace.kind) = ("sanitizer".into(), "heap-buffer-overflow".into());
    open(&service, &broken).await;
    let reproduction = answer(&mut events, &broken).await;
    check(&reproduction, Status::Failed, "status 2");
    assert_eq!(reproduction.outcome.unwrap().detail, "no rule");
    assert_eq!(reproduction.target.unwrap().sanitizer(), Sanitizer::Address);
}

#[tokio::test]
async fn a_missing_clang_comes_with_advice() {
    let directory = tempfile::tempdir().unwrap();
    let wrapper = directory.path().join("inquest-cc");
    let script =
        format!("#!/bin/sh\nunset INQUEST_CLANG\nPATH=/nowhere exec '{}' \"$@\"\n", WRAPPER.display());
    std::fs::write(&wrapper, script).unwrap();
    std::fs::set_permissions(&wrapper, PermissionsExt::from_mode(0o755)).unwrap();
    let service = Service::start_with(&wrapper).await;
    let investigation = investigation(&service, "one", BUILD).await;
    open(&service, &investigation).await;
    let reproduction = answer(&mut Events::of(&service.running.platform, "shop").await, &investigation).await;
    check(&reproduction, Status::Failed, "install clang");
}

#[tokio::test]
async fn a_finished_investigation_cancels_its_job_and_a_cancelled_job_ends_its_stage() {
    let service = Service::start().await;
    let finished = investigation(&service, "finished", "sleep 1000").await;
    open(&service, &finished).await;
    let job = await_job(&service, "finished").await;
    let event = InvestigationFinished { investigation: Some(finished) };
    publish(&service.running.platform, Data::InvestigationFinished(event)).await;
    assert_eq!(service.watch_until(&job, Job::has_ended).await.state(), job::State::Cancelled);

    let abandoned = investigation(&service, "abandoned", "sleep 1000").await;
    open(&service, &abandoned).await;
    service
        .client()
        .cancel_job(CancelJobRequest { name: await_job(&service, "abandoned").await })
        .await
        .unwrap();
    let reproduction = answer(&mut Events::of(&service.running.platform, "shop").await, &abandoned).await;
    check(&reproduction, Status::Failed, "cancelled");
}
