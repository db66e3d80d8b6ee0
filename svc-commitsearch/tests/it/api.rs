//! Tests of the gRPC API for programs, builds and searches.

use std::os::unix::fs::symlink;

use inquest_commitsearch::{MAX_SNAPSHOT_BYTES, Repository};
use inquest_platform::testing::Events;
use inquest_platform::{Access, Role, TokenRecord, connect};
use inquest_proto::FieldMask;
use inquest_proto::names::ProjectName;
use inquest_proto::v1::commit_search_service_client::CommitSearchServiceClient;
use inquest_proto::v1::event::Data;
use inquest_proto::v1::token::Scope;
use inquest_proto::v1::*;
use tonic::{Code, Status};

use crate::harness::{Harness, PROGRAM, PROJECT, Site, build};

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(answer: Result<T, Status>, code: Code, words: &str) {
    let status = answer.unwrap_err();
    assert!(status.code() == code && status.message().contains(words), "{status}");
}

fn search_request(symptom: &str, good: &str, bad: &str) -> SearchCommitsRequest {
    let (symptom, good, bad) = (symptom.into(), good.into(), bad.into());
    SearchCommitsRequest { parent: PROGRAM.into(), symptom, good, bad, ..Default::default() }
}

async fn search(
    harness: &mut Harness,
    symptom: &str,
    good: &str,
    bad: &str,
) -> Result<CommitRanking, Status> {
    Ok(harness.client.search_commits(search_request(symptom, good, bad)).await?.into_inner())
}

#[tokio::test]
async fn programs_are_created_once_listed_and_moved() {
    let site = Site::new();
    let mut harness = site.serve().await;
    let first = harness.create_program("ledger", site.repository(), "r1").await.unwrap();
    assert_eq!(harness.create_program("ledger", site.repository(), "r1").await.unwrap(), first);
    assert_refused(
        harness.create_program("ledger", site.repository(), "").await,
        Code::AlreadyExists,
        "ledger",
    );
    harness.create_program("@shop/cart", site.repository(), "").await.unwrap();

    let mut request = ListProgramsRequest { parent: PROJECT.into(), page_size: 1, ..Default::default() };
    let page = harness.client.list_programs(request.clone()).await.unwrap().into_inner();
    assert_eq!(page.programs[0].name, "projects/shop/programs/%40shop%2Fcart");
    request.page_token = page.next_page_token;
    assert_eq!(harness.client.list_programs(request).await.unwrap().into_inner().programs[0], first);

    site.git(&["clone", "-q", "--bare", ".", "../ledger.git"]);
    let moved = Program { repository: site.path("listed/ledger.git").to_str().unwrap().into(), ..first };
    let mut request = UpdateProgramRequest { program: Some(moved.clone()), update_mask: None };
    harness.client.update_program(request.clone()).await.unwrap();
    let stored = harness.client.get_program(GetProgramRequest { name: PROGRAM.into() }).await.unwrap();
    assert_eq!(stored.into_inner(), moved);
    request.update_mask = Some(FieldMask { paths: vec!["id".into()] });
    assert_refused(harness.client.update_program(request).await, Code::InvalidArgument, "update_mask");
}

#[tokio::test]
async fn only_repositories_below_the_listed_directories_are_read() {
    let site = Site::new();
    site.git(&["clone", "-q", ".", "../../listed-not"]);
    site.git(&["-C", "../../listed-not", "worktree", "add", "-q", "--detach", "../listed/tree"]);
    symlink(site.path("listed-not"), site.path("listed/link")).unwrap();
    let mut harness = site.serve().await;
    for path in
        ["listed-not", "absent", "listed/link", "listed/link/absent", "listed/../listed-not", "listed/tree"]
    {
        assert_refused(
            harness.create_program("p", site.path(path), "").await,
            Code::FailedPrecondition,
            "operator",
        );
    }
    let absent = harness.create_program("p", site.path("listed/absent"), "").await;
    assert_refused(absent, Code::FailedPrecondition, "No such file");
    assert_refused(harness.create_program("p", "ledger".into(), "").await, Code::InvalidArgument, "absolute");

    // A path that was allowed is checked again at each use.
    symlink(site.repository(), site.path("listed/current")).unwrap();
    harness.create_program("ledger", site.path("listed/current"), "").await.unwrap();
    std::fs::rename(site.path("listed/link"), site.path("listed/current")).unwrap();
    assert_refused(harness.create_build(build("1", "HEAD"), "").await, Code::FailedPrecondition, "operator");
}

#[tokio::test]
async fn a_build_is_published_with_its_manifest_and_snapshot_and_survives_a_restart() {
    let site = Site::new();
    let head = site.filler("a");
    let mut harness = site.serve_ledger().await;
    let old = harness.register("1.0", "v1").await;
    let wanted = Build { build_ids: vec!["AB12".into()], ..build("2.0 beta/1", "main") };
    let new = harness.create_build(wanted, "").await.unwrap();
    assert_eq!((&new.commit, &new.previous_build, new.build_ids[0].as_str()), (&head, &old.name, "ab12"));
    assert_eq!(new.manifest.as_ref().unwrap().binary, "ledger");

    let platform = harness.running.platform.clone();
    let stored =
        platform.blobs().get(&ProjectName::parse(PROJECT).unwrap(), new.snapshot.as_ref().unwrap()).await;
    let repository = Repository::open(&site.repository()).unwrap();
    let snapshot = repository.snapshot(repository.resolve("main").unwrap(), MAX_SNAPSHOT_BYTES).unwrap();
    assert_eq!(stored.unwrap(), snapshot.tar_gz);
    let mut events = Events::of(&platform, "shop").await;
    for build in [&old, &new] {
        let expected = Data::BuildRegistered(BuildRegistered { build: Some(build.clone()) });
        assert_eq!(events.next("build.registered").await, expected);
    }

    drop((events, platform));
    harness.running.shutdown().await.unwrap();
    let restarted = site.serve().await;
    let mut client = restarted.client.clone();
    assert_eq!(client.get_build(GetBuildRequest { name: new.name.clone() }).await.unwrap().into_inner(), new);
    let all = ListBuildsRequest { parent: format!("{PROJECT}/programs/-"), ..Default::default() };
    assert_eq!(client.list_builds(all).await.unwrap().into_inner().builds, [new, old]);
}

#[tokio::test]
async fn a_version_cannot_be_registered_again_with_other_content() {
    let site = Site::new();
    let mut harness = site.serve_ledger().await;
    let first = harness.create_build(build("1.0", "HEAD"), "r1").await.unwrap();
    site.filler("a");
    assert_eq!(harness.create_build(build("1.0", "HEAD"), "r1").await.unwrap(), first);
    assert_eq!(harness.register("1.0", "v1").await, first);
    assert_refused(
        harness.create_build(build("1.0", "HEAD"), "r2").await,
        Code::AlreadyExists,
        &first.commit,
    );
    let other = Build { manifest_text: "program = \"x\"".into(), ..build("1.0", "v1") };
    assert_refused(harness.create_build(other, "").await, Code::AlreadyExists, "another manifest");
}

#[tokio::test]
async fn a_build_that_cannot_be_used_is_refused_with_the_cause() {
    let site = Site::new();
    let mut harness = site.serve().await;
    assert_refused(harness.create_build(build("1", "HEAD"), "").await, Code::NotFound, "not registered");
    harness.create_program("ledger", site.repository(), "").await.unwrap();
    site.write("inquest.toml", "program = \"ledger\"\nbild = \"make\"\n");
    site.commit("Mistype");
    let cases = [
        (build("", "v1"), Code::InvalidArgument, "build.version"),
        (build("1", ""), Code::InvalidArgument, "build.commit"),
        (build("1", "v9"), Code::FailedPrecondition, "\"v9\""),
        (build("1", "HEAD"), Code::FailedPrecondition, "line 2: unknown key `bild`"),
        (
            Build { build_ids: vec!["xyz".into()], ..build("1", "v1") },
            Code::InvalidArgument,
            "build.build_ids",
        ),
        (
            Build { manifest_text: "[".into(), ..build("1", "v1") },
            Code::InvalidArgument,
            "build.manifest_text",
        ),
    ];
    for (build, code, words) in cases {
        assert_refused(harness.create_build(build, "").await, code, words);
    }
    let given = Build { manifest_text: "program = \"given\"".into(), ..build("1", "HEAD") };
    assert_eq!(harness.create_build(given, "").await.unwrap().manifest.unwrap().program, "given");
}

#[tokio::test]
async fn a_search_covers_what_the_failing_build_has_and_the_previous_one_lacks() {
    let site = Site::new();
    let mut harness = site.serve_ledger().await;
    assert_refused(search(&mut harness, "slot", "", "").await, Code::FailedPrecondition, "no build");
    let before = site.edit("SIZE", "SLOTS", "Before");
    site.filler("a");
    let inside = site.edit("slot >=", "slot >", "Inside");
    site.edit("cells[slot]", "cells[slot + 1]", "Never deployed");
    // Builds need not be registered in order.
    harness.register("3", &inside).await;
    harness.register("2", &before).await;

    let subjects =
        |ranking: &CommitRanking| ranking.suspects.iter().map(|s| s.subject.clone()).collect::<Vec<_>>();
    let ranking = search(&mut harness, "bad slot", "2", "3").await.unwrap();
    assert_eq!(
        (ranking.good_label.as_str(), subjects(&ranking)),
        ("build 2", vec!["Inside".into(), "a".into()])
    );
    let newest = search(&mut harness, "bad slot", "", "").await.unwrap();
    assert_eq!((newest.good_label.as_str(), subjects(&newest)), ("v1", vec!["Before".into()]));
    assert_eq!(search(&mut harness, "bad slot", "3", "main").await.unwrap().candidate_count, 1);
    assert_refused(search(&mut harness, "slot", "3", "2").await, Code::FailedPrecondition, "swapped");
    assert_refused(
        search(&mut harness, &"x".repeat((1 << 20) + 1), "", "").await,
        Code::InvalidArgument,
        "1 MiB",
    );
}

#[tokio::test]
async fn after_a_rebase_the_previous_build_still_bounds_the_search() {
    let site = Site::new();
    let mut harness = site.serve_ledger().await;
    let shared = site.filler("shared");
    site.filler("released");
    harness.register("1", "HEAD").await;
    site.git(&["reset", "-q", "--hard", &shared]);
    site.filler("rewritten");
    harness.register("2", "HEAD").await;
    let ranking = search(&mut harness, "anything", "", "").await.unwrap();
    assert_eq!((ranking.good, ranking.candidate_count), (shared, 1));
    assert!(ranking.outcome.unwrap().detail.contains("is not an ancestor"));
}

#[tokio::test]
async fn a_token_needs_its_project_and_scope() {
    let site = Site::new();
    let harness = site.serve_ledger().await;
    for (project, may_read) in [("shop", true), ("other", false)] {
        let secret = Access::new_secret();
        let token = Token {
            name: format!("projects/{project}/tokens/t"),
            scopes: vec![Scope::Read.into()],
            ..Default::default()
        };
        let record =
            TokenRecord { token, role: Role::Project.into(), project: project.into(), retire_time: None };
        harness.running.platform.access().install(&secret, &record).await.unwrap();
        let mut client =
            CommitSearchServiceClient::new(connect(&harness.running.grpc.to_string(), &secret).unwrap());

        let reads = [
            client.get_program(GetProgramRequest { name: PROGRAM.into() }).await.err(),
            client
                .list_programs(ListProgramsRequest { parent: PROJECT.into(), ..Default::default() })
                .await
                .err(),
            client.get_build(GetBuildRequest { name: format!("{PROGRAM}/builds/1") }).await.err(),
            client
                .list_builds(ListBuildsRequest { parent: PROGRAM.into(), ..Default::default() })
                .await
                .err(),
            client.search_commits(search_request("slot", "", "")).await.err(),
            client.get_alert(GetAlertRequest { name: format!("{PROGRAM}/alerts/1") }).await.err(),
            client
                .list_alerts(ListAlertsRequest { parent: PROGRAM.into(), ..Default::default() })
                .await
                .err(),
        ];
        let program = Some(Program { name: PROGRAM.into(), ..Program::default() });
        let create =
            CreateProgramRequest { parent: PROJECT.into(), program_id: "p".into(), ..Default::default() };
        let writes = [
            client.create_program(create).await.err(),
            client.update_program(UpdateProgramRequest { program, update_mask: None }).await.err(),
            client
                .create_build(CreateBuildRequest { parent: PROGRAM.into(), ..Default::default() })
                .await
                .err(),
            client
                .deploy_build(DeployBuildRequest {
                    name: format!("{PROGRAM}/builds/1"),
                    ..Default::default()
                })
                .await
                .err(),
            client
                .confirm_culprit(ConfirmCulpritRequest { parent: PROGRAM.into(), ..Default::default() })
                .await
                .err(),
            client
                .import_review_comments(ImportReviewCommentsRequest {
                    parent: PROGRAM.into(),
                    comments: Vec::new(),
                })
                .await
                .err(),
        ];
        let is_denied =
            |error: Option<Status>| error.is_some_and(|status| status.code() == Code::PermissionDenied);
        assert_eq!((reads.map(is_denied), writes.map(is_denied)), ([!may_read; 7], [true; 6]));
    }
}
