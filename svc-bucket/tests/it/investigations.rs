//! Tests of opening investigations, and of turning their stages' events into verdicts.

use std::time::Duration;

use inquest_bucket::Config;
use inquest_proto::v1::investigation::{State, Trigger};
use inquest_proto::v1::verification::Finding;
use inquest_proto::v1::{event::Data, report::Origin, *};
use tonic::Code;

use crate::{ALL_PROGRAMS, DAY, PROGRAM, Service, eventually, report};

fn line(name: &str, score: f64) -> RankedElement {
    RankedElement { name: name.into(), score, ..Default::default() }
}

fn suspect(sha: &str, score: f64) -> Suspect {
    Suspect { sha: sha.into(), score, ..Default::default() }
}

fn culprit() -> Verification {
    Verification {
        finding: Finding::Culprit.into(),
        culprit: Some(suspect("bbb", 0.3)),
        culprit_lines: vec![line("b.c:2", 0.5)],
        ..Default::default()
    }
}

/// The verdict's lines, then its commits.
fn order(investigation: &Investigation) -> Vec<&str> {
    let verdict = investigation.verdict.as_ref().unwrap();
    verdict
        .lines
        .iter()
        .map(|it| it.name.as_str())
        .chain(verdict.commits.iter().map(|it| it.sha.as_str()))
        .collect()
}

impl Service {
    async fn opened(&mut self, function: &str) -> Investigation {
        self.register("1.0", &[]).await;
        self.submit(report(function, "1.0")).await;
        self.next("investigation.opened").await
    }

    async fn get(&self, name: &str) -> Investigation {
        let request = GetInvestigationRequest { name: name.into() };
        self.investigations().get_investigation(request).await.unwrap().into_inner()
    }

    async fn list(&self) -> Vec<Investigation> {
        let request = ListInvestigationsRequest { parent: ALL_PROGRAMS.into(), ..Default::default() };
        self.investigations().list_investigations(request).await.unwrap().into_inner().investigations
    }

    async fn cancel(&self, name: &str) -> Investigation {
        let request = CancelInvestigationRequest { name: name.into() };
        self.investigations().cancel_investigation(request).await.unwrap().into_inner()
    }

    /// Publishes the stages' events, starting with the ranking of lines.
    async fn rank_and_verify(
        &self,
        mut so_far: Investigation,
        lines: Vec<RankedElement>,
        verification: Verification,
    ) {
        so_far.localization =
            Some(Localization { lines, outcome: Some(StageOutcome::partial("stack")), ..Default::default() });
        self.publish(Data::FaultLocalized(FaultLocalized { investigation: Some(so_far.clone()) })).await;
        let suspects = vec![suspect("aaa", 0.6), suspect("bbb", 0.3)];
        so_far.commit_ranking =
            Some(CommitRanking { suspects, good_label: "v0.9".into(), ..Default::default() });
        self.publish(Data::CommitsRanked(CommitsRanked { investigation: Some(so_far.clone()) })).await;
        so_far.verification = Some(verification);
        self.play_last_stages(so_far).await;
    }

    /// Publishes the stages' events, starting with the verification. The culprit's line is ranked right after the
    /// labelled lines.
    pub(crate) async fn play_last_stages(&self, mut so_far: Investigation) {
        self.publish(Data::VerificationFinished(VerificationFinished {
            investigation: Some(so_far.clone()),
        }))
        .await;
        let mut lines = so_far.verification.clone().unwrap().culprit_lines;
        if let Some(first) = lines.pop() {
            lines = so_far.localization.clone().unwrap_or_default().lines;
            lines.retain(|line| line.name != first.name);
            lines.insert(lines.iter().filter(|line| line.judgement != 0).count(), first);
        }
        so_far.cause_localization = Some(Localization { lines, ..Default::default() });
        self.publish(Data::CauseLocalized(CauseLocalized { investigation: Some(so_far.clone()) })).await;
        so_far.fix_proposal = Some(FixProposal::default());
        self.publish(Data::FixProposed(FixProposed { investigation: Some(so_far) })).await;
    }
}

#[tokio::test]
async fn the_stages_make_a_verdict() {
    let mut service = Service::start(Config::default()).await;
    let mut opened = service.opened("put").await;
    assert_eq!((opened.trigger(), opened.state()), (Trigger::NewBucket, State::Running));
    let request =
        WatchInvestigationRequest { name: opened.name.replace("/till/", "/-/"), ..Default::default() };
    let mut watch = service.investigations().watch_investigation(request).await.unwrap().into_inner();

    opened.reproduction = Some(Reproduction::default());
    let generated = Data::TestsGenerated(TestsGenerated { investigation: Some(opened.clone()) });
    service.publish(generated.clone()).await;
    service.publish(generated).await;
    service.rank_and_verify(opened.clone(), vec![line("a.c:1", 0.9), line("b.c:2", 0.5)], culprit()).await;
    let finished = service.next("investigation.finished").await;
    assert_eq!((finished.state(), order(&finished)), (State::Verified, vec!["b.c:2", "a.c:1", "bbb", "aaa"]));
    let scores: Vec<f64> = finished.verdict.as_ref().unwrap().commits.iter().map(|it| it.score).collect();
    assert_eq!(scores, [0.3, 0.6], "no score is changed to make the list look sorted");
    let events: Vec<_> = finished.timeline.iter().map(|entry| entry.event.as_str()).collect();
    let stages = [
        "tests.generated",
        "fault.localized",
        "commits.ranked",
        "verification.finished",
        "cause.localized",
        "fix.proposed",
    ];
    assert_eq!(events, [&["investigation.opened"][..], &stages, &["investigation.finished"]].concat());
    assert_eq!(finished.timeline[2].outcome, Some(StageOutcome::partial("stack")));
    let mut last = None;
    while let Some(seen) = watch.message().await.unwrap() {
        last = Some(seen);
    }
    assert_eq!(last.as_ref(), Some(&finished));
}

#[tokio::test]
async fn labels_revise_the_verdict_without_a_second_end() {
    let mut service = Service::start(Config::default()).await;
    let opened = service.opened("put").await;
    service.rank_and_verify(opened.clone(), vec![line("a.c:1", 0.9), line("b.c:2", 0.5)], culprit()).await;
    service.next("investigation.finished").await;
    let labelled = RankedElement {
        judgement: inquest_proto::v1::element_label::Judgement::Faulty.into(),
        ..line("c.c:3", 9.0)
    };
    service.rank_and_verify(Investigation { revision: 2, ..opened.clone() }, vec![labelled], culprit()).await;
    let revised =
        eventually(async || Some(service.get(&opened.name).await).filter(|it| it.timeline.len() == 12)).await;
    assert_eq!((revised.revision, order(&revised)), (2, vec!["c.c:3", "b.c:2", "bbb", "aaa"]));
    // A later verification that proves nothing does not replace the culprit.
    let third = Investigation { revision: 3, ..opened.clone() };
    service.rank_and_verify(third, vec![line("b.c:2", 1.0)], Verification::default()).await;
    let kept =
        eventually(async || Some(service.get(&opened.name).await).filter(|it| it.timeline.len() == 17)).await;
    assert_eq!((kept.state(), order(&kept)), (State::Verified, vec!["b.c:2", "bbb", "aaa"]));
    let other = service.opened("other").await;
    service.cancel(&other.name).await;
    let mut service = service.restart(Config::default()).await;
    assert_eq!(service.next("investigation.finished").await.name, opened.name);
    assert_eq!(service.next("investigation.finished").await.name, other.name);
}

#[tokio::test]
async fn a_clean_label_takes_even_the_culprits_line_out_of_the_verdict() {
    let mut service = Service::start(Config::default()).await;
    let opened = service.opened("put").await;
    service.rank_and_verify(opened.clone(), vec![line("a.c:1", 0.9), line("b.c:2", 0.5)], culprit()).await;
    service.next("investigation.finished").await;
    let request = WatchInvestigationRequest { name: opened.name.clone(), follow_revisions: true };
    let mut watch = service.investigations().watch_investigation(request).await.unwrap().into_inner();
    assert_eq!(order(&watch.message().await.unwrap().unwrap())[0], "b.c:2");
    let (lines, clean_lines) = (vec![line("a.c:1", 0.9)], vec!["b.c:2".into()]);
    let localization = Some(Localization { lines, clean_lines, ..Default::default() });
    let investigation = Some(Investigation { revision: 2, localization, ..opened });
    service.publish(Data::FaultLocalized(FaultLocalized { investigation })).await;
    assert_eq!(order(&watch.message().await.unwrap().unwrap()), ["a.c:1", "bbb", "aaa"]);
}

#[tokio::test]
async fn labels_revise_a_cancelled_investigation_which_stays_cancelled() {
    let mut service = Service::start(Config::default()).await;
    let opened = service.opened("put").await;
    service.cancel(&opened.name).await;
    let labelled = Investigation { revision: 2, ..opened.clone() };
    service.rank_and_verify(labelled, vec![line("a.c:1", 0.9)], Verification::default()).await;
    let is_revised = |it: &Investigation| it.revision == 2 && !it.is_revising();
    let revised = eventually(async || Some(service.get(&opened.name).await).filter(is_revised)).await;
    assert_eq!((revised.state(), order(&revised)), (State::Cancelled, vec!["a.c:1", "aaa", "bbb"]));
}

#[tokio::test]
async fn without_a_culprit_the_verdict_says_what_verification_found() {
    let mut service = Service::start(Config::default()).await;
    for (function, finding, remaining, state, expected, words) in [
        (
            "a",
            Finding::Unspecified,
            vec![],
            State::Ranked,
            vec!["aaa", "bbb"],
            "leads with a chance of 60%, and is not verified",
        ),
        (
            "b",
            Finding::Ambiguous,
            vec!["bbb".to_owned()],
            State::Ranked,
            vec!["bbb", "aaa"],
            "leaves several commits possible",
        ),
        ("c", Finding::OlderThanGood, vec![], State::Inconclusive, vec![], "older than v0.9"),
    ] {
        let opened = service.opened(function).await;
        let outcome = Some(StageOutcome::partial("the search ran out of time"));
        let verification = Verification { finding: finding.into(), remaining, outcome, ..Default::default() };
        service.rank_and_verify(opened, Vec::new(), verification).await;
        let finished = service.next("investigation.finished").await;
        assert_eq!((finished.state(), order(&finished)), (state, expected));
        assert!(finished.verdict.unwrap().summary.contains(words));
    }
}

#[tokio::test]
async fn a_bucket_is_investigated_once_its_build_is_known() {
    let mut service = Service::start(Config::default()).await;
    service.submit_new(Report { origin: Origin::Generated.into(), ..report("generated", "1.10") }).await;
    let by_version = service.submit_new(report("put", "1.0")).await;
    service.submit(report("put", "1.10")).await;
    let by_id = service.submit_new(Report { build_id: "AB12".into(), ..report("get", "") }).await;
    assert!(
        by_version.match_command.contains("--version 1.0") && by_id.match_command.contains("--build-id ab12")
    );

    service.register("1.10", &[]).await;
    let opened = service.next("investigation.opened").await;
    // The trace is the one from the registered version, whose lines differ from the first report's.
    assert_eq!((opened.bucket.unwrap().id, opened.trace.unwrap().frames[0].line), (by_version.id, 14));
    let bucket = service.bucket(&by_version.name).await;
    assert_eq!((bucket.match_command, bucket.investigation), (String::new(), opened.name));
    service.register("1.0", &["ab12"]).await;
    assert_eq!(service.next("investigation.opened").await.bucket.unwrap().id, by_id.id);
    assert_eq!(service.list().await.len(), 2);
}

#[tokio::test]
async fn buckets_beyond_the_budget_wait_their_turn_by_hits() {
    let with_budget = |investigations_per_hour| Config { investigations_per_hour, ..Config::default() };
    let mut service = Service::start(with_budget(1)).await;
    service.opened("first").await;
    for function in ["rare", "common", "common"] {
        service.submit(report(function, "1.0")).await;
    }
    service.submit_new(report("last", "1.0")).await;
    assert_eq!(service.list().await.len(), 1);

    let mut service = service.restart(with_budget(2)).await;
    service.next("investigation.opened").await;
    let second = service.next("investigation.opened").await;
    assert!(second.bucket.unwrap().signature.contains("common"));
    assert_eq!(service.list().await[0].name, second.name);
}

#[tokio::test]
async fn a_request_is_checked_and_a_retry_opens_nothing_more() {
    let mut service = Service::start(Config { investigations_per_hour: 0, ..Config::default() }).await;
    let bucket = service.submit_new(report("put", "1.0")).await.name;
    let request = CreateInvestigationRequest {
        parent: PROGRAM.into(),
        bucket,
        request_id: "once".into(),
        ..Default::default()
    };
    let create = async |request| {
        service.investigations().create_investigation(request).await.map(|it| it.into_inner())
    };
    let refusal = create(request.clone()).await.unwrap_err();
    assert!(
        refusal.code() == Code::FailedPrecondition && refusal.message().contains("inquest builds register")
    );

    service.register("1.0", &[]).await;
    let first = eventually(async || create(request.clone()).await.ok()).await;
    assert_eq!(
        (first.trigger(), create(request.clone()).await.unwrap().name),
        (Trigger::Request, first.name.clone())
    );
    let endless =
        InvestigationOptions { budget: Some(Duration::from_secs(100_000).into()), ..Default::default() };
    for wrong in [
        CreateInvestigationRequest { options: Some(endless), ..request.clone() },
        CreateInvestigationRequest { parent: "projects/bank/programs/till".into(), ..request.clone() },
    ] {
        assert_eq!(create(wrong).await.unwrap_err().code(), Code::InvalidArgument);
    }
    assert_eq!(service.list().await.len(), 1);
}

#[tokio::test]
async fn a_cancelled_investigation_ignores_later_stages() {
    let mut service = Service::start(Config::default()).await;
    let opened = service.opened("put").await;
    let cancelled = service.cancel(&opened.name).await;
    assert_eq!(
        (cancelled.state(), &service.next("investigation.finished").await),
        (State::Cancelled, &cancelled)
    );
    service.rank_and_verify(opened.clone(), Vec::new(), culprit()).await;
    // Events are handled in order, so the stages' events have been handled once this build has.
    service.submit(report("other", "2.0")).await;
    service.register("2.0", &[]).await;
    service.next("investigation.opened").await;
    assert_eq!(service.cancel(&opened.name).await, cancelled);
}

#[tokio::test]
async fn the_deadline_ends_an_investigation_that_no_stage_answers() {
    let config = Config { budget: Duration::from_millis(1), extra_time: Duration::ZERO, ..Config::default() };
    let mut service = Service::start(config).await;
    service.opened("put").await;
    let finished = service.next("investigation.finished").await;
    assert_eq!(finished.state(), State::Inconclusive);
    assert!(finished.verdict.unwrap().summary.starts_with("The deadline passed during test generation."));
}

#[tokio::test]
async fn an_open_bucket_keeps_its_verdict_and_its_latest_investigation_however_old() {
    let config = Config::default();
    let mut service = Service::start(config.clone()).await;
    let verified = service.opened("put").await;
    service.rank_and_verify(verified.clone(), Vec::new(), culprit()).await;
    service.next("investigation.finished").await;
    let bucket = verified.bucket.unwrap().name;
    let mut later = Vec::new();
    for _ in 0..2 {
        let request = CreateInvestigationRequest {
            parent: PROGRAM.into(),
            bucket: bucket.clone(),
            ..Default::default()
        };
        let opened = service.investigations().create_investigation(request).await.unwrap().into_inner();
        later.push(service.cancel(&opened.name).await.name);
    }

    config.clock.advance(60 * DAY);
    service.submit(report("put", "1.0")).await;
    service.wait_until_counted().await;
    config.clock.advance(40 * DAY);
    let left = eventually(async || Some(service.list().await).filter(|list| list.len() < 3)).await;
    assert_eq!(left.iter().map(|it| &it.name).collect::<Vec<_>>(), [&later[1], &verified.name]);
}
