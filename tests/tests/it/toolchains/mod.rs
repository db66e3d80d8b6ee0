//! Tests `--test`, `--input` and test generation with each language's real toolchain and each build system, mostly
//! without a manifest.

mod download;
mod exceptions;
mod fixes;
mod go;
mod go_panics;
mod jvm;
mod jvm_exceptions;
mod manifest;
mod native;
mod node;
mod node_errors;
mod python;
mod reproduction;
mod rust;
mod rust_panics;
mod web;

use std::fs;
use std::path::{Path, PathBuf};

use inquest_tests::{Call, Repo, inquest};
use serde_json::Value;
use tempfile::TempDir;

/// A repository whose first commit, `v1`, works, and a directory for the developer's files outside the repository.
struct Case {
    repo: Repo,
    outside: TempDir,
    culprit: String,
}

impl Case {
    fn new(files: &[(&str, &str)]) -> Self {
        let repo = Repo::init();
        repo.commit("Start", files);
        repo.git(&["tag", "v1"]);
        Self { repo, outside: tempfile::tempdir().unwrap(), culprit: String::new() }
    }

    /// Adds the culprit, and a harmless commit after it.
    fn broken_by(mut self, file: &str, old: &str, new: &str) -> Self {
        self.culprit = self.repo.edit("Change the price", file, old, new);
        self.repo.commit("Write notes", &[("NOTES", "notes\n")]);
        self
    }

    fn outside(&self, path: &str) -> PathBuf {
        self.outside.path().join(path)
    }

    /// Creates a `suspects` call in the clone, with a symptom in prose and a test command. The test's `files` are
    /// written but not committed.
    fn suspects(&self, test: &str, files: &[(&str, &str)]) -> Call {
        write(self.repo.path(), files);
        let call = inquest(["suspects", "-", "--good", "v1", "--test", test]);
        let call = files.iter().fold(call, |call, (path, _)| call.arg("--test-file").arg(path));
        self.in_clone(call).stdin("the price is wrong")
    }

    fn in_clone(&self, call: Call) -> Call {
        call.env("INQUEST_CACHE", self.outside("cache")).dir(self.repo.path())
    }

    /// Checks that the call verifies the culprit, and returns the test's output at the culprit.
    #[track_caller]
    fn verified_by(&self, call: Call) -> String {
        let answer = answer_of(call);
        let first = &answer["commits"][0];
        assert!(first["sha"] == *self.culprit && first["verified"] == true, "{answer:#}");
        answer["verification"]["log"].as_str().unwrap_or_default().to_owned()
    }
}

/// Checks that investigating a report verifies the culprit, and that the generated test shows the failure in the
/// project's test framework. Returns the JSON output and the test.
#[track_caller]
fn reproduce(case: &Case, report: &str, test_file: &str, environment: fn(Call) -> Call) -> (Value, String) {
    let (answer, test) = investigation(case, report, test_file, environment);
    assert!(answer["stages"][0]["summary"].as_str().unwrap().ends_with("passing tests"), "{answer:#}");
    (answer, test)
}

/// Like [`reproduce`], but does not check the result in the project's test framework.
#[track_caller]
fn investigation(
    case: &Case,
    report: &str,
    test_file: &str,
    environment: fn(Call) -> Call,
) -> (Value, String) {
    // The search at the culprit's parent takes a sixth of the budget, up to ten seconds.
    let call = inquest(["investigate", "-", "--good", "v1", "--budget", "3m", "--no-fix", "--out"])
        .arg(case.outside("out"));
    let answer = answer_of(environment(case.in_clone(call)).stdin(report));
    let first = &answer["commits"][0];
    assert!(first["sha"] == *case.culprit && first["verified"] == true, "{answer:#}");
    let test = fs::read_to_string(Path::new(answer["reproducer"]["path"].as_str().unwrap()).join(test_file));
    (answer, test.unwrap())
}

/// Returns what a call prints with `--json`, regardless of its exit status.
#[track_caller]
fn answer_of(call: Call) -> Value {
    let ran = call.arg("--json").run();
    ran.json_lines().pop().unwrap_or_else(|| panic!("{ran:#?}"))
}

/// Checks that no commit is verified, and that the output contains `expected`.
#[track_caller]
fn assert_explains(call: Call, expected: &str) {
    let answer = answer_of(call);
    assert!(answer["commits"][0]["verified"] != true && answer.to_string().contains(expected), "{answer:#}");
}

fn write(directory: &Path, files: &[(&str, &str)]) {
    for (name, content) in files {
        let path = directory.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
}

/// Returns the caller's `PATH` with a directory prepended, as after activating an environment.
fn path_with(directory: &Path) -> String {
    format!("{}:{}", directory.display(), std::env::var("PATH").unwrap())
}

#[test]
fn ruby_loads_the_commits_library() {
    let library = "def price(item)\n  item.fetch(:price)\nend\n";
    let case = Case::new(&[("lib/shop.rb", library)]).broken_by("lib/shop.rb", ":price", ":cost");
    let log = case
        .verified_by(case.suspects("ruby check.rb", &[("check.rb", "require 'shop'\nprice(price: 1)\n")]));
    assert!(log.contains("KeyError"), "{log}");
}

#[test]
fn c_sharp_runs_on_mono_with_the_users_build() {
    let program =
        "class Shop { static void Main() { var items = new int[1]; System.Console.Write(items[0]); } }";
    let case = Case::new(&[("Shop.cs", program)]).broken_by("Shop.cs", "items[0]", "items[1]");
    let log = case.verified_by(case.suspects("mono Shop.exe", &[]).arg("--build").arg("mcs Shop.cs"));
    assert!(log.contains("IndexOutOfRangeException"), "{log}");
}

#[test]
fn access_to_the_developers_toolchains_exposes_no_secret() {
    let markers = ["Cargo.toml", "go.mod", "pom.xml", "build.gradle", "package.json", "setup.py", "Gemfile"];
    let files: Vec<_> =
        markers.iter().map(|name| (*name, "")).chain([("price", "right"), (".gitignore", ".env")]).collect();
    let case = Case::new(&files).broken_by("price", "right", "wrong");
    let secrets = [
        ".bashrc",
        ".cargo/config.toml",
        ".cargo/credentials.toml",
        ".gradle/gradle.properties",
        ".local/share/keys",
        ".m2/settings.xml",
        ".npmrc",
        "bin/deploy",
        "library/.env",
    ];
    let home = case.outside("home");
    write(&home, &secrets.map(|name| (name, "[registry]\ntoken = 'hunter2'\n")));
    let packages =
        [".cargo/registry/cache/a", ".gradle/caches/modules-2/a", ".m2/repository/a", "library/a.py"];
    write(&home, &packages.map(|name| (name, "")));
    write(case.repo.path(), &[(".env", "hunter2")]);
    for program in ["bin/helper", ".local/bin/other-helper"] {
        fs::create_dir_all(home.join(program).parent().unwrap()).unwrap();
        fs::copy("/bin/true", home.join(program)).unwrap();
    }
    let test = format!(
        "helper && other-helper && (cd '{home}' && cat {packages}) || exit 125
         (env; cat '{clone}/.env' \"$CARGO_HOME/config.toml\"; cd '{home}' && cat {secrets}) | grep 'hunter[2]' && exit 125
         grep right price",
        home = home.display(),
        clone = case.repo.path().display(),
        packages = packages.join(" "),
        secrets = secrets.join(" "),
    );
    let path = format!("{}:{}", home.join("bin").display(), path_with(&home.join(".local/bin")));
    let search = format!("{0}:{0}/library", home.display());
    for backend in ["", "landlock"] {
        let call = case.suspects(&test, &[]).arg("--build").arg("").env("INQUEST_SANDBOX", backend);
        let call = call.env("HOME", &home).env("CARGO_HOME", home.join(".cargo")).env("PATH", &path);
        let call = call.env("PYTHONPATH", &search).env("NODE_PATH", &home).env("CLASSPATH", &home);
        case.verified_by(call.env("NPM_TOKEN", "hunter2").env("LD_LIBRARY_PATH", &home));
    }
}
