//! Tests verification with the user's own test.

use inquest_tests::{Repo, Server, inquest};

use crate::commits::{TRACE, column, shop};

pub(crate) const TEST: &str = "from app.cart import checkout\nassert checkout({'price': 3}) == 3\n";
const BUILD: &str = "python3 -m py_compile app/cart.py";

fn suspects(repo: &Repo, args: &[&str]) -> inquest_tests::Call {
    std::fs::write(repo.path().join("check.py"), TEST).unwrap();
    inquest(["suspects", "-", "--good", "v1"].iter().chain(args)).dir(repo.path()).stdin(TRACE)
}

#[test]
fn a_new_test_proves_the_culprit_and_leaves_the_clone_alone() {
    let (repo, culprit) = shop();
    let command = format!("rm -rf docs '{}/docs'; python3 check.py", repo.path().display());
    let answer = suspects(&repo, &["--test", &command, "--test-file", "check.py"]).json();
    assert_eq!(
        (&answer["commits"][0]["sha"], &answer["commits"][0]["verified"]),
        (&culprit.into(), &true.into())
    );
    assert_eq!(column(&answer["verification"]["steps"], "result").last(), Some(&"passes"), "{answer}");
    assert!(answer["verification"]["log"].as_str().unwrap().contains("KeyError"), "{answer}");
    assert_eq!(repo.git(&["status", "--short"]), "?? check.py");
}

#[test]
fn a_commit_that_does_not_build_is_skipped_and_a_misleading_symptom_does_no_harm() {
    let (repo, _) = shop();
    repo.git(&["reset", "-q", "--hard", "v1"]);
    repo.edit("Mistype", "app/cart.py", "def price", "zebra def price");
    repo.edit("Mend the okapi", "app/cart.py", "zebra def price", "def price");
    let culprit = repo.edit("Rename a key", "app/cart.py", "item['price']", "item['cost']");
    let call = suspects(&repo, &["--test", "python3 check.py", "--test-file", "check.py", "--build", BUILD]);
    let answer = call.stdin("okapi").json();
    assert_eq!(answer["commits"][0]["sha"], culprit, "{answer}");
    assert!(column(&answer["verification"]["steps"], "result").contains(&"skipped"), "{answer}");
}

#[test]
fn an_uninformative_test_blames_no_commit() {
    let (repo, _) = shop();
    for (command, code, phrases) in [
        ("true", 0, &["the test passes at"][..]),
        ("false", 0, &["older than v1", "or the test cannot work in the sandbox"]),
        ("no-such-tool", 1, &["cannot be tested", "`no-such-tool` is not installed"]),
    ] {
        let ran = suspects(&repo, &["--test", command, "--json"]).run();
        let answer = &ran.json_lines()[0];
        let summary = answer["verification"]["summary"].as_str().unwrap();
        assert!(phrases.iter().all(|phrase| summary.contains(phrase)), "{answer}");
        assert_eq!((ran.code, &answer["commits"][0]["verified"]), (Some(code), &false.into()));
    }
    let verdict = inquest(["investigate", "-", "--test", "false"]).dir(repo.path()).stdin(TRACE).json();
    assert!(verdict["summary"].as_str().unwrap().contains("or the test cannot work"), "{verdict}");
    assert_eq!(verdict["commits"][0]["verified"], false);
    assert!(suspects(&repo, &["--test", " "]).fails_with(2).contains("the test"));
}

#[test]
fn an_investigation_in_any_language_ends_with_a_verified_commit() {
    let ((repo, culprit), server) = (shop(), Server::up(&[]));
    std::fs::write(repo.path().join("check.py"), TEST).unwrap();
    let test = ["--test", "python3 check.py", "--test-file", "check.py"];
    let verdict = inquest(["investigate", "-"].iter().chain(&test)).dir(repo.path()).stdin(TRACE).json();
    assert_eq!(
        (&verdict["commits"][0]["sha"], &verdict["commits"][0]["verified"]),
        (&culprit.as_str().into(), &true.into()),
        "{verdict}"
    );

    let call = |line: &str| server.client(line.split(' ')).dir(repo.path());
    call("report - --program shop --version 1.1").stdin(TRACE).text();
    let buckets = server.await_json(&["buckets", "list"], |list| list["buckets"][0].is_object());
    call("builds register --program shop --version 1.1").text();
    let bucket = buckets["buckets"][0]["name"].as_str().unwrap();
    let opened =
        server.client(["investigations", "open", bucket].iter().chain(&test)).dir(repo.path()).json();
    let shown = ["investigations", "show", opened["name"].as_str().unwrap()];
    let ended = server.await_json(&shown, |investigation| investigation["verification"].is_object());
    assert_eq!(ended["verification"]["culprit"]["sha"], culprit, "{ended}");
}
