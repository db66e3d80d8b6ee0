//! Tests repositories that are given as a URL.

use std::fs;

use inquest_tests::{Listener, Repo, Server, files_containing, inquest};

use crate::commits::{TRACE, shop};

const CREDENTIALS: &str = "ci:open%2Fsesame";
const AUTHORIZATION: &str = "Basic Y2k6b3Blbi9zZXNhbWU=";

/// Serves a repository at `/shop/app.git` with git's dumb HTTP protocol, and requires a password.
fn host(repo: &Repo) -> Listener {
    let root = repo.path().to_owned();
    Listener::start(move |request| {
        if request.headers.get("authorization").is_none_or(|given| given != AUTHORIZATION) {
            return ("401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"git\"", Vec::new());
        }
        Repo::git_in(&root, &["update-server-info"]);
        let inside = request.path.strip_prefix("/shop/app.git/").and_then(|path| path.split('?').next());
        match inside.and_then(|path| fs::read(root.join(".git").join(path)).ok()) {
            Some(content) => ("200 OK", content),
            None => ("404 Not Found", Vec::new()),
        }
    })
}

#[test]
fn a_url_is_mirrored_and_its_password_is_not_stored() {
    let ((repo, culprit), cache) = (shop(), tempfile::tempdir().unwrap());
    let host = host(&repo);
    let suspects = |credentials: &str| {
        let url = format!("http://{credentials}@{}/shop/app.git", host.address);
        inquest(["suspects", "-", "--good", "v1", "--repo", &url])
            .env("INQUEST_CACHE", cache.path())
            .stdin(TRACE)
    };
    let refusal = suspects("ci:wrong-sesame").fails_with(1);
    assert!(refusal.contains("Authentication failed") && !refusal.contains("sesame"), "{refusal}");
    assert_eq!(suspects(CREDENTIALS).json()["commits"][0]["sha"], culprit);
    let newer = repo.commit("Later", &[("later.txt", "a")]);
    assert_eq!(suspects(CREDENTIALS).json()["bad"], newer);
    assert_eq!(files_containing("sesame", [cache.path()]), "");

    repo.git(&["branch", "--move", "renamed"]);
    let newest = repo.commit("On the new default branch", &[("later.txt", "b")]);
    assert_eq!(suspects(CREDENTIALS).json()["bad"], newest);
}

#[test]
fn a_redirect_is_refused_with_advice() {
    let (host, cache) = (
        Listener::start(|_| ("301 Moved Permanently\r\nLocation: /new.git", Vec::new())),
        tempfile::tempdir().unwrap(),
    );
    for (path, advice) in [("app", "add .git to the URL"), ("app.git", "give the repository's new URL")] {
        let call = inquest(["suspects", "-", "--repo", &format!("http://{}/{path}", host.address)]);
        let refusal = call.env("INQUEST_CACHE", cache.path()).stdin(TRACE).fails_with(1);
        assert!(refusal.contains(advice), "{refusal}");
    }
}

#[test]
fn a_server_fetches_from_listed_hosts_alone_and_never_shows_the_password() {
    let (repo, culprit) = shop();
    let (host, unlisted) = (host(&repo), Listener::start(|_| ("404 Not Found", Vec::new())));
    let server = Server::up(&["--repository-hosts", &format!("{}/shop", host.address)]);
    let call = |line: &str| server.client(line.split(' ')).dir(repo.path());
    for place in [format!("{}/shop/app.git", unlisted.address), format!("{}/shopping/app.git", host.address)]
    {
        let refusal =
            call(&format!("programs register shop --repo http://{CREDENTIALS}@{place}")).fails_with(1);
        assert!(refusal.contains("--repository-hosts") && !refusal.contains("sesame"), "{refusal}");
    }
    assert!(unlisted.requests.try_recv().is_err() && host.requests.try_recv().is_err());

    let url = format!("http://{CREDENTIALS}@{}/shop/app.git", host.address);
    let registered =
        call("builds register --program shop --version 1 --commit v1").env("INQUEST_REPO", &url).run();
    assert!(registered.code == Some(0) && !format!("{registered:?}").contains("sesame"), "{registered:?}");
    assert_eq!(call("programs show shop").json()["repository"], url.replace(&format!("{CREDENTIALS}@"), ""));
    let newer = repo.commit("Later", &[("later.txt", "a")]);
    assert_eq!(call("builds register --program shop --version 2").json()["commit"], newer);
    assert_eq!(call("suspects - --program shop").stdin(TRACE).json()["commits"][0]["sha"], culprit);
}

#[test]
fn passwords_in_a_backup_are_encrypted_and_need_the_secrets_key() {
    const KEY: &str = "--secrets-key=a-key-that-the-operator-keeps";
    let ((repo, _), directory) = (shop(), tempfile::tempdir().unwrap());
    let host = host(&repo);
    let (hosts, url) = (
        format!("--repository-hosts={}", host.address),
        format!("http://{CREDENTIALS}@{}/shop/app.git", host.address),
    );
    let register = |server: &Server| {
        server.client(["builds", "register", "--program=shop", "--version=1", "--commit=v1"]).run()
    };
    let restored = |args: &[&str]| {
        let server = Server::up(args);
        server.client(["restore", "all", "--replace"]).dir(&directory).text();
        server
    };
    let old = Server::up(&[&hosts, KEY]);
    old.client(["programs", "register", "shop", "--repo", &url]).text();
    old.client(["backup", "all"]).dir(&directory).text();

    let stranger = restored(&[&hosts]);
    assert_eq!(files_containing("sesame", [&stranger, &old].map(|server| server.processes[0].data())), "");
    assert!(register(&stranger).stderr.contains("inquest programs update shop --repo"));
    stranger.client(["programs", "update", "shop", "--repo", &url]).text();
    assert_eq!(register(&stranger).code, Some(0));
    assert_eq!(register(&restored(&[&hosts, KEY])).code, Some(0));
}

#[test]
fn a_project_cannot_read_a_repository_that_another_has_registered() {
    let ((repo, _), (own, _), elsewhere) = (shop(), shop(), tempfile::tempdir().unwrap());
    let (host, work_tree) = (host(&repo), elsewhere.path().join("tree"));
    Repo::git_in(repo.path(), &["worktree", "add", "--detach", work_tree.to_str().unwrap()]);
    let (path, url) =
        (repo.path().to_str().unwrap(), format!("http://{CREDENTIALS}@{}/shop/app.git", host.address));
    let mut server = Server::up(&["--repository-hosts", &host.address]);
    let register = |server: &Server, project: &str, program: &str, repository: &str| {
        server.client(["programs", "register", program, "--project", project, "--repo", repository]).run()
    };
    server.client(["projects", "create", "rival"]).text();
    for (program, repository) in [("a", path), ("b", path), ("c", &url)] {
        assert_eq!(register(&server, "default", program, repository).code, Some(0));
    }

    let spellings = [path, work_tree.to_str().unwrap(), &url, &url.replace("app.git", "App/")];
    for repository in spellings {
        let refusal = register(&server, "rival", "a", repository).stderr;
        assert!(refusal.contains("another project has registered"), "{repository}: {refusal}");
    }
    assert_eq!(register(&server, "rival", "own", own.path().to_str().unwrap()).code, Some(0));
    let as_source = ["builds", "register", "--project=rival", "--program=own", "--version=1", "--source"];
    let refusal = server.client(as_source).arg(format!("{path}=HEAD")).dir(own.path()).fails_with(1);
    assert!(refusal.contains("another project has registered"), "{refusal}");

    // Another project may register a repository once no program uses it.
    server.client(["programs", "update", "c", "--repo", path]).text();
    assert_eq!(register(&server, "rival", "c", &url).code, Some(0));
    server.processes[0].set_env("INQUEST_SHARE_REPOSITORIES", "true");
    server.processes[0].restart();
    assert_eq!(register(&server, "rival", "a", path).code, Some(0));
}
