//! Tests of the ranking and verification stages, with a fake symex service.

use std::time::{Duration, SystemTime};

use inquest_platform::lock;
use inquest_platform::testing::{Events, TEST_TIMEOUT, publish};
use inquest_proto::time::timestamp;
use inquest_proto::v1::event::Data;
use inquest_proto::v1::investigation::State;
use inquest_proto::v1::stage_outcome::Status;
use inquest_proto::v1::verification::Finding;
use inquest_proto::v1::verification_step::Result as StepResult;
use inquest_proto::v1::*;

use crate::harness::{Harness, PROGRAM, Site};
use crate::symex::crash;

/// Creates a history in which the second of five commits loosens the check on line 3.
fn with_culprit() -> (Site, String) {
    let site = Site::new();
    site.filler("a");
    let culprit = site.edit("slot >= SIZE", "slot > SIZE", "Allow the last slot");
    site.filler("b");
    site.edit("cells[slot]", "cells[slot] + 0", "Touch the crash line");
    site.filler("c");
    (site, culprit)
}

/// An investigation of `HEAD` as the localize service publishes it. Line 4 is ranked first, and line 3 second.
async fn localized(harness: &mut Harness) -> Investigation {
    let build = harness.register("2.0", "HEAD").await;
    let line = |(line, score)| RankedElement {
        file: "table.c".into(),
        line,
        score,
        failing_count: 1,
        ..Default::default()
    };
    let input = TestInput { stdin: b"slot 8".to_vec(), ..TestInput::default() };
    let result = TestResult { crash: Some(crash(&["lookup", "report", "main"])), ..TestResult::default() };
    let reproducer = Test { input: Some(input), result: Some(result), ..Test::default() };
    Investigation {
        name: format!("{PROGRAM}/investigations/i1"),
        revision: 1,
        trace: Some(crash(&["lookup", "report", "main"])),
        reproduction: Some(Reproduction {
            target: Some(Target { manifest: build.manifest.clone(), ..Target::default() }),
            tests: Some(GenerateResult {
                reproducer: Some(reproducer),
                r#match: Match::Same.into(),
                ..GenerateResult::default()
            }),
            ..Reproduction::default()
        }),
        localization: Some(Localization {
            lines: [(4, 1.0), (3, 0.9)].map(line).into(),
            ..Localization::default()
        }),
        build: Some(build),
        ..Investigation::default()
    }
}

async fn publish_localized(harness: &Harness, investigation: &Investigation) {
    let event = FaultLocalized { investigation: Some(investigation.clone()) };
    publish(&harness.running.platform, Data::FaultLocalized(event)).await;
}

async fn finish(harness: &Harness, investigation: &Investigation) -> (CommitRanking, Verification) {
    let mut events = Events::of(&harness.running.platform, "shop").await;
    publish_localized(harness, investigation).await;
    loop {
        let ranked = events.next("commits.ranked").await.investigation().cloned().unwrap();
        let verified = events.next("verification.finished").await.investigation().cloned().unwrap();
        if verified.revision == investigation.revision {
            assert_eq!((&ranked.commit_ranking, ranked.verification), (&verified.commit_ranking, None));
            return (verified.commit_ranking.unwrap(), verified.verification.unwrap());
        }
    }
}

async fn investigate(site: &Site, change: impl FnOnce(&mut Investigation)) -> (CommitRanking, Verification) {
    let mut harness = site.serve_ledger().await;
    let mut investigation = localized(&mut harness).await;
    change(&mut investigation);
    finish(&harness, &investigation).await
}

fn outcome(outcome: &Option<StageOutcome>) -> (Status, &str) {
    outcome.as_ref().map(|outcome| (outcome.status(), outcome.summary.as_str())).unwrap()
}

#[tokio::test]
async fn the_culprit_is_proved_even_when_another_commit_ranks_first() {
    let (site, culprit) = with_culprit();
    let mut harness = site.serve_ledger().await;
    let investigation = localized(&mut harness).await;
    let (ranking, verification) = finish(&harness, &investigation).await;

    assert_eq!(outcome(&ranking.outcome), (Status::Succeeded, "ranked 5 commits after v1"));
    assert_eq!(ranking.suspects[0].subject, "Touch the crash line");
    assert!(ranking.suspects.iter().all(|suspect| !suspect.verified));
    assert_eq!(verification.finding(), Finding::Culprit);
    let proved = verification.culprit.as_ref().unwrap();
    assert_eq!((&proved.sha, proved.verified, proved.author.as_str()), (&culprit, true, "Ledger team"));
    assert_eq!(verification.culprit_lines.iter().map(|line| line.line).collect::<Vec<_>>(), [3]);
    let steps: Vec<_> = verification.steps.iter().map(|step| (step.sha.clone(), step.result())).collect();
    assert!(steps.contains(&(culprit.clone(), StepResult::Fails)));
    assert!(steps.contains(&(site.git(&["rev-parse", &format!("{culprit}^")]), StepResult::Passes)));

    // A label causes a new ranking, and the earlier runs are reused.
    let jobs = lock(&harness.symex.jobs).len();
    let (_, again) = finish(&harness, &Investigation { revision: 2, ..investigation }).await;
    assert_eq!(again.culprit.unwrap().sha, culprit);
    assert_eq!((again.steps, lock(&harness.symex.jobs).len()), (verification.steps, jobs));
}

#[tokio::test]
async fn a_bug_before_the_previous_build_is_followed_back_unless_that_build_was_named() {
    let (site, culprit) = with_culprit();
    let mut harness = site.serve_ledger().await;
    harness.register("1.5", "HEAD~2").await;
    let mut investigation = localized(&mut harness).await;
    let (ranking, verification) = finish(&harness, &investigation).await;
    assert_eq!((ranking.candidate_count, &*verification.earlier_good), (2, "v1"));
    assert_eq!(verification.culprit.unwrap().sha, culprit);

    investigation.revision = 2;
    investigation.options =
        Some(InvestigationOptions { good: "1.5".into(), ..InvestigationOptions::default() });
    let (_, verification) = finish(&harness, &investigation).await;
    assert_eq!(verification.finding(), Finding::OlderThanGood);
    assert!(outcome(&verification.outcome).1.starts_with("the bug is older than build 1.5"));
}

#[tokio::test]
async fn labels_rank_commits_also_without_spectra() {
    let first = async |lines, clean: &[&str]| {
        let (site, _) = with_culprit();
        let clean_lines = clean.iter().map(|name| (*name).to_owned()).collect();
        let localization = Some(Localization { lines, clean_lines, ..Localization::default() });
        let change = |it: &mut Investigation| {
            (it.localization, it.reproduction) = (localization, None);
            it.trace.as_mut().unwrap().frames[0].line = 4;
        };
        investigate(&site, change).await.0.suspects.remove(0)
    };
    let unlabelled = first(Vec::new(), &[]).await;
    assert_eq!(unlabelled.subject, "Touch the crash line");
    let judgement = inquest_proto::v1::element_label::Judgement::Faulty.into();
    let line = RankedElement { file: "table.c".into(), line: 3, score: 1.0, judgement, ..Default::default() };
    let labelled = first(vec![line], &[]).await;
    assert_eq!(labelled.subject, "Allow the last slot");
    assert_eq!(labelled.reasons[0], "changed table.c:3, which is labelled faulty");
    let cleared = first(Vec::new(), &["table.c:4"]).await;
    assert!(cleared.subject != unlabelled.subject || cleared.score < unlabelled.score, "{cleared:?}");
}

#[tokio::test]
async fn a_crash_that_does_not_repeat_blames_nobody() {
    let site = Site::new();
    site.filler("a");
    let (_, verification) = investigate(&site, |_| {}).await;
    assert_eq!((verification.finding(), verification.culprit), (Finding::NotRepeated, None));
}

#[tokio::test]
async fn untestable_commits_make_the_finding_ambiguous() {
    let site = Site::new();
    let broken = site.edit("{\n", "{\n#error\n", "Break the build");
    let crashing = site.edit("#error", "abort();", "Crash otherwise");
    let last = site.edit("abort();\n    if (slot >=", "    if (slot >", "Mend it");
    let (_, mut verification) = investigate(&site, |_| {}).await;
    assert_eq!((verification.finding(), &verification.culprit), (Finding::Ambiguous, &None));
    let reason = |sha: &String| &verification.steps.iter().find(|step| step.sha == *sha).unwrap().reason;
    assert_eq!(reason(&broken), "the build failed");
    assert_eq!(reason(&crashing), "it fails in another way: SIGSEGV in check (table.c)");
    let mut expected = [broken, crashing, last];
    expected.sort();
    verification.remaining.sort();
    assert_eq!(verification.remaining, expected);
}

#[tokio::test]
async fn renaming_the_crashing_function_does_not_hide_the_culprit() {
    let site = Site::new();
    site.edit("int lookup(", "int find(", "Rename");
    let culprit = site.edit("slot >= SIZE", "slot > SIZE", "Allow the last slot");
    site.edit("int find(", "int lookup(", "Rename back");
    assert_eq!(investigate(&site, |_| {}).await.1.culprit.unwrap().sha, culprit);
}

#[tokio::test]
async fn a_crash_in_a_sibling_function_is_another_crash() {
    let site = Site::new();
    let sibling = "int store(void)\n{\n    return 0;\n}\nint lookup(";
    site.edit("int lookup(", sibling, "Crash elsewhere");
    site.edit("slot >= SIZE", "slot > SIZE", "Allow the last slot");
    site.edit(sibling, "int lookup(", "Mend that");
    let (_, verification) = investigate(&site, |_| {}).await;
    assert_eq!((verification.finding(), verification.culprit), (Finding::Ambiguous, None));
}

#[tokio::test]
async fn without_a_reproducer_commits_are_ranked_from_the_trace() {
    let (site, _) = with_culprit();
    let (ranking, verification) = investigate(&site, |investigation| {
        investigation.trace.as_mut().unwrap().frames[0].file = "/build/table.c".into();
        investigation.trace.as_mut().unwrap().frames[0].line = 4;
        (investigation.reproduction, investigation.localization) = (None, None);
    })
    .await;
    assert_eq!(ranking.suspects[0].reasons[0], "changed table.c:4, frame 1 of the trace");
    assert_eq!(outcome(&verification.outcome).0, Status::Skipped);
}

#[tokio::test]
async fn both_events_carry_the_reason_when_a_stage_fails() {
    let (site, _) = with_culprit();
    let unknown = InvestigationOptions { good: "v0".into(), ..InvestigationOptions::default() };
    let (ranking, verification) =
        investigate(&site, |investigation| investigation.options = Some(unknown)).await;
    assert_eq!(
        outcome(&ranking.outcome),
        (Status::Failed, "\"v0\" does not name one commit of the repository")
    );
    assert_eq!(outcome(&verification.outcome).0, Status::Skipped);

    for (marker, reason) in [("no_compiler", "clang is not installed"), ("#error", "the build failed")] {
        let site = Site::new();
        site.edit("-1", marker, "Change");
        let (_, verification) = investigate(&site, |_| {}).await;
        let (status, summary) = outcome(&verification.outcome);
        assert!(status == Status::Failed && summary.ends_with(reason), "{summary}");
    }

    let past = Some(timestamp(SystemTime::now() - Duration::from_secs(1)));
    let (_, verification) =
        investigate(&with_culprit().0, |investigation| investigation.deadline_time = past).await;
    assert!(outcome(&verification.outcome).1.starts_with("the proof ran out of time"));
}

#[tokio::test]
async fn cancelling_the_investigation_cancels_its_job() {
    let site = Site::new();
    site.edit("return -1", "for (;;)", "Hang");
    let mut harness = site.serve_ledger().await;
    let investigation = localized(&mut harness).await;
    publish_localized(&harness, &investigation).await;
    tokio::time::timeout(TEST_TIMEOUT, harness.symex.hanging.notified()).await.unwrap();

    let labelled = Investigation { revision: 2, ..investigation.clone() };
    let investigation = Some(Investigation { state: State::Cancelled.into(), ..investigation });
    publish(&harness.running.platform, Data::InvestigationFinished(InvestigationFinished { investigation }))
        .await;
    tokio::time::timeout(TEST_TIMEOUT, harness.symex.cancelled.notified()).await.unwrap();

    // A label after the cancellation starts no builds.
    let mut events = Events::of(&harness.running.platform, "shop").await;
    publish_localized(&harness, &labelled).await;
    let verification =
        events.next("verification.finished").await.investigation().cloned().unwrap().verification;
    assert_eq!(outcome(&verification.unwrap().outcome), (Status::Skipped, "the investigation was cancelled"));
}
