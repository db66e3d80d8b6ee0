//! Matching frames to a repository's files and functions.

use inquest_stacktrace::{Frame, PathIndex, short_name};

const FILES: [&str; 9] = [
    "main.c",
    "tools/main.c",
    "src/row.c",
    "src/io/util.c",
    "src/net/util.c",
    "shop/decoder.py",
    "core/src/main/java/shop/Till.java",
    "core/src/main/java/bank/Till.java",
    "core/src/main/java/shop/List.java",
];

#[track_caller]
fn check(function: &str, file: &str, expected: &[&str]) {
    let frame = Frame { function: function.into(), file: file.into(), ..Frame::default() };
    assert_eq!(PathIndex::new(FILES).resolve(&frame).candidates(), expected);
}

#[test]
fn paths_match_by_whole_components() {
    check("f", "/build/shop-1.2/src/row.c", &["src/row.c"]);
    check("f", "../../src/net/../io/./util.c", &["src/io/util.c"]);
    check("f", r"C:\Work\Shop\SRC\Row.c", &["src/row.c"]);
    check("f", "row.c", &["src/row.c"]);
    check("f", "/app/row.c", &["src/row.c"]);
    check("f", "./stdlib/row.c", &[]);
    check("f", "src/arrow.c", &[]);
    check("f", "src/Row.c", &[]);
    check("f", "", &[]);
}

#[test]
fn the_longest_match_wins_and_a_tie_is_reported() {
    check("f", "/build/tools/main.c", &["tools/main.c"]);
    check("f", "/build/main.c", &["main.c"]);
    check("f", "util.c", &["src/io/util.c", "src/net/util.c"]);
}

#[test]
fn installed_code_needs_more_than_its_name() {
    check("f", "/usr/lib/python3.11/json/decoder.py", &[]);
    check("f", "/venv/lib/python3.11/site-packages/shop/decoder.py", &["shop/decoder.py"]);
}

#[test]
fn a_java_package_stands_for_the_directories() {
    check("bank.Till$Drawer.open", "Till.java", &["core/src/main/java/bank/Till.java"]);
    check("java.util.List.of", "List.java", &[]);
}

#[test]
fn a_file_of_a_dependency_is_not_the_repositorys_own() {
    check("f", "/home/ci/.cargo/registry/src/crates/rows-1.0/src/row.c", &[]);
    check("f", "/rustc/5980/library/std/src/row.c", &[]);
    check("f", "/go/pkg/mod/example.com/rows@v1.0.0/src/row.c", &[]);
    check("f", "/app/node_modules/rows/src/row.c", &[]);
    check("f", "/app/node_modules/shop/decoder.py", &["shop/decoder.py"]);
}

#[test]
fn a_frame_in_an_installed_package_matches_only_the_repository_that_declares_that_package() {
    let manifests = [
        ("web/package.json", r#"{"name": "@shop/web"}"#),
        ("core/Cargo.toml", "[package]\nname = 'shop_core'"),
        ("go.mod", "module example.com/Shop/v2\n"),
        ("node_modules/pad/package.json", r#"{"name": "pad"}"#),
    ];
    let read = |path: &str| manifests.iter().find(|it| it.0 == path).map(|it| it.1.to_owned());
    let packages = inquest_stacktrace::Package::all(manifests.map(|it| it.0), read);
    let index = PathIndex::new(["web/index.js", "core/src/lib.rs", "cart.go"]).with_packages(packages);
    for (path, own) in [
        ("/app/node_modules/@shop/web/index.js", Some("web/index.js")),
        ("/app/node_modules/@shop/web/web/index.js", Some("web/index.js")),
        ("/app/node_modules/pad/index.js", None),
        ("/home/ci/.cargo/registry/src/crates/shop-core-1.0.2/src/lib.rs", Some("core/src/lib.rs")),
        ("/home/ci/.cargo/registry/src/crates/rows-1.0.2/src/lib.rs", None),
        ("/go/pkg/mod/example.com/!shop/v2@v2.1.0/cart.go", Some("cart.go")),
        ("/go/pkg/mod/example.com/other@v1.0.0/cart.go", None),
    ] {
        assert_eq!(index.resolve_path(path).unique(), own, "{path}");
    }
}

#[test]
fn short_names_match_the_source_for_every_runtime() {
    for function in [
        "total.isra.0",
        "shop::Row<a::b<int>::c>::total<d::e>(int) const",
        "<shop::Row as core::fmt::Display>::total::{{closure}}",
        "example.com/shop.(*Row).total.func1",
        "shop.Row.total",
        "Shop.Row`1.<>c.<total>b__1_0",
        "Shop.Row.total[TKey]",
        "Row.total [as sum]",
        "block (2 levels) in Row#total",
    ] {
        assert_eq!(short_name(function), "total", "{function}");
    }
}
