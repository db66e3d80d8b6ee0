//! Tests that Sentry releases become builds, and deploys become rings.

use inquest_tests::{Repo, Server};
use serde_json::Value;

use super::{Pipeline, VERSION_2, VERSION_3, VERSION_4, listed};

fn shop(server: &Server) -> Repo {
    let repo = Repo::init();
    repo.commit("Add the cart", &[("cart.py", "total = 0\n")]);
    server.client(["programs", "register", "shop", "--repo"]).arg(repo.path()).text();
    repo
}

/// Returns a build's commit and its rings.
#[track_caller]
fn build(server: &Server, version: &str) -> (String, Vec<String>) {
    let build = server.client(["builds", "show", version, "--program", "shop"]).json();
    let ring = |deployment: &Value| deployment["ring"].as_str().unwrap().to_owned();
    let rings = build["deployments"].as_array().into_iter().flatten().map(ring).collect();
    (build["commit"].as_str().unwrap().to_owned(), rings)
}

#[test]
fn each_version_of_sentry_cli_takes_a_release_from_its_start_to_its_deploy() {
    let server = Server::up(&[]);
    let (pipeline, repo) = (Pipeline::of(&server), shop(&server));
    repo.git(&["remote", "add", "origin", repo.path().to_str().unwrap()]);
    for (number, version) in [(2, VERSION_2), (3, VERSION_3), (4, VERSION_4)] {
        let cli = |line: &str| pipeline.cli(version, repo.path(), line).text();
        cli("info");
        for (minor, commits) in ["--auto", "--local", "--commit"].into_iter().enumerate() {
            let commit =
                repo.commit("Change the cart", &[("cart.py", &format!("total = {number}{minor}\n"))]);
            let (release, mut commits) = (format!("shop@{number}.{minor}"), commits.to_owned());
            if commits == "--commit" {
                repo.commit("Go on", &[]);
                commits = format!("--commit shop@{commit}");
            }
            cli(&format!("releases new {release}"));
            cli(&format!("releases set-commits {release} {commits}"));
            cli(&format!("releases finalize {release}"));
            cli(&match version {
                VERSION_4 => format!("release deploy {release} production blue"),
                _ => format!("deploys new --release {release} --env production --name blue"),
            });
            assert_eq!(
                build(&server, &format!("{number}.{minor}")),
                (commit, vec!["production".to_owned()]),
                "{commits}"
            );
        }
        assert!(cli("releases list").contains(&format!("{number}.2")));
        let list = if version == VERSION_4 { "release deploys" } else { "deploys list --release" };
        let deploys = cli(&format!("{list} shop@{number}.2"));
        assert!(deploys.contains("production") && deploys.contains("blue"), "{deploys}");
    }
}

#[test]
fn a_release_becomes_a_build_once_its_commit_and_its_program_are_known() {
    let (server, repo) = (Server::up(&[]), Repo::init());
    let pipeline = Pipeline::with_token(&server, "default", "write");
    let cli = |line: &str| pipeline.cli(VERSION_3, repo.path(), line);
    let first = repo.commit("Add the cart", &[("cart.py", "total = 0\n")]);
    for line in
        ["releases new shop@1.0", "deploys new -r shop@1.0 -e canary", "releases set-commits shop@1.0 --auto"]
    {
        cli(line).text();
    }
    let notes = || server.client(["builds", "list"]).fails_with(0);
    assert!(
        notes().contains("the release shop@1.0 is not a build yet: the program \"shop\" is not registered")
    );
    server.client(["programs", "register", "shop", "--repo"]).arg(repo.path()).text();
    assert_eq!((build(&server, "1.0"), notes()), ((first.clone(), vec!["canary".to_owned()]), String::new()));

    // Create a second release of the same commit, and releases that are named after a tag or a commit.
    cli("releases set-commits shop@1.0.1 --local").text();
    assert_eq!(build(&server, "1.0.1").0, first);
    let second = repo.commit("Change the cart", &[]);
    repo.git(&["tag", "v1.1"]);
    repo.commit("Go on", &[]);
    for name in ["shop@1.1", &second, "shop@1.2"] {
        cli(&format!("releases new --finalize {name}")).text();
    }
    assert_eq!([build(&server, "1.1").0, build(&server, &second).0], [second.clone(), second.clone()]);
    assert!(notes().contains("shop@1.2 is not a build yet: its commit is not known"));

    assert!(
        cli("releases set-commits shop@1.0 --local")
            .fails_with(1)
            .contains(&format!("registered at the commit {first}"))
    );
    assert!(cli("releases delete shop@1.0").fails_with(1).contains("is a registered build"));
    assert!(
        cli("deploys new -r shop@9 -e canary").fails_with(1).to_lowercase().contains("release not found")
    );
    cli("releases delete shop@1.2").text();
    cli("releases archive shop@1.1").text();

    // A build that `inquest` registers is also a release.
    server.client(["builds", "register", "--program", "shop", "--version", "2.0"]).text();
    cli("deploys new -r shop@2.0 -e world").text();
    assert_eq!(build(&server, "2.0").1, ["world"]);
    let listed = Pipeline::of(&server).cli(VERSION_3, repo.path(), "releases list --raw").text();
    assert_eq!(Vec::from_iter(listed.lines()), ["shop@2.0", &second, "shop@1.0.1", "shop@1.0"]);
}

#[test]
fn a_token_works_within_its_scopes_and_its_project() {
    let server = Server::up(&[]);
    let repo = shop(&server);
    server.client(["projects", "create", "other"]).text();
    let refusal = |pipeline: &Pipeline, line| pipeline.cli(VERSION_3, repo.path(), line).fails_with(1);
    let reader = Pipeline::with_token(&server, "default", "read,ingest");
    for line in ["releases new shop@1", "debug-files upload .", "sourcemaps upload ."] {
        assert!(refusal(&reader, line).contains("the token lacks the scope write"), "{line}");
    }
    let writer = Pipeline::with_token(&server, "default", "write");
    assert!(refusal(&writer, "releases list").contains("the token lacks the scope read"));
    assert!(
        refusal(&writer, "releases new -p other shop@1")
            .contains("belongs to the project default, not to other")
    );
    assert!(
        refusal(&writer, "releases new -p shpo shop@1")
            .contains("neither a project nor a registered program")
    );
    assert!(
        refusal(&Pipeline { token: "guess".into(), ..Pipeline::of(&server) }, "info")
            .contains("the token is unknown")
    );

    // A Sentry project may correspond to an Inquest program.
    writer.cli(VERSION_2, repo.path(), "releases set-commits -p shop 1.0 --local").text();
    assert_eq!(listed(&server, &["builds", "list", "--program", "shop"], "builds", "version"), ["1.0"]);
    let stranger = Pipeline::with_token(&server, "other", "read,write");
    assert_eq!(stranger.call("organizations/acme/releases/1.0/", &[]).status, 404);
    assert_eq!(stranger.call("organizations/acme/repos/", &[]).body, "[]");
    let administrator = Pipeline { token: server.token.clone(), ..stranger };
    administrator.cli(VERSION_3, repo.path(), "releases new web@3").text();
    administrator.cli(VERSION_3, repo.path(), "releases finalize web@3").text();
    assert_eq!(administrator.cli(VERSION_3, repo.path(), "releases list --raw").text(), "web@3\n");
}
