//! Tests `inquest suspects`, `programs`, `builds` and `commits`.

use inquest_tests::{Repo, Server, inquest};
use serde_json::Value;

pub(crate) const TRACE: &str = "\
Traceback (most recent call last):
  File \"/srv/app/cart.py\", line 5, in checkout
    return price(item)
  File \"/srv/app/cart.py\", line 2, in price
    return item['cost']
KeyError: 'cost'
";

/// Creates a repository with the tag `v1` and three later commits. Also returns the culprit, which renames a key.
pub(crate) fn shop() -> (Repo, String) {
    let repo = Repo::init();
    let cart = "def price(item):\n    return item['price']\n\ndef checkout(item):\n    return price(item)\n";
    repo.commit("Start", &[("app/cart.py", cart)]);
    repo.git(&["tag", "v1"]);
    let culprit = repo.edit("Rename a key \u{1b}[2J", "app/cart.py", "'price'", "'cost'");
    repo.edit("Explain", "app/cart.py", "def checkout(item):", "def checkout(item):  # One item.");
    repo.commit("Describe the shop", &[("docs/shop.txt", "A shop.\n")]);
    (repo, culprit)
}

pub(crate) fn column<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap()).collect()
}

#[test]
fn suspects_ranks_a_local_repository() {
    let (repo, culprit) = shop();
    let suspects =
        |args: &[&str]| inquest(["suspects", "-"].iter().chain(args)).dir(repo.path()).stdin(TRACE);

    let ranking = suspects(&["--repo", "app", "--good", "v1", "--bad", "main"]).json();
    assert_eq!(column(&ranking["commits"], "sha"), [&culprit, &repo.git(&["rev-parse", "HEAD"])]);
    assert_eq!(ranking["commits"][0]["reasons"][0], "changed app/cart.py:2, frame 1 of the trace");
    assert!(ranking["commits"][0]["score"].as_f64().unwrap() > 0.9, "{ranking}");
    assert_eq!(ranking["commits"][0]["changes"][0]["name"], "price");
    assert_eq!(column(&suspects(&["--top", "1"]).json()["commits"], "sha"), [&culprit]);
    let filtered = suspects(&["--path", "docs"]).json();
    assert_eq!(column(&filtered["commits"], "subject"), ["Describe the shop"]);

    let text = suspects(&[]).text();
    for part in
        ["the previous tag, v1", "1 commit with only formatting or comments", "+    return item['cost']"]
    {
        assert!(text.contains(part), "{text}");
    }
    assert!(!text.contains('\u{1b}'), "{text:?}");
}

#[test]
fn suspects_names_what_is_wrong() {
    let (repo, _) = shop();
    let suspects =
        |args: &[&str]| inquest(["suspects", "-"].iter().chain(args)).dir(repo.path()).stdin(TRACE);
    assert!(suspects(&["--good", "v0"]).fails_with(1).contains("\"v0\" does not name"));
    assert!(suspects(&["--good", "main", "--bad", "v1"]).fails_with(1).contains("swapped"));
    assert!(suspects(&["--repo", "absent"]).fails_with(1).contains("cannot read the directory absent"));
    assert!(suspects(&[]).stdin("\n").fails_with(1).contains("standard input is empty"));
    assert!(suspects(&["--path", "../x"]).fails_with(2).contains("path filter"));
}

#[test]
fn builds_are_registered_in_one_command_and_searched() {
    let ((repo, culprit), server) = (shop(), Server::up(&[]));
    let call = |line: &str| server.client(line.split(' ')).dir(repo.path());
    call("builds register --program shop --version 1.0 --commit v1").text();
    let build = call("builds register --program shop --version 1.1 --repo . --manifest -")
        .stdin("program = 'shop'")
        .json();
    assert_eq!(build["previousBuild"], "projects/default/programs/shop/builds/1.0");
    assert_eq!(call("builds show 1.1 --program shop").json(), build);
    assert_eq!(column(&call("builds list").json()["builds"], "version"), ["1.1", "1.0"]);
    assert!(call("builds register --program shop --version 1.0").fails_with(1).contains("is registered at"));
    assert!(
        call("builds register --program shop --version 2 --repo app")
            .fails_with(1)
            .contains("programs update")
    );

    let ranking = call("commits search - --program shop").stdin(TRACE).json();
    assert_eq!(ranking["commits"][0]["sha"], culprit);
    assert!(call("commits search - --program cart").stdin(TRACE).fails_with(1).contains("is not registered"));

    call("programs register cart").text();
    assert_eq!(column(&call("programs list").json()["programs"], "id"), ["cart", "shop"]);
    let moved = call("programs update cart --repo app").json();
    assert!(moved["repository"].as_str().unwrap().ends_with("/app"));
    assert_eq!(call("programs show cart").json(), moved);
}

#[test]
fn review_comments_and_confirmed_culprits_are_used_with_a_server_and_without() {
    let ((repo, culprit), server) = (shop(), Server::up(&[]));
    let call = |line: &str| server.client(line.split(' ')).dir(repo.path());
    let reviews = format!(r#"[{{"id": 1, "body": "Will vouchers work?", "commit_id": "{culprit}"}}]"#);
    std::fs::write(repo.path().join("reviews.json"), reviews).unwrap();
    call("builds register --program shop --version 1.1").text();
    for new in [1, 0] {
        assert_eq!(call("commits import-reviews reviews.json --program shop").json()["new"], new);
    }
    for line in ["suspects - --program shop", "suspects - --reviews reviews.json"] {
        let first = &call(line).stdin("A voucher is refused").json()["commits"][0];
        assert_eq!(first["sha"], culprit);
        assert_eq!(first["reasons"][0], "its review comments share words with the symptom: voucher");
    }
    assert!(call("commits import-reviews app/cart.py --program shop").fails_with(1).contains("not JSON"));

    assert_eq!(call("commits confirm HEAD~2 --program shop").json()["sha"], culprit);
    assert!(call("commits confirm v9 --program shop").fails_with(1).contains("\"v9\""));
    let index = call("index --index .git/kept --culprit HEAD~2").json();
    assert_eq!((&index["indexed"], &index["faulty"]), (&4.into(), &1.into()));
}
