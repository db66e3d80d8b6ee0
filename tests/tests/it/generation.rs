//! `inquest explore`, `inquest replay` and `inquest jobs`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use inquest_tests::{Inquest, Repo, Server, inquest};
use serde_json::json;

const MANIFEST: &str = "program = \"share\"\nbuild = \"$CC src/share.c -o share\"\nbinary = \"share\"\n\
                        [input]\nargs = 0\nstdin_bytes = 4\nfixed_args = [\"--split\"]\n";
const SOURCE: &str = r#"#include <stdio.h>
#include <string.h>
static int share(int total, int people) { return total / people; }
int main(int argc, char **argv) {
    if (argc < 2 || strcmp(argv[1], "--split") != 0) return 2;
    printf("\033[2Jsharing\n");
    fflush(stdout);
    return getchar() == 'n' ? share(0, getchar() - '0') : 0;
}
"#;
const REPORT: &str = "Program received signal SIGFPE, Arithmetic exception.\n\
                      #0  0x0000555555555161 in share (total=0, people=0) at src/share.c:3\n\
                      #1  0x00005555555551e2 in main (argc=2, argv=0x7ffe) at src/share.c:8\n";

/// A repository whose last commit mends the crash, and a place for a test's own files.
struct Project {
    repo: Repo,
    work: tempfile::TempDir,
}

impl Project {
    fn new() -> Self {
        let repo = Repo::init();
        repo.commit("Share", &[("inquest.toml", MANIFEST), ("src/share.c", SOURCE)]);
        repo.edit("Share among nobody", "src/share.c", "total / people", "people ? total / people : 0");
        let work = tempfile::Builder::new().prefix("my work ").tempdir().unwrap();
        fs::write(work.path().join("report.txt"), REPORT).unwrap();
        for (name, stdin) in [("crashing", "n0"), ("passing", "n1")] {
            fs::create_dir(work.path().join(name)).unwrap();
            fs::write(work.path().join(name).join("args"), "--split\0").unwrap();
            fs::write(work.path().join(name).join("stdin"), stdin).unwrap();
        }
        Self { repo, work }
    }

    /// Compiles the version with the crash as `share`.
    fn compile(&self, compiler: &Path) {
        fs::write(self.work.path().join("share.c"), SOURCE).unwrap();
        let status = Command::new(compiler).args(["share.c", "-o", "share"]).current_dir(&self.work).status();
        assert!(status.unwrap().success());
    }

    fn here(&self, call: Inquest) -> Inquest {
        call.dir(&self.work)
    }

    fn at(&self, revision: &str, call: Inquest) -> Inquest {
        self.here(call).arg("--repo").arg(self.repo.path()).arg("--rev").arg(revision)
    }
}

fn wrapper() -> PathBuf {
    Path::new(inquest(["--version"]).command.get_program()).with_file_name("inquest-cc")
}

#[test]
fn explore_finds_a_crash_that_replays_and_goes_on_from_its_folder() {
    let project = Project::new();
    project.compile(&wrapper());
    let explore = |extra: &[&str]| {
        let call =
            ["explore", "share", "--fixed-arg", "--split", "--args", "0", "--budget", "3s", "--out", "out"];
        project.here(inquest(call.iter().chain(extra))).json()
    };
    let found = explore(&[]);
    assert_eq!(found["crashes"][0]["kind"], "SIGFPE", "{found}");
    let test = found["crashes"][0]["path"].as_str().unwrap();
    let replayed = project.here(inquest(["replay", test, "--binary", "share"])).json();
    assert_eq!(
        (&replayed["outcome"], &replayed["frames"][0]["function"]),
        (&json!("crashed"), &json!("share"))
    );
    // With no input to vary, only the folder can give the crash.
    assert_eq!(explore(&["--stdin-bytes", "0"])["crashes"][0]["kind"], "SIGFPE");
}

#[test]
fn a_plain_binary_can_be_replayed_but_not_explored() {
    let project = Project::new();
    project.compile(Path::new("cc"));
    let replay = |test| project.here(inquest(["replay", test, "--binary", "share"]));
    assert_eq!(replay("crashing").json()["kind"], "SIGFPE");
    assert_eq!(replay("passing").json()["exit_code"], 0);
    assert!(replay("absent").fails_with(1).contains("absent"));
    assert!(
        project.here(inquest(["explore", "share", "--out", "out"])).fails_with(1).contains("CC=inquest-cc")
    );
    assert!(!project.work.path().join("out").exists());
    assert!(
        project.here(inquest(["explore", "share", "--budget", "0s"])).fails_with(2).contains("above zero")
    );
}

#[test]
fn replay_builds_a_revision_and_shows_its_stack() {
    let project = Project::new();
    let replay = |revision| project.at(revision, inquest(["replay", "crashing"]));
    let text = replay("HEAD~").text();
    assert!(
        text.contains("crashed: SIGFPE\n  #0 share (src/share.c:3)\n  #1 main (src/share.c:8)"),
        "{text}"
    );
    assert!(text.contains("sharing") && !text.contains('\x1b'), "{text}");
    assert!(replay("HEAD").arg("--sanitize=address").text().contains("exited with status 0"));

    let failing = MANIFEST.replace("$CC src/share.c -o share", "echo no rule; false");
    let message = replay("HEAD").arg("--manifest=-").stdin(failing).fails_with(1);
    assert!(message.contains("the build exited with status 1\nno rule"), "{message}");
    assert_eq!(project.repo.git(&["status", "--porcelain", "--ignored"]), "");
}

#[test]
fn jobs_generate_save_run_and_cancel_on_a_server() {
    let (project, server) = (Project::new(), Server::up(&[]));
    let jobs = |args: &[&str]| project.here(server.client(["jobs"].iter().chain(args)));
    let generated = project.at("HEAD~", jobs(&["generate", "--reproduce", "report.txt"])).json();
    assert!(generated["generated"]["reproducer"].is_object(), "{generated}");
    let id = generated["name"].as_str().unwrap().rsplit('/').next().unwrap();
    assert!(jobs(&["show", id, "--out", "out"]).text().contains("reproduced"));
    assert_eq!(jobs(&["watch", id]).json(), generated);

    let saved =
        fs::read_dir(project.work.path().join("out/crashes")).unwrap().next().unwrap().unwrap().path();
    let ran = project.at("HEAD~", jobs(&["run", "passing", "--expect", "report.txt"])).arg(saved).text();
    assert!(
        ran.contains("1  passed") && ran.contains("2  failed   SIGFPE in share (src/share.c:3)"),
        "{ran}"
    );

    project.compile(&wrapper());
    let long = jobs(&["generate", "--binary", "share", "--args", "1", "--budget", "1h", "--detach"]).json();
    let name = long["name"].as_str().unwrap();
    assert_eq!(jobs(&["cancel", name]).json()["state"], "STATE_CANCELLED");
    assert!(jobs(&["watch", name]).fails_with(1).contains("no result"));
    let listed = jobs(&["list", "--program", "share"]).json();
    assert_eq!((listed["jobs"].as_array().unwrap().len(), &listed["jobs"][0]["name"]), (3, &long["name"]));
    assert!(jobs(&["generate", "--args", "1"]).fails_with(2).contains("--binary"));
}
