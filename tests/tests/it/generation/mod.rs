//! Tests `inquest explore`, `replay`, `export` and `jobs`, and the inputs that users give them.

mod explore;
mod export;
mod inputs;
mod jobs;
mod replay;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use inquest_tests::{Call, Repo, inquest};
use serde_json::Value;

/// The longest wait for an exploration. It allows for a machine that is busy with other tests.
const WAIT_TIMEOUT: Duration = Duration::from_secs(300);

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

/// A program whose faults all need more bytes than its manifest allows, so only an input from the user can trigger
/// them.
const READER: &str = r#"#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static char text[1 << 19];
static int follow(volatile int *pointer) { return *pointer; }
static void promise(void) { assert(!strstr(text, "broken promise")); }
static void spin(void) { for (volatile int turning = 1; turning;) {} }
int main(int argc, char **argv) {
    FILE *in = argc > 1 ? fopen(argv[1], "rb") : stdin;
    volatile char *block = malloc(4);
    if (!in || fread(text, 1, sizeof text - 1, in) < 8) return 2;
    if (strstr(text, "lost pointer")) return follow(NULL);
    if (strstr(text, "past the end")) block[4] = 1;
    if (strstr(text, "round and round")) spin();
    promise();
    return 0;
}
"#;
const READER_MANIFEST: &str = "program = \"reader\"\nbuild = \"$CC reader.c -o reader\"\nbinary = \"reader\"\n\
                               [input]\nargs = 0\nstdin_bytes = 4\n";
const READER_REPORT: &str = "Program received signal SIGSEGV, Segmentation fault.\n\
                             #0  follow (pointer=0x0) at reader.c:6\n#1  main (argc=1) at reader.c:13\n";

/// A repository, and a working directory for the test's own files. With [`Project::new`], the last commit fixes the
/// crash.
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

    /// Creates a project whose last commit, `v2`, makes `reader` dereference a null pointer.
    fn reader() -> Self {
        let repo = Repo::init();
        let careful = READER.replace("follow(NULL)", "3");
        repo.commit("Read", &[("inquest.toml", READER_MANIFEST), ("reader.c", &careful)]);
        repo.git(&["tag", "v1"]);
        repo.commit("Follow", &[("reader.c", READER)]);
        repo.git(&["tag", "v2"]);
        let project = Self { repo, work: tempfile::tempdir().unwrap() };
        project.write("report.txt", READER_REPORT);
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.work.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Returns the sorted paths in a directory, without hidden temporary files.
    fn list(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(name)).into_iter().flatten();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut paths: Vec<_> =
            names.filter(|it| !it.starts_with('.')).map(|it| format!("{name}/{it}")).collect();
        paths.sort();
        paths
    }

    fn compile(&self, compiler: &Path, name: &str, source: &str, flags: &[&str]) {
        self.write(&format!("{name}.c"), source);
        let mut command = Command::new(compiler);
        command.args(["-g", &format!("{name}.c"), "-o", name]).args(flags).current_dir(&self.work);
        assert!(command.status().unwrap().success());
    }

    fn call(&self, args: &[&str]) -> Call {
        self.here(inquest(args))
    }

    fn here(&self, call: Call) -> Call {
        call.dir(&self.work)
    }

    fn at(&self, revision: &str, call: Call) -> Call {
        self.here(call).arg("--repo").arg(self.repo.path()).arg("--rev").arg(revision)
    }
}

fn wrapper() -> PathBuf {
    Path::new(inquest(["--version"]).command.get_program()).with_file_name("inquest-cc")
}

/// Pads a phrase with more bytes than any manifest allows.
fn padded(phrase: &str) -> String {
    format!("{}{phrase}{}", "before ".repeat(20_000), " after".repeat(20_000))
}

/// A running `inquest explore` with more time than any test needs. It is killed when this value is dropped.
struct Exploration {
    child: Child,
    log: tempfile::NamedTempFile,
}

impl Exploration {
    fn start(call: Call) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut command = call.arg("--budget=1h").arg("--json").command;
        Self { child: command.stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn().unwrap(), log }
    }

    fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// Waits until standard error contains `text` this many times.
    #[track_caller]
    fn until(mut self, text: &str, times: usize) -> Self {
        let started = Instant::now();
        while self.log().matches(text).count() < times {
            assert!(
                self.child.try_wait().unwrap().is_none() && started.elapsed() < WAIT_TIMEOUT,
                "{}",
                self.log()
            );
            std::thread::sleep(Duration::from_millis(50));
        }
        self
    }

    /// Stops the exploration with SIGTERM, and returns its summary and its standard error.
    #[track_caller]
    fn finish(mut self) -> (Value, String) {
        let line = format!("kill -TERM {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &line]).status().unwrap().success());
        let summary = std::io::read_to_string(self.child.stdout.take().unwrap()).unwrap();
        assert!(self.child.wait().unwrap().success(), "{}", self.log());
        (serde_json::from_str(&summary).unwrap(), self.log())
    }
}

impl Drop for Exploration {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Returns the sorted values of one key in a list of objects.
fn each<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    let mut values: Vec<_> = list.as_array().unwrap().iter().map(|it| it[key].as_str().unwrap()).collect();
    values.sort_unstable();
    values
}
