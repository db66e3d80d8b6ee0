//! Creates test repositories with the git program.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use inquest_commitsearch_engine::{
    CommitId, Knowledge, PathFilter, Query, Ranking, Repository, SuspiciousLine,
};
use tempfile::TempDir;

/// A small C file whose line 6 is a check and whose line 8 relies on it.
pub(crate) const TABLE: &str = "\
#include \"table.h\"

int lookup(const struct table *table, int slot)
{
    int base = table->offset;
    if (slot >= table->length) return -1;
    count_access(table);
    return table->cells[base + slot];
}

void clear(struct table *table)
{
    table->length = 0;
    table->offset = 0;
}
";

pub(crate) struct Fixture {
    scratch: TempDir,
    clock: Cell<u32>,
}

impl Fixture {
    pub(crate) fn new() -> Fixture {
        let fixture = Fixture { scratch: TempDir::new().unwrap(), clock: Cell::new(1_700_000_000) };
        fs::create_dir(fixture.path()).unwrap();
        fixture.git(&["init", "-q", "-b", "main"]);
        fixture
    }

    /// Creates a repository whose first commit, tagged `v1`, contains these files.
    pub(crate) fn with(files: &[(&str, &str)]) -> Fixture {
        let fixture = Fixture::new();
        for (path, text) in files {
            fixture.write(path, text);
        }
        fixture.commit("Start");
        fixture.git(&["tag", "v1"]);
        fixture
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.beside("my repo (main)")
    }

    pub(crate) fn beside(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub(crate) fn set_clock(&self, seconds: u32) {
        self.clock.set(seconds);
    }

    pub(crate) fn git(&self, arguments: &[&str]) -> String {
        let date = format!("{} +0000", self.clock.replace(self.clock.get() + 60));
        let output = Command::new("git")
            .current_dir(self.path())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_AUTHOR_DATE", &date), ("GIT_COMMITTER_DATE", &date)])
            .args(["-c", "user.name=Parser team", "-c", "user.email=parser@example.com"])
            .args(["-c", "protocol.file.allow=always", "-c", "maintenance.auto=false"])
            .args(arguments)
            .output()
            .expect("git is installed");
        assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub(crate) fn replace(&self, path: &str, from: &str, to: &str) {
        let text = fs::read_to_string(self.path().join(path)).unwrap();
        assert!(text.contains(from), "{path} lacks {from:?}");
        self.write(path, text.replace(from, to));
    }

    pub(crate) fn commit(&self, message: &str) -> CommitId {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", message]);
        self.id("HEAD")
    }

    pub(crate) fn edit(&self, path: &str, from: &str, to: &str, message: &str) -> CommitId {
        self.replace(path, from, to);
        self.commit(message)
    }

    /// Commits a new file that is unrelated to all others.
    pub(crate) fn filler(&self, name: &str) -> CommitId {
        self.write(&format!("notes/{name}.txt"), format!("{name}\n"));
        self.commit(name)
    }

    pub(crate) fn id(&self, revision: &str) -> CommitId {
        self.open().resolve(revision).unwrap()
    }

    pub(crate) fn open(&self) -> Repository {
        Repository::open(&self.path()).unwrap()
    }

    /// Ranks `v1..HEAD`. `lines` are the suspicious lines, most suspicious first.
    pub(crate) fn rank(&self, symptom: &str, lines: &[(&str, u32)]) -> Ranking {
        rank_at(&self.path(), symptom, lines, &[])
    }

    pub(crate) fn rank_knowing(&self, symptom: &str, knowledge: &Knowledge) -> Ranking {
        search(&self.open(), symptom, knowledge)
    }
}

/// Ranks `v1..HEAD` by the symptom alone.
pub(crate) fn search(repository: &Repository, symptom: &str, knowledge: &Knowledge) -> Ranking {
    let query = Query { symptom, trace: None, lines: &[], filter: &PathFilter::default(), knowledge };
    repository.rank(&repository.range(Some("v1"), "HEAD").unwrap(), &query).unwrap()
}

pub(crate) fn python_trace(path: &str, line: u32, function: &str) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"{path}\", line {line}, in {function}\n    x\nKeyError: 1\n"
    )
}

/// The reasons of the suspect with this subject, one per line.
pub(crate) fn reasons(ranking: &Ranking, subject: &str) -> String {
    ranking.suspects.iter().find(|suspect| suspect.commit.subject == subject).unwrap().reasons.join("\n")
}

pub(crate) fn rank_at(path: &Path, symptom: &str, lines: &[(&str, u32)], filter: &[&str]) -> Ranking {
    let repository = Repository::open(path).unwrap();
    let line = |(rank, &(file, line)): (usize, &(&str, u32))| SuspiciousLine {
        file: file.to_owned(),
        line,
        score: 1.0 / (rank + 1) as f64,
        label: None,
    };
    let lines: Vec<_> = lines.iter().enumerate().map(line).collect();
    let (filter, knowledge) = (&PathFilter::new(filter).unwrap(), &Knowledge::default());
    let query = Query { symptom, trace: None, lines: &lines, filter, knowledge };
    repository.rank(&repository.range(Some("v1"), "HEAD").unwrap(), &query).unwrap()
}

/// The subjects of the suspects that some evidence supports, in ranked order.
pub(crate) fn scored(ranking: &Ranking) -> Vec<&str> {
    ranking
        .suspects
        .iter()
        .filter(|suspect| suspect.is_supported)
        .map(|s| s.commit.subject.as_str())
        .collect()
}
