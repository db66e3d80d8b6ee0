//! Tests the path from a Rust panic to a test for `cargo test` and a verified commit.

use inquest_tests::{inquest, tool};
use serde_json::Value;

use super::{Case, answer_of, reproduce, write};

const MANIFEST: (&str, &str) =
    ("Cargo.toml", "[package]\nname = 'shop'\nversion = '0.1.0'\nedition = '2021'\n[features]\ngifts = []\n");
const GUARD: (&str, &str) = ("parts.len() > 1 && ", "");

/// Runs `call` in an application that depends on the repository's `HEAD` at a path like Cargo's registry, and returns
/// its standard error.
pub(super) fn output_of(case: &Case, call: &str, options: &[&str]) -> String {
    let cached = ".cargo/registry/src/index.example-0123456789abcdef";
    let manifest = format!(
        "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\nshop = {{ path = '../{cached}/shop-0.1.0', features = ['gifts'] }}\n"
    );
    let program = format!("fn main() {{\n    {call}\n}}\n");
    write(
        case.outside.path(),
        &[("field/Cargo.toml", &manifest), ("field/src/main.rs", &program), (&format!("{cached}/keep"), "")],
    );
    tool("cp", ["-R"]).arg(case.repo.path()).arg(case.outside(cached).join("shop-0.1.0")).text();
    run(case, options)
}

/// Runs the repository's own program, and returns its standard error.
fn deployed(case: &Case, arguments: &[&str]) -> String {
    tool("cp", ["-R"]).arg(case.repo.path()).arg(case.outside("field")).text();
    run(case, arguments)
}

fn run(case: &Case, arguments: &[&str]) -> String {
    let cargo =
        tool("cargo", ["run", "--quiet", "--offline"].iter().chain(arguments)).env("RUST_BACKTRACE", "1");
    cargo.env("CARGO_TARGET_DIR", case.outside("target")).dir(case.outside("field")).stdin("pen").run().stderr
}

#[track_caller]
fn investigate(case: &Case, report: &str) -> (Value, String) {
    reproduce(case, report, "reproducer.rs", |call| call)
}

#[test]
fn a_panic_behind_a_feature_is_reached_from_a_doc_test_and_the_test_replays_at_any_revision() {
    let library = "#![deny(warnings)]\n#![no_std]\nextern crate alloc;\n#[cfg(feature = \"gifts\")]\nmod cart;\n#[cfg(feature = \"gifts\")]\npub use cart::price;\n";
    let code = "/// ```\n/// assert_eq!(shop::price(\"pen\", 2), 2);\n/// ```\npub fn price(code: &str, count: u64) -> u64 {\n\
        \x20   let parts: alloc::vec::Vec<&str> = code.split(':').collect();\n    match parts[0] {\n\
        \x20       \"gift-voucher\" if count == 90210 => {\n            u64::from(parts.len() > 1 && parts[1].is_empty())\n        }\n        _ => count,\n    }\n}\n";
    let case = Case::new(&[MANIFEST, ("src/lib.rs", library), ("src/cart.rs", code)]).broken_by(
        "src/cart.rs",
        GUARD.0,
        GUARD.1,
    );
    let (answer, test) = investigate(&case, &output_of(&case, "shop::price(\"gift-voucher\", 90210);", &[]));
    let start = "// This file belongs in the directory tests.\n// It needs these features: gifts.\n\n";
    assert!(test.starts_with(start) && test.ends_with("price(\"gift-voucher\", 90210);\n}\n"), "{test}");
    assert!(answer["lines"][0]["file"] == "src/cart.rs" && answer["lines"][0]["line"] == 8, "{answer:#}");
    let path = answer["reproducer"]["path"].as_str().unwrap();
    let replay = |revision| answer_of(case.in_clone(inquest(["replay", path, "--rev", revision])));
    assert_eq!((&replay("HEAD")["kind"], &replay("v1")["outcome"]), (&"panic".into(), &"exited".into()));
}

#[test]
fn overflow_checks_follow_the_report() {
    let code = "#[inline(never)]\npub fn last(code: &str) -> u8 {\n    let at = code.len().max(1) - 1;\n    [code.as_bytes(), b\"-\"].concat()[at]\n}\n";
    let case = Case::new(&[MANIFEST, ("src/lib.rs", code)]).broken_by("src/lib.rs", ".max(1)", "");
    let report = output_of(&case, "shop::last(std::hint::black_box(\"\"));", &["--release"]);
    assert!(report.contains("index out of bounds"), "{report}");
    assert!(investigate(&case, &report).1.contains("without overflow checks"));
    let checked = run(&case, &[]);
    assert!(checked.contains("attempt to subtract with overflow"), "{checked}");
    assert!(!investigate(&case, &checked).1.contains("without overflow checks"));
}

/// Tokio is in Cargo's cache, because Inquest itself depends on it.
#[test]
fn a_panic_in_a_task_of_tokio_is_not_hidden_by_the_one_that_awaits_it() {
    let manifest =
        format!("{}[dependencies]\ntokio = {{ version = '1', features = ['macros', 'rt'] }}\n", MANIFEST.1);
    let code = "pub async fn handle(code: String) -> bool {\n    let task = tokio::spawn(async move {\n        let parts: Vec<&str> = code.split(':').collect();\n\
        \x20       parts.len() > 1 && parts[1].is_empty()\n    });\n    task.await.unwrap()\n}\n";
    let case = Case::new(&[("Cargo.toml", &manifest), ("src/lib.rs", code)]).broken_by(
        "src/lib.rs",
        GUARD.0,
        GUARD.1,
    );
    let report = "thread 'worker' panicked at src/lib.rs:4:14:\nindex out of bounds: the len is 1 but the index is 1\n";
    let (_, test) = investigate(&case, report);
    assert!(test.contains("#[tokio::test]\nasync fn ") && test.contains(".await;"), "{test}");
}

#[test]
fn a_program_is_reproduced_through_its_arguments_and_input() {
    let code = "fn main() {\n    let input = std::io::read_to_string(std::io::stdin()).unwrap();\n    let parts: Vec<&str> = input.split(':').collect();\n\
        \x20   if std::env::args().any(|word| word == \"--strict\") {\n        println!(\"{}\", parts.len() > 1 && parts[1].is_empty());\n    }\n}\n";
    let case = Case::new(&[MANIFEST, ("src/main.rs", code)]).broken_by("src/main.rs", GUARD.0, GUARD.1);
    let (answer, test) = investigate(&case, &deployed(&case, &["--", "--strict"]));
    // A commit that rejects the option does not count as passing.
    case.repo.commit("Refuse", &[("src/main.rs", "fn main() { std::process::exit(2) }\n")]);
    let refused = inquest(["replay", answer["reproducer"]["path"].as_str().unwrap(), "--rev", "HEAD"]);
    assert_eq!(answer_of(case.in_clone(refused))["stderr"], "the program does not take these arguments");
    assert!(test.contains("CARGO_BIN_EXE_shop") && test.contains("    run(&[\"--strict\"], "), "{test}");
}

#[test]
fn a_private_handler_gets_a_unit_test_and_waiting_for_its_thread_is_not_blamed() {
    let code = "fn main() {\n    handle(\"pen\".to_owned());\n    std::thread::sleep(std::time::Duration::from_secs(1));\n}\n\n\
        fn handle(code: String) {\n    let _thread = std::thread::spawn(move || {\n        std::thread::sleep(std::time::Duration::from_millis(50));\n\
        \x20       let parts: Vec<&str> = code.split(':').collect();\n        println!(\"{}\", parts.len() > 1 && parts[1].is_empty());\n    });\n    // It does not wait.\n}\n";
    let case = Case::new(&[MANIFEST, ("src/main.rs", code)]).broken_by("src/main.rs", GUARD.0, GUARD.1);
    case.repo.edit("Wait for the answer", "src/main.rs", "// It does not wait.", "_thread.join().unwrap();");
    let report = deployed(&case, &[]);
    let (first, _) = report.rsplit_once("\nthread 'main'").unwrap();
    let (_, test) = investigate(&case, first);
    assert!(
        test.starts_with(
            "// Add this to the end of src/main.rs.\n\n#[cfg(test)]\nmod reproducer {\n    use super::*;\n"
        ),
        "{test}"
    );
}

/// If such a test passed, a commit that renames a feature or shortens a wait would be blamed.
#[test]
fn a_test_that_is_not_compiled_or_leaves_a_waiting_thread_does_not_pass() {
    let program = "#[cfg(feature = \"old\")]\nmod cart;\nfn main() {\n}\n";
    let code = "pub fn split() {\n    let (sender, receiver) = std::sync::mpsc::channel::<()>();\n    std::mem::forget(sender);\n\
        \x20   std::thread::spawn(move || receiver.recv_timeout(std::time::Duration::from_secs(9)).unwrap());\n}\n";
    let manifest = format!("{}old = []\n", MANIFEST.1);
    let case = Case::new(&[("Cargo.toml", &manifest), ("src/main.rs", program), ("src/cart.rs", code)]);
    let inside = |feature: &str| {
        format!(
            "// Add this to the end of src/cart.rs.\n// It needs these features: {feature}.\n\n#[cfg(test)]\nmod reproducer {{\n    #[test]\n    fn split() {{\n        super::split();\n    }}\n}}\n"
        )
    };
    let replay = |test: &str| {
        write(case.outside.path(), &[("reproducer.rs", test)]);
        answer_of(case.in_clone(inquest(["replay", "--rev", "v1"]).arg(case.outside("reproducer.rs"))))
    };
    assert_eq!(replay(&inside("old"))["kind"], "hang");
    assert_eq!(replay(&inside("new"))["stderr"], "it ends before the test has run");
}

#[test]
fn a_commit_that_renames_a_key_and_rewrites_the_failing_line_is_not_verified() {
    let code = "pub fn port(key: &str, text: &str) -> u16 {\n    if key != \"port\" {\n        return 0;\n    }\n    text.parse().unwrap_or(80)\n}\n";
    let case =
        Case::new(&[MANIFEST, ("src/lib.rs", code)]).broken_by("src/lib.rs", "unwrap_or(80)", "unwrap()");
    let renamed =
        code.replace("unwrap_or(80)", "unwrap()").replace("text", "value").replace("\"port", "\"listen");
    case.repo.commit("Rename", &[("src/lib.rs", &renamed)]);
    let report = output_of(&case, "shop::port(\"listen\", \"http\");", &[]);
    let call = inquest(["investigate", "-", "--good", "v1", "--budget", "3m", "--no-fix", "--out"])
        .arg(case.outside("out"));
    let answer = answer_of(case.in_clone(call).stdin(report));
    assert!(answer["finding"] == "ambiguous", "{answer:#}");
    assert!(answer["stages"].to_string().contains(&case.culprit[..10]), "{answer:#}");
}

/// No comparison reveals the count, and mutation cannot find one value in four billion.
#[test]
fn the_concolic_engine_solves_a_checksum() {
    let code = "pub fn price(code: &str, count: u32) -> bool {\n    let parts: Vec<&str> = code.split(':').collect();\n\
        \x20   if (count.rotate_left(7) ^ 0x1234_5678).wrapping_mul(2_654_435_761) == 0xd944_231c {\n\
        \x20       return parts.len() > 1 && parts[1].is_empty();\n    }\n    false\n}\n";
    let case = Case::new(&[MANIFEST, ("src/lib.rs", code)]).broken_by("src/lib.rs", GUARD.0, GUARD.1);
    let (_, test) = investigate(&case, &output_of(&case, "shop::price(\"pen\", 1_234_567_891);", &[]));
    assert!(test.contains(", 1234567891);"), "{test}");
}
