//! Temporary git repositories for tests.

use std::{fs, path::Path, process::Command};

use tempfile::TempDir;

pub struct Repo(TempDir);

impl Repo {
    pub fn init() -> Self {
        let repo = Self(tempfile::Builder::new().prefix("a repo ").tempdir().expect("a temporary directory"));
        repo.git(&["init", "-q", "-b", "main"]);
        repo
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes the files and commits everything, and returns the commit's id.
    pub fn commit(&self, message: &str, files: &[(&str, &str)]) -> String {
        for (name, content) in files {
            let path = self.path().join(name);
            fs::create_dir_all(path.parent().expect("a file has a directory"))
                .expect("the directory is made");
            fs::write(path, content).expect("the file is written");
        }
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", message]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// Replaces the first occurrence of `old` in a file, commits the change, and returns the commit's id.
    pub fn edit(&self, message: &str, file: &str, old: &str, new: &str) -> String {
        let content = fs::read_to_string(self.path().join(file)).expect("the file is there");
        assert!(content.contains(old), "{file} lacks {old:?}");
        self.commit(message, &[(file, &content.replacen(old, new, 1))])
    }

    pub fn git(&self, args: &[&str]) -> String {
        Self::git_in(self.path(), args)
    }

    /// Runs a git command that must succeed, without the user's configuration, and returns its trimmed output.
    pub fn git_in(directory: &Path, args: &[&str]) -> String {
        let output = Command::new("git")
            .args(["-c", "user.name=Test suite", "-c", "user.email=tests@example.invalid"])
            .args(args)
            .current_dir(directory)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .output()
            .expect("git is installed");
        assert!(output.status.success(), "git {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }
}
