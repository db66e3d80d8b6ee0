//! Snapshots of what the main commands print for people. `UPDATE_EXPECT=1` rewrites them.

use std::{fs, path::Path};

use expect_test::expect_file;
use inquest_tests::{Call, Repo, Server, inquest};
use regex::Regex;

use crate::{commits::TRACE, own_test::TEST};

const CART: &str =
    "def price(item):\n    return item['price']\n\ndef checkout(item):\n    return price(item)\n";

/// What differs between runs, and the text that stands for it in a snapshot.
const VARYING: [(&str, &str); 6] = [
    (r"\b[0-9a-f]{10}(?:[0-9a-f]{30})?\b", "[commit]"),
    (r"\d{4}-\d\d-\d\d(?:[ T][\d:.]+Z?)?", "[date]"),
    (r"\b\d+(?:\.\d+)? ?(?:ms|s|min)\b(?: ago)?", "[time]"),
    (r"\b[01]\.\d\d\b", "[score]"),
    (r"\b[0-9a-f]{32}\b", "[report]"),
    (r"127\.0\.0\.1:\d+", "[address]"),
];

fn shop() -> Repo {
    let repo = Repo::init();
    repo.commit("Start", &[("app/cart.py", CART)]);
    repo.git(&["tag", "v1"]);
    repo.edit("Rename a key", "app/cart.py", "'price'", "'cost'");
    repo.commit("Describe the shop", &[("shop.txt", "A shop.\n")]);
    repo
}

/// Compares a command's exit status and standard output with the snapshot of this name.
fn assert_snapshot(name: &str, directory: &Path, call: Call) {
    let output = call.dir(directory).run();
    let mut text = format!("status: {:?}\n{}", output.code.unwrap(), output.stdout);
    text = text.replace(directory.to_str().unwrap(), "[directory]");
    for (pattern, replacement) in VARYING {
        text = Regex::new(pattern).unwrap().replace_all(&text, replacement).into_owned();
    }
    expect_file![format!("output/{name}.txt")].assert_eq(&text);
}

#[test]
fn investigate_and_check_fix() {
    let repo = shop();
    fs::write(repo.path().join("check.py"), TEST).unwrap();
    let investigate = inquest(["investigate", "-", "--good", "v1", "--out", "bug"]);
    let with_test = investigate.args(["--test", "python3 check.py", "--test-file", "check.py"]);
    assert_snapshot("investigate", repo.path(), with_test.stdin(TRACE));
    let check_fix = || inquest(["check-fix", "bug/reproducer"]);
    assert_snapshot("check-fix-rejected", repo.path(), check_fix());
    fs::write(repo.path().join("app/cart.py"), CART).unwrap();
    assert_snapshot("check-fix-accepted", repo.path(), check_fix());
}

#[test]
fn suspects() {
    assert_snapshot("suspects", shop().path(), inquest(["suspects", "-", "--good", "v1"]).stdin(TRACE));
}

#[test]
fn analyze() {
    let directory = tempfile::tempdir().unwrap();
    let other = TRACE.replace("in price", "in total").replace("KeyError", "TypeError");
    for (name, trace) in [("a.txt", TRACE), ("b.txt", TRACE), ("c.txt", &other)] {
        fs::write(directory.path().join(name), trace).unwrap();
    }
    assert_snapshot("analyze", directory.path(), inquest(["analyze", "a.txt", "b.txt", "c.txt"]));
}

#[test]
fn localize() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("matrix.txt"), "1 0 1 -\n1 1 1 -\n0 1 1 +\n0 0 1 +\n").unwrap();
    fs::write(directory.path().join("spectra.csv"), "name\ncart.py:2\ncart.py:3\ncart.py:5\n").unwrap();
    assert_snapshot("localize", directory.path(), inquest(["localize", "."]));
}

#[test]
fn report_and_buckets() {
    let (server, directory) = (Server::up(&["--investigations-per-hour", "0"]), tempfile::tempdir().unwrap());
    let report = server.client(["report", "-", "--program", "shop", "--version", "1.0"]);
    assert_snapshot("report", directory.path(), report.stdin(TRACE));
    let list = server.await_json(&["buckets", "list"], |list| list["buckets"][0]["count"] == 1);
    let id = list["buckets"][0]["id"].as_str().unwrap();
    assert_snapshot("buckets-list", directory.path(), server.client(["buckets", "list"]));
    assert_snapshot("buckets-show", directory.path(), server.client(["buckets", "show", id]));
}
