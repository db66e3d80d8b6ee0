//! Tests `inquest demo` and `inquest investigate`, which run all stages on the embedded bus.

use std::{env, fs, path::Path, process::Command};

use inquest_tests::{Call, Repo, inquest};
use serde_json::{Value, json};

use crate::subject::{FAULTY_LINE, MANIFEST, Subject};

fn investigate(subject: &Subject) -> Call {
    inquest(["investigate", subject.report_path(), "--repo", subject.repo_path(), "--out"])
        .arg(subject.scratch.path())
}

fn location(line: &Value) -> (&str, u64) {
    (line["file"].as_str().unwrap(), line["line"].as_u64().unwrap())
}

fn stage<'a>(verdict: &'a Value, name: &str) -> &'a Value {
    verdict["stages"].as_array().unwrap().iter().find(|stage| stage["name"] == name).unwrap()
}

fn verified(verdict: &Value) -> Vec<&str> {
    let commits = verdict["commits"].as_array().unwrap().iter();
    commits
        .filter(|commit| commit["verified"] == true)
        .map(|commit| commit["sha"].as_str().unwrap())
        .collect()
}

#[test]
fn the_demo_finds_a_line_off_the_stack_and_a_commit_that_blame_does_not_name() {
    let directory = tempfile::tempdir().unwrap();
    let verdict = inquest(["demo", "--budget=10m", "--out"]).arg(directory.path()).json();
    let git = |args: &[&str]| Repo::git_in(&directory.path().join("ledger"), args);

    assert_eq!(location(&verdict["lines"][0]), ("src/review.c", 26), "{verdict:#}");
    assert_eq!(location(&verdict["spectrumLines"][0]), ("src/review.c", 26), "{verdict:#}");
    let culprit = git(&["log", "--format=%H", "--grep=Make entries easier to find in a long journal"]);
    assert_eq!(verdict["commits"][0]["sha"], culprit);
    assert_eq!(verified(&verdict), [culprit.as_str()]);

    let report = fs::read_to_string(directory.path().join("crash.txt")).unwrap();
    assert!(report.contains("src/report.c:9") && !report.contains("review.c"), "{report}");
    assert!(!git(&["blame", "-l", "-L9,9", "src/report.c"]).starts_with(&culprit));
}

#[test]
fn a_gdb_trace_leads_to_the_line_the_commit_and_a_command_that_replays_it() {
    let subject = Subject::new();
    fs::write(subject.repo.path().join("tally.c"), "work in progress").unwrap();
    let state = || subject.repo.git(&["status", "--porcelain", "--ignored", "--branch"]);
    let before = state();

    let coverage = subject.scratch.path().join("coverage");
    let verdict = investigate(&subject).arg("--coverage").arg(&coverage).json();
    let ranked = inquest(["localize"]).arg(&coverage).json();
    assert!(
        ranked["elements"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| location(it) == ("tally.c", FAULTY_LINE) && it["failingCount"] != 0)
    );
    assert_eq!(verdict["state"], "verified", "{verdict:#}");
    assert_eq!(location(&verdict["lines"][0]), ("tally.c", FAULTY_LINE));
    assert_eq!(verified(&verdict), [subject.culprit.as_str()]);
    assert!(verdict["bucket"]["signature"].as_str().unwrap().contains("mean"));
    assert_eq!(state(), before);
    assert_eq!(fs::read_to_string(subject.repo.path().join("tally.c")).unwrap(), "work in progress");

    let reproducer = Path::new(verdict["reproducer"]["path"].as_str().unwrap());
    assert!(String::from_utf8_lossy(&fs::read(reproducer.join("stdin")).unwrap()).contains("reset"));
    let binaries = Path::new(inquest([""]).command.get_program()).parent().unwrap().to_owned();
    let path = format!("{}:{}", binaries.display(), env::var("PATH").unwrap());
    let command = verdict["reproducer"]["command"].as_str().unwrap();
    let replay = Command::new("sh").args(["-c", command]).env("PATH", path).output().unwrap();
    let shown = String::from_utf8_lossy(&replay.stdout);
    assert!(shown.contains("SIGFPE") && shown.contains("mean"), "{replay:?}");
}

#[test]
fn text_output_shows_progress_and_then_the_source_line_and_the_commit() {
    let subject = Subject::new();
    fs::write(subject.repo.path().join("inquest.toml"), MANIFEST.replace("32", "2")).unwrap();
    let ran = investigate(&subject).run();
    assert!(ran.stderr.contains("inquest.toml differs from the one at HEAD"), "{}", ran.stderr);
    assert_eq!(ran.code, Some(0), "{ran:?}");
    for stage in ["bucket", "input", "spectra", "lines", "commits", "proof"] {
        assert!(ran.stderr.contains(&format!("✓ {stage}")), "{}", ran.stderr);
    }
    for text in ["tally.c:16", "count = 0;", "Start afresh", "verified", "inquest replay "] {
        assert!(ran.stdout.contains(text), "{}", ran.stdout);
    }
}

#[test]
fn a_bug_older_than_good_blames_no_commit() {
    let subject = Subject::new();
    let verdict = investigate(&subject).arg("--good").arg(&subject.culprit).json();
    assert_eq!(verdict["finding"], "older_than_good", "{verdict:#}");
    assert!(verdict["summary"].as_str().unwrap().contains("older"), "{verdict:#}");
    assert_eq!(verified(&verdict), [""; 0]);
}

#[test]
fn a_crash_that_does_not_repeat_still_gets_rankings() {
    let subject = Subject::new();
    subject.repo.edit("Keep the sentinel", "tally.c", "    count = 0;", "    count = 1;");
    let verdict = investigate(&subject).arg("--budget=2s").arg("--good=v1.0").json();
    assert_eq!(verdict["reproducer"], json!(null));
    assert_eq!(verdict["state"], "ranked");
    assert_ne!(stage(&verdict, "input")["status"], "succeeded");
    assert_eq!(location(&verdict["lines"][0]), ("tally.c", 21));
    assert!(!verdict["commits"].as_array().unwrap().is_empty());
    assert_eq!(verified(&verdict), [""; 0]);
}

#[test]
fn an_unbuildable_parent_of_the_culprit_prevents_verification() {
    // The repair of the build becomes part of the culprit, so only the culprit's parent is broken.
    let subject = Subject::with(|repo| {
        let working = fs::read(repo.path().join("tally.c")).unwrap();
        repo.edit("Break the build", "tally.c", "return 0;", "return 0");
        fs::write(repo.path().join("tally.c"), working).unwrap();
    });
    let verdict = investigate(&subject).json();
    assert_eq!(verdict["finding"], "ambiguous", "{verdict:#}");
    assert_eq!(verdict["commits"][0]["sha"], subject.culprit);
    assert_eq!(verified(&verdict), [""; 0]);
}

#[test]
fn a_failed_build_shows_its_log_and_the_later_stages_still_run() {
    let subject = Subject::new();
    let manifest = subject.scratch.path().join("broken.toml");
    fs::write(&manifest, MANIFEST.replace("tally.c", "missing.c")).unwrap();
    let verdict = investigate(&subject).arg("--manifest").arg(&manifest).json();
    assert_eq!(stage(&verdict, "input")["status"], "failed");
    assert!(stage(&verdict, "input")["detail"].as_str().unwrap().contains("missing.c"), "{verdict:#}");
    assert_eq!(verdict["state"], "ranked");
}

#[test]
fn a_python_trace_gets_lines_and_commits_with_no_manifest() {
    let repo = Repo::init();
    let prices = "def unit_price(order):\n    return order[\"total\"] / order[\"quantity\"]\n";
    let main = "from shop.prices import unit_price\n\nprint(unit_price({\"total\": 6, \"quantity\": 2}))\n";
    repo.commit("Price orders", &[("shop/prices.py", prices), ("main.py", main)]);
    repo.git(&["tag", "v1"]);
    repo.commit("Add stock levels", &[("shop/stock.py", "def level(item):\n    return item[\"level\"]\n")]);
    let culprit = repo.edit("Shorten a name", "shop/prices.py", "quantity", "qty");
    repo.commit("Write a guide", &[("GUIDE", "How to order.\n")]);
    let crash = Command::new("python3").args(["-B", "main.py"]).current_dir(repo.path()).output().unwrap();

    let verdict = inquest(["investigate", "-"]).dir(repo.path()).stdin(crash.stderr).json();
    assert_eq!(location(&verdict["lines"][0]), ("shop/prices.py", 2));
    assert_eq!(verdict["commits"][0]["sha"], culprit);
    assert_eq!(verdict["commits"][0]["verified"], true);
    assert_eq!(verdict["reproducer"]["match"], "same");
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let subject = Subject::new();
    let file = |name: &str, content: &str| {
        fs::write(subject.scratch.path().join(name), content).unwrap();
        subject.scratch.path().join(name)
    };
    let with_report = |path: &Path| inquest(["investigate", "--repo", subject.repo_path()]).arg(path);
    for (call, code, cause) in [
        (with_report(Path::new("absent.txt")), 1, "absent.txt"),
        (with_report(&file("prose.txt", "It crashed again.")), 1, "no stack trace"),
        (
            inquest(["investigate", subject.report_path(), "--repo"]).arg(subject.scratch.path()),
            1,
            "repository",
        ),
        (investigate(&subject).arg("--good=v9"), 1, "v9"),
        (investigate(&subject).arg("--bad=v8"), 1, "v8"),
        (investigate(&subject).arg("--manifest").arg(file("typo.toml", "biuld = \"make\"")), 1, "biuld"),
        (investigate(&subject).arg("--budget=60"), 2, "unit"),
    ] {
        let error = call.fails_with(code);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_hang_leads_to_its_input_and_its_commit() {
    const SKIPPER: &str = "#include <stdio.h>
static void skip_word(void)
{
    int byte;
    do
        byte = getchar();
    while (byte != ']' && byte != EOF);
}
int main(void)
{
    for (int byte = getchar(); byte != EOF; byte = getchar())
        if (byte == '[')
            skip_word();
    return 0;
}
";
    let (repo, scratch) = (Repo::init(), tempfile::tempdir().unwrap());
    repo.commit("Skip words", &[("tally.c", SKIPPER), ("inquest.toml", MANIFEST)]);
    repo.git(&["tag", "v1.0"]);
    let culprit = repo.edit("Simplify", "tally.c", " && byte != EOF)", ")");
    repo.edit("Fail always", "tally.c", "return 0", "return 1");
    let report = "==1==ERROR: Inquest: hang\n    #0 0x1 in getchar (/lib/libc.so.6+0x1)\n    \
                  #1 0x2 in skip_word /src/tally.c:6\n    #2 0x3 in main /src/tally.c:13\n";
    fs::write(scratch.path().join("hang.txt"), report).unwrap();

    let command =
        inquest(["investigate", "--good=v1.0", "--budget=10m"]).arg(scratch.path().join("hang.txt"));
    let verdict = command.arg("--repo").arg(repo.path()).arg("--out").arg(scratch.path()).json();
    assert_eq!(verified(&verdict), [culprit.as_str()], "{verdict:#}");
    assert_eq!(location(&verdict["lines"][0]), ("tally.c", 7), "{verdict:#}");
    let reproducer = Path::new(verdict["reproducer"]["path"].as_str().unwrap());
    assert!(fs::read(reproducer.join("stdin")).unwrap().contains(&b'['));
}
