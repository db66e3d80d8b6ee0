//! Tests the source snapshots of builds: submodules, Git LFS files, and recreating a snapshot that has expired.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use inquest_tests::{Listener, Process, Received, Repo, Server, inquest};
use serde_json::{Value, json};

use crate::{chain, commits, subject::Subject};

const CREDENTIALS: &str = "ci:sesame";
const AUTHORIZATION: &str = "Basic Y2k6c2VzYW1l";
const NOT_FOUND: (&str, Vec<u8>) = ("404 Not Found", Vec::new());

/// Serves repositories at `/shop/NAME.git` with git's dumb HTTP protocol and the LFS batch API. `link` maps the host's
/// own URL for an LFS object to the URL that the client receives.
fn host(
    repos: &[(&str, &Repo)],
    needs_password: bool,
    link: impl Fn(String) -> String + Send + 'static,
) -> Listener {
    let roots: HashMap<String, PathBuf> =
        repos.iter().map(|(name, repo)| (name.to_string(), repo.path().to_owned())).collect();
    Listener::start(move |request| {
        if needs_password && request.headers.get("authorization").is_none_or(|given| given != AUTHORIZATION) {
            return ("401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"git\"", Vec::new());
        }
        let path =
            request.path.split('?').next().and_then(|path| path.strip_prefix("/shop/")?.split_once(".git/"));
        let Some((name, inside, root)) =
            path.and_then(|(name, inside)| Some((name, inside, roots.get(name)?)))
        else {
            return NOT_FOUND;
        };
        if inside == "info/lfs/objects/batch" {
            return (
                "200 OK",
                batch(request, &format!("http://{}/shop/{name}.git", request.headers["host"]), &link),
            );
        }
        Repo::git_in(root, &["update-server-info"]);
        fs::read(root.join(".git").join(inside)).map_or(NOT_FOUND, |content| ("200 OK", content))
    })
}

fn batch(request: &Received, repository: &str, link: impl Fn(String) -> String) -> Vec<u8> {
    let offer = |object: &Value| {
        let oid = object["oid"].as_str().unwrap();
        let href = link(format!("{repository}/lfs/objects/{}/{}/{oid}", &oid[..2], &oid[2..4]));
        json!({ "oid": oid, "size": object["size"], "actions": { "download": { "href": href } } })
    };
    let asked: Value = serde_json::from_slice(&request.body).unwrap();
    json!({ "objects": asked["objects"].as_array().unwrap().iter().map(offer).collect::<Value>() })
        .to_string()
        .into()
}

/// Creates a repository that stores `data/table.bin` in Git LFS.
fn with_lfs(content: &str) -> Repo {
    let repo = Repo::init();
    repo.git(&["lfs", "install", "--local", "--skip-repo"]);
    repo.git(&["lfs", "track", "*.bin"]);
    repo.commit("Add a table", &[("data/table.bin", content)]);
    assert!(repo.git(&["show", "HEAD:data/table.bin"]).contains("oid sha256:"));
    repo
}

/// Commits a submodule whose URL is `url`, without cloning it.
fn add_submodule(repo: &Repo, path: &str, url: &str, submodule: &Repo) {
    for (key, value) in [("path", path), ("url", url)] {
        repo.git(&["config", "--file", ".gitmodules", &format!("submodule.{path}.{key}"), value]);
    }
    fs::create_dir_all(repo.path().join(path)).unwrap();
    let link = format!("160000,{},{path}", submodule.git(&["rev-parse", "HEAD"]));
    repo.git(&["update-index", "--add", "--cacheinfo", &link]);
    repo.commit("Add a submodule", &[]);
}

/// A registered build and its unpacked snapshot.
struct Registered {
    problems: String,
    files: tempfile::TempDir,
}

impl Registered {
    fn new(server: &Server, repository: &str) -> Self {
        let register = "builds register --program shop --version 1 --commit main".split(' ');
        let build = server.client(register).env("INQUEST_REPO", repository).json();
        assert!(!build.to_string().contains("sesame"), "{build}");
        let files = tempfile::tempdir().unwrap();
        let blob = build["snapshot"]["name"].as_str().unwrap();
        server.client(["blobs", "download", blob, "--out", "snapshot.tar.gz"]).dir(files.path()).json();
        assert!(
            Command::new("tar")
                .args(["xf", "snapshot.tar.gz"])
                .current_dir(&files)
                .status()
                .unwrap()
                .success()
        );
        let problems =
            build["snapshotProblems"].as_array().into_iter().flatten().map(|it| it.as_str().unwrap());
        Self { problems: problems.collect::<Vec<_>>().join("\n"), files }
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.files.path().join(path)).unwrap_or_default()
    }
}

/// Starts a server that may fetch repositories below `/shop` on these hosts, and may read no local directory.
fn server_allowing(hosts: &[&Listener]) -> Server {
    let hosts: Vec<_> = hosts.iter().map(|host| format!("{}/shop", host.address)).collect();
    up(&["--repository-hosts", &hosts.join(",")])
}

/// Starts a server. Unlike `Server::up`, it does not allow repositories in the temporary directory.
fn up(args: &[&str]) -> Server {
    let process = Process::start(inquest(["up"].iter().chain(args)));
    Server { token: process.ready["token"].as_str().unwrap().to_owned(), processes: vec![process] }
}

fn url(host: &Listener, name: &str) -> String {
    format!("http://{}/shop/{name}.git", host.address)
}

fn with_password(url: &str) -> String {
    url.replace("://", &format!("://{CREDENTIALS}@"))
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[test]
fn submodules_and_lfs_files_are_fetched_and_the_password_stays_with_its_host() {
    let (app, sibling, foreign) = (with_lfs("app's table"), Repo::init(), with_lfs("foreign table"));
    let (own_host, other_host) = (
        host(&[("app", &app), ("sibling", &sibling)], true, |link| link),
        host(&[("foreign", &foreign)], false, |link| link),
    );
    add_submodule(&sibling, "deep", &url(&other_host, "foreign"), &foreign);
    sibling.commit("Pin this", &[("part.c", "int pinned;")]);
    add_submodule(&app, "deps/sibling", "../sibling.git", &sibling);
    // No branch has the pinned commit any more.
    sibling.git(&["reset", "-q", "--hard", "HEAD~"]);

    let build =
        Registered::new(&server_allowing(&[&own_host, &other_host]), &with_password(&url(&own_host, "app")));
    assert_eq!(build.problems, "");
    assert_eq!(build.read("data/table.bin"), "app's table");
    assert_eq!(build.read("deps/sibling/part.c"), "int pinned;");
    assert_eq!(build.read("deps/sibling/deep/data/table.bin"), "foreign table");
    assert!(other_host.requests.try_iter().all(|request| !request.headers.contains_key("authorization")));
}

#[test]
fn no_committed_file_leads_the_server_to_an_unlisted_host_or_directory() {
    let (app, library, unlisted) = (with_lfs("table"), Repo::init(), Listener::start(|_| NOT_FOUND));
    let own_host = host(&[("app", &app)], true, |link| link);
    library.commit("Start", &[("lib.c", "int secret;")]);
    add_submodule(&app, "by-host", &url(&unlisted, "library"), &library);
    add_submodule(&app, "by-path", text(library.path()), &library);
    add_submodule(&app, "by-file-url", &format!("file://{}", text(library.path())), &library);
    add_submodule(&app, "by-way-up", "../../other/library.git", &library);
    app.commit(
        "Move the objects",
        &[(".lfsconfig", &format!("[lfs]\nurl = {}/info/lfs\n", url(&unlisted, "app")))],
    );

    let build = Registered::new(&server_allowing(&[&own_host]), &with_password(&url(&own_host, "app")));
    let advice = [
        ("by-host", "--repository-hosts"),
        ("by-path", "--repositories"),
        ("by-file-url", "--repositories"),
        ("by-way-up", "--repository-hosts"),
        ("data/table.bin", "--repository-hosts"),
    ];
    for (path, flag) in advice {
        assert!(
            build.problems.lines().any(|line| line.contains(path) && line.ends_with(flag)),
            "{}",
            build.problems
        );
        assert_eq!(build.read(&format!("{path}/lib.c")), "");
    }
    assert!(build.read("data/table.bin").contains("oid sha256:"));
    assert!(unlisted.requests.try_recv().is_err());
    assert!(own_host.requests.try_iter().all(|request| request.path.starts_with("/shop/")));
}

#[test]
fn lfs_links_and_redirects_must_be_listed_and_content_must_match_its_hash() {
    let (app, unlisted) = (with_lfs("table"), Listener::start(|_| NOT_FOUND));
    let redirect = format!("302 Found\r\nLocation: http://{}/shop/object?signature=sesame", unlisted.address);
    let redirect: &str = redirect.leak();
    let storage = Listener::start(move |request| match request.path.as_str() {
        "/shop/right" => ("200 OK", "table".into()),
        "/shop/wrong" => ("200 OK", "cable".into()),
        _ => (redirect, Vec::new()),
    });
    let cases = [
        (format!("http://{}/shop/object", unlisted.address), "--repository-hosts"),
        (format!("http://{}/shop/moved", storage.address), "--repository-hosts"),
        (format!("http://{}/shop/wrong", storage.address), "does not match its hash"),
        (format!("http://{}/shop/right", storage.address), ""),
    ];
    for (link, problem) in cases {
        let own_host = host(&[("app", &app)], true, move |_| link.clone());
        let build =
            Registered::new(&server_allowing(&[&own_host, &storage]), &with_password(&url(&own_host, "app")));
        assert!(build.problems.ends_with(problem), "{}", build.problems);
        assert_eq!(build.read("data/table.bin") == "table", problem.is_empty(), "{}", build.problems);
    }
    assert!(unlisted.requests.try_recv().is_err());
    assert!(storage.requests.try_iter().all(|request| !request.headers.contains_key("authorization")));
}

#[test]
fn a_local_clone_gives_its_own_lfs_objects_and_listed_directories_give_submodules() {
    let (app, library) = (with_lfs("table"), with_lfs("library's table"));
    let relative = format!("../{}", library.path().file_name().unwrap().to_str().unwrap());
    add_submodule(&app, "library", &relative, &library);
    let server = up(&["--repositories", text(app.path()), "--repositories", text(library.path())]);
    let build = Registered::new(&server, text(app.path()));
    assert_eq!(build.problems, "");
    assert_eq!(
        (build.read("data/table.bin"), build.read("library/data/table.bin")),
        ("table".into(), "library's table".into())
    );
}

#[test]
fn an_ssh_remote_is_asked_where_its_lfs_objects_are() {
    let (app, tools) = (with_lfs("table"), tempfile::tempdir().unwrap());
    let storage = Listener::start(|_| ("200 OK", "table".into()));
    let link = format!("http://{}/shop/object", storage.address);
    let lfs_host = host(&[("app", &app)], true, move |_| link.clone());
    let told = json!({ "href": format!("{}/info/lfs", url(&lfs_host, "app")), "header": { "Authorization": AUTHORIZATION } });
    // This script stands in for ssh, and answers the two commands that a git server has.
    let script = format!(
        "case \"$*\" in\n*'git@127.0.0.1 git-lfs-authenticate shop/app.git download') echo '{told}' ;;\n\
         *git-upload-pack*) exec git upload-pack '{}' ;;\n*) exit 1 ;;\nesac\n",
        text(app.path())
    );
    fs::write(tools.path().join("ssh"), script).unwrap();
    let hosts =
        format!("--repository-hosts=127.0.0.1/shop,{}/shop,{}/shop", lfs_host.address, storage.address);
    let mut server = Server::up(&[&hosts]);
    server.processes[0].set_env("GIT_SSH_COMMAND", &format!("sh {}/ssh", text(tools.path())));
    server.processes[0].restart();
    let build = Registered::new(&server, "git@127.0.0.1:shop/app.git");
    assert_eq!((build.read("data/table.bin"), build.problems), ("table".into(), String::new()));
}

/// Deletes a build's snapshot file, as the server does when it expires, and returns the file's path.
fn expire_snapshot(server: &Server, program: &str, version: &str) -> PathBuf {
    let build = server.client(["builds", "show", version, "--program", program]).json();
    let hash = build["snapshot"]["name"].as_str().unwrap().rsplit('/').next().unwrap();
    let found =
        Command::new("find").arg(server.processes[0].data()).args(["-name", &format!("*.{hash}")]).output();
    let file = PathBuf::from(String::from_utf8(found.unwrap().stdout).unwrap().trim_end());
    fs::remove_file(&file).unwrap();
    file
}

#[test]
fn an_expired_snapshot_is_recreated_before_tests_are_generated() {
    let (server, subject) = (Server::up(&[]), Subject::new());
    chain::register(&server, &subject);
    let file = expire_snapshot(&server, "tally", "1.1");
    chain::report(&server, &subject);
    chain::assert_solved(&server, &subject);
    assert!(file.exists(), "the same commit gives the same blob");
}

#[test]
fn an_expired_snapshot_is_recreated_for_ranking_lines_if_the_repository_exists() {
    for is_gone in [false, true] {
        let (server, (repo, _)) = (Server::up(&[]), commits::shop());
        let call = |line: &str| server.client(line.split(' ')).dir(repo.path());
        call("builds register --program shop --version 2 --repo .").json();
        expire_snapshot(&server, "shop", "2");
        if is_gone {
            fs::remove_dir_all(repo.path().join(".git")).unwrap();
        }
        call("report - --program shop --version 2").stdin(commits::TRACE).text();
        let list = server
            .await_json(&["investigations", "list"], |list| list["investigations"][0]["endTime"].is_string());
        let name = list["investigations"][0]["name"].as_str().unwrap();
        let localization = &server.client(["investigations", "show", name]).json()["localization"];
        let has_expired = localization["outcome"]["summary"]
            .as_str()
            .unwrap()
            .contains("has expired, and cannot be recreated");
        assert_eq!(
            (localization["lines"][0]["source"] == "return item['cost']", has_expired),
            (!is_gone, is_gone),
            "{localization}"
        );
    }
}

#[test]
fn a_work_tree_cannot_supply_a_submodule_from_an_unlisted_directory() {
    let (app, library) = (Repo::init(), Repo::init());
    library.commit("Start", &[("lib.c", "int secret;")]);
    add_submodule(&app, "library", text(library.path()), &library);
    fs::write(app.path().join("library/.git"), format!("gitdir: {}/.git\n", text(library.path()))).unwrap();
    let build = Registered::new(&up(&["--repositories", text(app.path())]), text(app.path()));
    assert!(
        build.read("library/lib.c").is_empty() && build.problems.ends_with("--repositories"),
        "{}",
        build.problems
    );
}
