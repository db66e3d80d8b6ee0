//! Tests `inquest analyze`, `inquest buckets` and `inquest investigations`.

use std::fs;

use inquest_tests::{Repo, Server, inquest};
use serde_json::{Value, json};

fn traceback(function: &str, key: u32) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"/srv/shop/cart.py\", line 4, in <module>\n  \
         File \"/srv/shop/cart.py\", line 2, in {function}\nKeyError: {key}\n"
    )
}

#[test]
fn analyze_buckets_reports_in_order_and_continues_after_a_rejected_report() {
    let directory = tempfile::tempdir().unwrap();
    let lines = [
        json!({"id": "a", "text": traceback("price", 1)}),
        json!({"id": "b", "text": "it crashed"}),
        json!({"id": "c", "text": traceback("price", 2)}),
    ];
    fs::write(directory.path().join("reports.jsonl"), lines.map(|line| format!("{line}\r\n")).concat())
        .unwrap();
    let log = format!("{}restarted\n{}", traceback("tax", 3), traceback("price", 4));
    let analyze = || inquest(["analyze", "reports.jsonl", "-"]).dir(directory.path()).stdin(log.clone());

    let reports = analyze().json_lines();
    assert_eq!(reports.iter().map(|report| &report["id"]).collect::<Vec<_>>(), ["a", "b", "c", "-", "-#2"]);
    assert!(reports[1]["error"].as_str().unwrap().starts_with("no stack trace found"));
    let is_first_bucket = |report: &Value| report["bucket"] == reports[0]["bucket"];
    assert_eq!(reports.iter().map(is_first_bucket).collect::<Vec<_>>(), [true, false, true, false, true]);
    let top = ["function", "file", "line", "module"].map(|key| reports[0]["frames"][0][key].clone());
    assert_eq!(top, [json!("price"), json!("/srv/shop/cart.py"), json!(2), json!("")]);
    assert!(analyze().text().lines().nth(1).unwrap().contains("3  a, c, -#2  KeyError in cart.price"));
}

#[test]
fn analyze_fails_on_a_missing_file_or_without_any_report() {
    let stderr = inquest(["analyze", "-", "no such file"]).stdin(traceback("price", 1)).fails_with(1);
    assert!(stderr.contains("cannot read no such file"), "{stderr}");
    assert!(inquest(["analyze", "-"]).fails_with(1).contains("the report is empty"));
}

#[test]
fn the_command_that_a_bucket_shows_starts_its_investigation() {
    let repo = Repo::init();
    repo.commit("Add the cart", &[("cart.py", "def price(item):\n    return 1\n\nprice(1)\n")]);
    repo.git(&["tag", "v1"]);
    repo.edit("Look prices up", "cart.py", "return 1", "return {}[item]");
    let server = Server::up(&[]);
    for key in [1, 2] {
        server
            .client(["report", "-", "--program", "shop", "--version", "2"])
            .stdin(traceback("price", key))
            .text();
    }
    let listed = server.await_json(&["buckets", "list"], |list| list["buckets"][0]["count"] == 2);
    let id = listed["buckets"][0]["id"].as_str().unwrap();
    assert_eq!(
        inquest(["analyze", "-", "--program", "shop"]).stdin(traceback("price", 1)).json()["bucket"],
        id
    );
    assert!(server.client(["buckets", "samples", id]).text().contains("KeyError: 2"));
    assert!(server.client(["buckets", "show", "0000"]).fails_with(1).contains("there is no bucket"));

    let shown = server.client(["buckets", "show", id]).text();
    let command = shown.lines().last().unwrap().replace("REV", "HEAD");
    server.client(command.split_whitespace().skip(1)).dir(repo.path()).text();
    let opened = server.await_json(&["investigations", "list"], |list| list["investigations"][0].is_object());
    let name = opened["investigations"][0]["name"].as_str().unwrap();
    server.client(["investigations", "watch", name]).text();
    assert!(server.client(["investigations", "show", name]).text().contains("Look prices up"));

    let again = server.client(["investigations", "open", id, "--good", "v1", "--budget", "5s"]).json();
    assert_eq!((&again["trigger"], &again["options"]["good"]), (&json!("TRIGGER_REQUEST"), &json!("v1")));
    assert!(
        server
            .client(["investigations", "cancel", again["name"].as_str().unwrap()])
            .text()
            .contains("has ended")
    );
    assert_eq!(server.client(["investigations", "list"]).text().lines().count(), 3);
}

#[test]
fn the_packages_of_a_repository_identify_application_frames() {
    let repo = Repo::init();
    let files = [
        ("src/main/java/com/shop/cart/Cart.java", "package com.shop.cart;\nclass Cart {}\n"),
        ("web/Page.kt", "\u{feff}package com.shop.web\n"),
        ("src/test/java/io/kite/Fake.java", "package io.kite;\n"),
        ("Till/Till.cs", "namespace Shop.Till;\n"),
        ("src/orders/__init__.py", ""),
        ("src/orders/api/__init__.py", ""),
        ("package.json", r#"{"name": "@shop/web"}"#),
    ];
    repo.commit("Open the shop", &files);
    let trace =
        "a.Boom\n\tat com.shop.billing.Bill.add(Bill.java:3)\n\tat io.kite.Server.main(Server.java:9)";
    let analyzed = inquest(["analyze", "-", "--repo"]).arg(repo.path()).stdin(trace).json();
    assert_eq!(analyzed["signature"], "a.Boom in com.shop.billing.Bill.add");

    let server = Server::up(&[]);
    let register = server.client([
        "builds",
        "register",
        "--program",
        "shop",
        "--version",
        "1",
        "--commit",
        "HEAD",
        "--repo",
    ]);
    let packages = register.arg(repo.path()).json()["packages"].clone();
    assert_eq!(packages, json!(["dotnet:Shop", "java:com.shop", "node:@shop/web", "python:orders"]));
}
