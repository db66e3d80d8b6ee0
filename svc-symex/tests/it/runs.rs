//! Tests jobs that run given tests, and jobs that generate tests for coverage.

use std::time::Duration;

use inquest_proto::v1::job_failure::Cause;
use inquest_proto::v1::test_result::Outcome::{self, Failed, OtherCrash, Passed, TimedOut};
use inquest_proto::v1::*;

use crate::fixture::{BUILD, Service, generate_for, input, report, run_of};

fn outcomes(result: &RunResult) -> Vec<Outcome> {
    result.results.iter().map(TestResult::outcome).collect()
}

#[tokio::test]
async fn only_the_expected_crash_fails_and_spectra_name_the_repositorys_lines() {
    let service = Service::start().await;
    let work =
        RunWork { expected: Some(report()), collect_spectra: true, ..run_of(&["by0", "x", "abt", "zzz"]) };
    let result = service.ran(&service.target(BUILD).await, work).await;
    assert_eq!(outcomes(&result), [Failed, Passed, OtherCrash, TimedOut]);
    assert_eq!(result.results[1].exit_code, 1);
    let frame = &result.results[0].crash.as_ref().unwrap().frames[0];
    assert_eq!((&*frame.function, &*frame.file, frame.line), ("share", "lib/share.c", 2));

    let spectra: Spectra = service.download(&result.spectra).await;
    let division = spectra.elements.iter().position(|element| element.name == "lib/share.c:2").unwrap();
    assert_eq!(spectra.elements[division].function, "share");
    let row = |test: &TestCoverage| (test.failed, test.elements.contains(&(division as u32)));
    assert_eq!(spectra.tests.iter().map(row).collect::<Vec<_>>(), [(true, true), (false, false)]);
}

#[tokio::test]
async fn a_crash_on_another_commit_is_matched_without_its_lines() {
    let service = Service::start().await;
    let target =
        service.target(&format!("sed -i '1i int a;\\n\\n\\n\\n\\n\\n\\n\\n' lib/share.c; {BUILD}")).await;
    let work = RunWork { expected: Some(report()), ignore_lines: true, ..run_of(&["by0"; 101]) };
    let result = service.ran(&target, work).await;
    assert_eq!(outcomes(&result), [Failed; 101]);
    assert_eq!(result.results.iter().filter(|result| result.crash.is_some()).count(), 100);
}

#[tokio::test]
async fn a_memory_error_shows_only_with_the_sanitizer() {
    let service = Service::start().await;
    let mut target = service.target(BUILD).await;
    assert_eq!(outcomes(&service.ran(&target, run_of(&["ovf"])).await), [Passed]);
    target.set_sanitizer(Sanitizer::Address);
    let result = service.ran(&target, run_of(&["ovf"])).await;
    assert_eq!(result.results[0].crash.as_ref().unwrap().kind, "heap-buffer-overflow");
}

#[tokio::test]
async fn generated_tests_replay_with_their_recorded_results() {
    let service = Service::start().await;
    let mut target = service.target(BUILD).await;
    let job::Work::Generate(mut work) = generate_for(Duration::from_secs(2)) else { unreachable!() };
    work.seeds = vec![TestInput { stdin: b"by0".into(), ..TestInput::default() }];
    let damaged = Some(attachment::Data::Content(b"no suite".to_vec()));
    work.attachments =
        vec![Attachment { name: "mine".into(), kind: attachment::Kind::Tests.into(), data: damaged }];
    let result = service.result(&target, job::Work::Generate(work)).await;
    let job::Result::Generated(generated) = result else { panic!("{result:#?}") };
    assert!(generated.failing_count == 1 && generated.passing_count > 0, "{generated:#?}");
    assert!(generated.summary.contains("\"mine\" was not tried"), "{}", generated.summary);

    let suite: TestSuite = service.download(&generated.suite).await;
    target.program = generated.binary.map(target::Program::Binary);
    let again = service.ran(&target, RunWork { suite: generated.suite, ..RunWork::default() }).await;
    assert_eq!(again.results, suite.tests.into_iter().filter_map(|test| test.result).collect::<Vec<_>>());
}

#[tokio::test]
async fn unusable_blobs_fail_the_job_with_their_cause() {
    let service = Service::start().await;
    let target = service.target(BUILD).await;
    let text = service.upload(b"neither a program nor a suite".to_vec()).await;
    let foreign = Blob { name: text.name.replace("shop", "other"), ..text.clone() };
    let large =
        TestSuite { tests: vec![Test { input: Some(input(&"x".repeat((1 << 20) + 1))), ..Test::default() }] };
    let large = service.upload(prost::Message::encode_to_vec(&large)).await;
    for (program, suite) in [
        (target.program.clone(), Some(large)),
        (Some(target::Program::Snapshot(foreign)), None),
        (Some(target::Program::Binary(text.clone())), None),
        (target.program.clone(), Some(text)),
    ] {
        let failure =
            service.failure(&Target { program, ..target.clone() }, RunWork { suite, ..run_of(&["x"]) }).await;
        assert_eq!(failure.cause(), Cause::Input, "{failure:#?}");
    }
}
