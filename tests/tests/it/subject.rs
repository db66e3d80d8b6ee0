//! A small C program with a history, and the real report of its crash.

use std::{fs, path::PathBuf, process::Command};

use inquest_tests::Repo;
use tempfile::TempDir;

/// The program. It crashes on the division in `mean`, but the culprit's fault is in `reset`, which sets `count` to 0.
const SOURCE: &str = r#"#include <stdio.h>
#include <string.h>

static int total = 0;
static int count = 1;

static void add(const char *word)
{
    total += (int)strlen(word);
    count++;
}

static void reset(void)
{
    total = 0;
    count = 1;
}

static int mean(void)
{
    return total / count;
}

int main(void)
{
    char line[64];

    while (fgets(line, sizeof line, stdin)) {
        if (strncmp(line, "add ", 4) == 0)
            add(line + 4);
        else if (strncmp(line, "reset", 5) == 0)
            reset();
    }
    printf("%d\n", mean());
    return 0;
}
"#;

pub(crate) const FAULTY_LINE: u64 = 16;
pub(crate) const MANIFEST: &str = "program = \"tally\"\nbuild = \"$CC -o tally tally.c\"\nbinary = \"tally\"\n[input]\nargs = 0\nstdin_bytes = 32\n";

pub(crate) struct Subject {
    pub(crate) repo: Repo,
    pub(crate) culprit: String,
    /// A directory outside the repository.
    pub(crate) scratch: TempDir,
    pub(crate) report: PathBuf,
}

impl Subject {
    /// Creates the subject. `v1.0` works, and `v1.1`, which is `HEAD`, divides by zero after a reset.
    pub(crate) fn new() -> Self {
        Self::with(|_| {})
    }

    /// Like [`Subject::new`], but calls `before_culprit` just before it commits the culprit.
    pub(crate) fn with(before_culprit: impl FnOnce(&Repo)) -> Self {
        let repo = Repo::init();
        repo.commit("Count words", &[("tally.c", SOURCE), ("inquest.toml", MANIFEST)]);
        repo.git(&["tag", "v1.0"]);
        repo.edit("Take longer lines", "tally.c", "line[64]", "line[80]");
        repo.commit("Describe the mean", &[("README", "tally prints the mean length of words.\n")]);
        before_culprit(&repo);
        let culprit = repo.edit("Start afresh", "tally.c", "    count = 1;", "    count = 0;");
        repo.edit("Round the mean", "tally.c", "total / count", "(total + count / 2) / count");
        repo.edit("Label the output", "tally.c", "\"%d\\n\"", "\"mean %d\\n\"");
        repo.git(&["tag", "v1.1"]);

        let scratch = tempfile::tempdir().unwrap();
        let report = scratch.path().join("crash.txt");
        let crash = "cc -g -O1 -o tally \"$0/tally.c\" && echo reset > input && \
                     gdb -nx -batch -ex 'run < input' -ex bt ./tally";
        let ran =
            Command::new("sh").args(["-c", crash]).arg(repo.path()).current_dir(&scratch).output().unwrap();
        assert!(String::from_utf8_lossy(&ran.stdout).contains("SIGFPE"), "{ran:?}");
        fs::write(&report, ran.stdout).unwrap();
        Self { repo, culprit, scratch, report }
    }

    pub(crate) fn repo_path(&self) -> &str {
        self.repo.path().to_str().unwrap()
    }

    pub(crate) fn report_path(&self) -> &str {
        self.report.to_str().unwrap()
    }
}
