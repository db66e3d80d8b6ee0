//! Tests of the syntax changes that are listed for a suspect.

use crate::fixture::Fixture;

/// Commits each case's new text over its old text, and returns the syntax changes, or `None` if the commit is excluded.
fn changes(cases: &[(&str, String, String)]) -> Vec<Option<Vec<String>>> {
    let repo = Fixture::with(&cases.iter().map(|(path, old, _)| (*path, old.as_str())).collect::<Vec<_>>());
    for (path, _, new) in cases {
        repo.write(path, new);
        repo.commit(path);
    }
    let ranking = repo.rank("", &[]);
    let of = |path: &str| ranking.suspects.iter().find(|suspect| suspect.commit.subject == path);
    cases.iter().map(|case| Some(of(case.0)?.changes.iter().map(ToString::to_string).collect())).collect()
}

#[test]
fn changed_methods_conditions_loops_and_references_are_listed_in_each_language() {
    let braces = "if (a TEST 1) { CALL(); }\nwhile (b TEST 2) { b = 0; }";
    let bare = "if a TEST 1 { CALL(); }\nwhile b TEST 2 { b = 0; }";
    let script = format!("class Cart {{\npay() {{\n{braces}\n}}\n}}\n");
    let typed = format!("class Cart {{\nvoid pay() {{\n{braces}\n}}\n}};\n");
    let sources = [
        ("a.c", format!("void pay(void) {{\n{braces}\n}}\n"), "pay"),
        ("a.cpp", typed.clone(), "Cart.pay"),
        ("A.java", typed.clone(), "Cart.pay"),
        ("A.cs", typed, "Cart.pay"),
        ("a.js", script.clone(), "Cart.pay"),
        ("a.ts", script, "Cart.pay"),
        ("a.rs", format!("impl Cart {{\nfn pay() {{\n{bare}\n}}\n}}\n"), "Cart.pay"),
        ("a.go", format!("package a\nfunc pay() {{\n{}\n}}\n", bare.replace("while", "for")), "pay"),
        ("a.py", "class Cart:\n def pay():\n  if a TEST 1:\n   CALL()\n  while b TEST 2:\n   b = 0\n".into(), "Cart.pay"),
        ("a.rb", "class Cart\n def pay\n  if a TEST 1\n   CALL()\n  end\n  while b TEST 2\n   b = 0\n  end\n end\nend\n".into(), "Cart.pay"),
    ];
    let version = |text: &str, test, call| text.replace("TEST", test).replace("CALL", call);
    let cases = sources
        .each_ref()
        .map(|(path, text, _)| (*path, version(text, "<", "charge"), version(text, ">", "refund")));
    for ((path, _, scope), found) in sources.iter().zip(changes(&cases)) {
        let found: Vec<String> = found.unwrap().iter().map(|change| change.replace(['(', ')'], "")).collect();
        let expected = [
            format!("changed condition a > 1 in {scope}"),
            format!("changed loop {} b > 2 in {scope}", if *path == "a.go" { "for" } else { "while" }),
            format!("removed a use of charge in {scope}"),
            format!("added a use of refund in {scope}"),
            format!("changed method {scope}"),
        ];
        assert_eq!(found, expected, "{path}");
    }
}

#[test]
fn added_and_removed_definitions_are_listed() {
    let case = (
        "a.py",
        "class Old:\n  pass\n\ndef stays():\n  pass\n".into(),
        "def stays():\n  pass\n\ndef new():\n  pass\n".into(),
    );
    assert_eq!(changes(&[case])[0].as_ref().unwrap(), &["removed class Old", "added method new"]);
}

#[test]
fn settings_are_compared_by_their_keys() {
    let cases = [
        ("a.yaml", "pool:\n  size: 8\n  idle: 1\nname: a\n", "pool:\n  size: 2\n  wait: 1\nname: a\n"),
        (
            "a.json",
            r#"{"pool": {"size": 8, "idle": 1}, "name": "a"}"#,
            r#"{"pool": {"size": 2, "wait": 1}, "name": "a"}"#,
        ),
        ("a.toml", "name = 'a'\n[pool]\nsize = 8\nidle = 1\n", "name = 'a'\n[pool]\nsize = 2\nwait = 1\n"),
    ];
    for found in changes(&cases.map(|(path, old, new)| (path, old.into(), new.into()))) {
        assert_eq!(found.unwrap(), ["changed key pool.size", "removed key pool.idle", "added key pool.wait"]);
    }
}

#[test]
fn reformatted_settings_are_excluded() {
    let cases = [
        ("a.json", "{\"a\":[1,2]}", "\u{feff}{\r\n  \"a\": [1, 2]\r\n}\r\n", false),
        ("a.yaml", "a:\n  b: 1\n", "# Why.\na:\n    b: 1\n", false),
        ("b.yaml", "a:\n  b: 1\n  c: 2\n", "a:\n  b: 1\nc: 2\n", true),
        ("b.json", "{\"a\": \"x y\"}", "{\"a\": \"x  y\"}", true),
    ];
    let found = changes(&cases.map(|(path, old, new, _)| (path, old.into(), new.into())));
    assert_eq!(found.iter().map(Option::is_some).collect::<Vec<_>>(), cases.map(|case| case.3));
}

#[test]
fn code_that_is_broken_or_deeply_nested_is_still_a_suspect() {
    let cases = [
        ("a.c", "int f(void) { return 1; }\n".into(), "int f(void) { if ((( return 2;\n".into()),
        ("a.json", "{}".into(), "{\"a\":".repeat(8_000)),
        ("a.js", "a;".into(), format!("a = {}1{};", "[".repeat(20_000), "]".repeat(20_000))),
    ];
    assert!(changes(&cases).iter().all(Option::is_some));
}
