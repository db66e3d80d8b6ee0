//! Tests narrowing a verified commit to a hunk, proposing a checked patch, and `check-fix` on users' patches.

use std::fs;

use inquest_tests::{Call, inquest, tool};
use serde_json::Value;

use super::exceptions::{in_environment, output_of};
use super::jvm::{JUNIT, maven_project};
use super::{Case, answer_of, go_panics, jvm_exceptions, node_errors, rust_panics, write};

const SHOP: &str = "\
SIGN = '$'


def label(name):
    return name.strip()


def rate(kind):
    rates = {'standard': 5, 'reduced': 2}
    return rates.get(kind, 1)


def total(cents, kind='standard'):
    return cents + rate(kind)


def receipt(name, cents, kind='standard'):
    return f'{label(name)}: {SIGN}{total(cents, kind)}'


def weight(grams):
    return grams // 1000
";
const TESTS: &str = "from shop import receipt, weight\n\n\n\
    def test_receipt():\n    assert receipt('pen', 10, 'reduced').endswith('12')\n\n\n\
    def test_weight():\n    assert weight(2500) == 2\n";
const LOOKUP: &str = "    return rates[kind]\n";
const APPLICATION: &str = "import shop\nshop.receipt('pen', 10, 'luxury')\n";

/// Creates a case whose culprit has four hunks. One hunk breaks the lookup, and a later commit moves that line down.
fn shop() -> Case {
    let mut case =
        Case::new(&[("shop.py", SHOP), ("tests/test_shop.py", TESTS), ("pytest.ini", "[pytest]\n")]);
    let broken =
        SHOP.replace("    return rates.get(kind, 1)\n", LOOKUP).replace("name.strip()", "str.strip(name)");
    let broken = broken.replace("grams // 1000", "int(grams / 1000)");
    case.culprit = case.repo.commit("Tidy up", &[("shop.py", &broken), ("README", "A shop.\n")]);
    case.repo.edit("Describe the module", "shop.py", "SIGN =", "\"\"\"Prices.\"\"\"\n\nSIGN =");
    case
}

fn investigate(case: &Case, report: &str, flags: &[&str], environment: fn(Call) -> Call) -> Value {
    let call =
        inquest(["investigate", "-", "--good", "v1", "--budget", "30s", "--out"]).arg(case.outside("out"));
    let answer = answer_of(environment(case.in_clone(call.args(flags))).stdin(report));
    assert!(
        answer["commits"][0]["sha"] == *case.culprit && answer["commits"][0]["verified"] == true,
        "{answer:#}"
    );
    answer
}

/// Checks that the patch applies, and that its regression test fails without the change to `source` and passes with it.
#[track_caller]
fn assert_patched(case: &Case, answer: &Value, source: &str, test: impl Fn() -> Call) {
    let patch = answer["fix"]["path"].as_str().unwrap_or_else(|| panic!("{answer:#}"));
    let status = || test().dir(case.repo.path()).run();
    case.repo.git(&["apply", "--exclude", source, patch]);
    assert_ne!(status().code, Some(0), "{answer:#}");
    case.repo.git(&["apply", "--include", source, patch]);
    let ran = status();
    assert_eq!(ran.code, Some(0), "{ran:#?}");
}

/// Edits `shop.py`, runs `check-fix` on the work tree, and reverts the edits.
fn check(case: &Case, answer: &Value, edits: &[(&str, &str)]) -> Value {
    let text = fs::read_to_string(case.repo.path().join("shop.py")).unwrap();
    write(
        case.repo.path(),
        &[("shop.py", &edits.iter().fold(text, |text, (old, new)| text.replacen(old, new, 1)))],
    );
    let check = answer_of(in_environment(
        case.in_clone(inquest(["check-fix", answer["checkFix"]["path"].as_str().unwrap()])),
    ));
    case.repo.git(&["checkout", "--quiet", "."]);
    check
}

#[track_caller]
fn assert_rejected(check: &Value, step: &str, words: &str) {
    let last = check["checks"].as_array().unwrap().last().unwrap();
    let says = check["summary"].as_str().unwrap().contains(words);
    assert!(check["result"] == "rejected" && last["name"] == step && says, "{check:#}");
}

#[test]
fn one_hunk_of_the_culprit_is_the_cause_and_only_that_is_reverted() {
    let case = shop();
    let answer = investigate(&case, &output_of(&case, APPLICATION), &[], in_environment);
    let (cause, fix) = (&answer["cause"], &answer["fix"]);
    assert!(cause["commitHunks"] == 4 && cause["hunks"].as_array().unwrap().len() == 1, "{cause:#}");
    assert!(cause["hunks"][0]["firstLine"] == 12 && answer["lines"][0]["line"] == 12, "{answer:#}");
    assert!(
        fix["givesUp"].as_str().unwrap().contains("(\"Tidy up\") changed in `rate` of shop.py"),
        "{fix:#}"
    );
    let statuses: Vec<_> = fix["checks"].as_array().unwrap().iter().map(|it| &it["status"]).collect();
    assert_eq!(statuses, ["succeeded"; 6], "{fix:#}");

    let patch = fix["patch"].as_str().unwrap();
    let saved = answer["checkFix"]["path"].as_str().unwrap();
    let check = |flags: &[&str]| in_environment(case.in_clone(inquest(["check-fix", saved]).args(flags)));
    let as_pasted = format!("\u{feff}{}", patch.trim_end().replace('\n', "\r\n"));
    assert_eq!(check(&["--patch", "-"]).stdin(as_pasted).json()["result"], "accepted");
    let error = check(&["--patch", "-", "--rev", "v1"]).stdin(patch).fails_with(1);
    assert!(error.contains("the patch does not apply to shop.py"), "{error}");
    assert_eq!(answer_of(check(&["--rev", "v1"]))["result"], "inconclusive");
    assert_patched(&case, &answer, "shop.py", || {
        in_environment(tool("python3", ["-B", "-m", "pytest", "-p", "no:cacheprovider"]))
    });
    assert_eq!(case.repo.git(&["diff", "--numstat"]), "1\t1\tshop.py");
}

#[test]
fn a_patch_that_hides_the_failure_or_fixes_too_little_or_breaks_something_is_rejected() {
    let case = shop();
    let answer = investigate(&case, &output_of(&case, APPLICATION), &["--no-fix"], in_environment);
    assert!(answer["fix"].is_null());
    let with = |lookup: &str| check(&case, &answer, &[(LOOKUP, lookup)]);
    let unchanged = check(&case, &answer, &[]);
    assert_rejected(&unchanged, "repro", "still fails as reported");
    assert!(unchanged["input"]["files"]["test_reproducer.py"].as_str().unwrap().contains("receipt("));

    let call = "    return f'{label(name)}: {SIGN}{total(cents, kind)}'\n";
    for (old, new, words) in [
        (
            LOOKUP,
            "    try:\n        return rates[kind]\n    except KeyError:\n        return 0\n".to_owned(),
            "swallows it",
        ),
        (
            call,
            format!("    try:\n    {call}    except Exception as error:\n        return repr(error)\n"),
            "swallows it",
        ),
        (
            call,
            format!("    import contextlib\n    with contextlib.suppress(KeyError):\n    {call}"),
            "swallows it",
        ),
        (LOOKUP, format!("    if kind not in rates:\n        raise SystemExit(0)\n{LOOKUP}"), "exits early"),
        (call, format!("    return name\n{call}"), "returns early"),
        (
            LOOKUP,
            format!("    if kind not in rates:\n        return len(str(kind)) + 7\n{LOOKUP}"),
            "returns early",
        ),
        (
            LOOKUP,
            "    rate = 9\n    try:\n        rate = rates[kind]\n    finally:\n        return rate\n"
                .to_owned(),
            "returns early",
        ),
        (
            call,
            format!("    if kind not in ('standard', 'reduced'):\n        return None\n{call}"),
            "returns early",
        ),
    ] {
        assert_rejected(&check(&case, &answer, &[(old, &new)]), "hiding", words);
    }
    let test = unchanged["input"]["files"]["test_reproducer.py"].as_str().unwrap();
    let kind = test.rsplit(['=', ',']).next().unwrap().trim().trim_end_matches(')');
    assert_rejected(
        &with(&format!("    return 1 if kind == {kind} else rates[kind]\n")),
        "failing",
        "another input still fails",
    );
    assert_rejected(&with("    return 1\n"), "passing", "a previously passing test now gives");
    let fixed_version = (LOOKUP, "    return rates.get(kind, 1)\n");
    assert_rejected(
        &check(&case, &answer, &[fixed_version, ("/ 1000", "/ 100")]),
        "tests",
        "tests/test_shop.py::test_weight",
    );

    // Deleting the test that it breaks does not let the same change pass unnoticed.
    write(case.repo.path(), &[("tests/test_shop.py", TESTS.split("\n\ndef test_weight").next().unwrap())]);
    let edited = check(&case, &answer, &[fixed_version, ("/ 1000", "/ 100")]);
    let tests = edited["checks"].as_array().unwrap().last().unwrap();
    let names_it = tests["summary"].as_str().unwrap().contains("tests/test_shop.py::test_weight");
    assert!(tests["status"] == "partial" && names_it, "{edited:#}");

    // An exception handler that returns the old result is a valid fix, and an unrelated handler is allowed.
    let handler = (LOOKUP, "    try:\n        return rates[kind]\n    except KeyError:\n        return 1\n");
    let elsewhere = (
        "def weight(grams):\n",
        "def weight(grams):\n    try:\n        grams = int(grams)\n    except Exception:\n        pass\n",
    );
    let accepted = check(&case, &answer, &[handler, elsewhere]);
    assert_eq!(accepted["result"], "accepted", "{accepted:#}");
    let accepted =
        with("    try:\n        return rates[kind]\n    except KeyError:\n        pass\n    return 1\n");
    assert_eq!(accepted["result"], "accepted", "{accepted:#}");
    let other = with("    return rates.get(kind, 3)\n");
    assert!(other["checks"][2]["status"] == "partial" && other["input"].is_object(), "{other:#}");
}

#[test]
fn with_only_the_users_test_a_special_case_and_a_swallowed_cause_are_rejected() {
    let wrapped = "    try:\n        return cents + rate(kind)\n    except KeyError as error:\n        raise ValueError('no rate') from error\n";
    let shop = SHOP.replace("    return cents + rate(kind)\n", wrapped);
    let case = Case::new(&[("shop.py", &shop)]).broken_by("shop.py", "rates.get(kind, 1)", "rates[kind]");
    write(case.repo.path(), &[("check.py", APPLICATION)]);
    let flags = ["--test", "python3 check.py", "--test-file", "check.py", "--no-fix"];
    let answer = investigate(&case, &output_of(&case, APPLICATION), &flags, in_environment);
    let heading = "def total(cents, kind='standard'):\n";
    let special = format!("{heading}    if kind == 'luxury':\n        return None\n");
    assert_rejected(&check(&case, &answer, &[(heading, &special)]), "hiding", "returns early");
    let swallow = "    try:\n        return rates[kind]\n    except Exception:\n        return 0\n";
    assert_rejected(&check(&case, &answer, &[(LOOKUP, swallow)]), "hiding", "swallows it");
}

#[test]
fn a_rejection_shows_the_exception_and_fails_also_without_a_reader_or_with_a_damaged_directory() {
    let case = shop();
    let answer = investigate(&case, &output_of(&case, APPLICATION), &["--no-fix"], in_environment);
    let failure = check(&case, &answer, &[])["failure"].as_str().unwrap().to_owned();
    assert!(failure.starts_with("KeyError: ") && failure.contains("shop.py:12"), "{failure}");
    let binary = format!("{}/inquest", std::env::var("INQUEST_BIN_DIR").unwrap());
    let piped = tool("bash", ["-c", "set -o pipefail; \"$0\" check-fix \"$1\" | true", &binary]);
    let ran = in_environment(case.in_clone(piped.arg(case.outside("out")))).run();
    assert!(ran.code == Some(1) && ran.stderr.contains("the fix is not accepted"), "{ran:#?}");

    fs::write(case.outside("out/reproducer/neighbours.pb"), "junk\n").unwrap();
    let error = case.in_clone(inquest(["check-fix"]).arg(case.outside("out"))).fails_with(1);
    assert!(error.contains("neighbours.pb is damaged"), "{error}");
}

#[test]
fn a_revision_is_checked_only_for_the_changes_of_its_own_branch() {
    let case = shop();
    let answer = investigate(&case, &output_of(&case, APPLICATION), &["--no-fix"], in_environment);
    let check = || {
        let saved = answer["checkFix"]["path"].as_str().unwrap();
        answer_of(in_environment(case.in_clone(inquest(["check-fix", saved, "--rev", "work"]))))
    };
    case.repo.git(&["checkout", "--quiet", "-b", "work"]);
    let euros = case.repo.edit("Charge in euros", "shop.py", "SIGN = '$'", "SIGN = 'EUR '");
    case.repo.edit("Allow any kind", "shop.py", LOOKUP, "    return rates.get(kind, 1)\n");
    assert_rejected(&check(), "passing", "a previously passing test now gives");

    case.repo.git(&["update-ref", "refs/remotes/origin/HEAD", &euros]);
    let accepted = check();
    let passing = accepted["checks"][3]["summary"].as_str().unwrap();
    assert!(accepted["result"] == "accepted" && passing.contains("which still has the bug"), "{accepted:#}");
}

#[test]
fn a_repair_is_proposed_when_a_revert_breaks_the_culprits_own_test() {
    let code = "def initial(name):\n    return name.strip()[:1]\n";
    let mut case = Case::new(&[("shop.py", code), ("pytest.ini", "[pytest]\n")]);
    let test = "from shop import initial\n\n\ndef test_initial():\n    assert initial('Mr. Pen') == 'P'\n";
    let broken = code.replace("strip()[:1]", "strip().removeprefix('Mr. ')[0]");
    case.culprit = case.repo.commit("Skip the title", &[("shop.py", &broken), ("tests/test_shop.py", test)]);
    let answer =
        investigate(&case, &output_of(&case, "import shop\nshop.initial('')\n"), &[], in_environment);
    assert!(
        answer["fix"]["patch"]
            .as_str()
            .is_some_and(|it| it.contains("+    return name.strip().removeprefix('Mr. ')[:1]\n")),
        "{answer:#}"
    );
}

#[test]
fn a_changed_constant_ranks_first_and_the_patch_includes_the_users_test() {
    let case = Case::new(&[("shop.py", SHOP)]).broken_by("shop.py", "SIGN = '$'", "SIGN = None");
    let application = "import shop\nassert shop.receipt('pen', 10) == 'pen: $15'\n";
    write(case.repo.path(), &[("check.py", application)]);
    let flags = ["--test", "python3 check.py", "--test-file", "check.py"];
    let answer = investigate(&case, &output_of(&case, application), &flags, in_environment);
    assert_eq!(
        (&answer["lines"][0]["file"], &answer["lines"][0]["line"]),
        (&"shop.py".into(), &1.into()),
        "{answer:#}"
    );
    fs::remove_file(case.repo.path().join("check.py")).unwrap();
    assert_patched(&case, &answer, "shop.py", || tool("python3", ["-B", "check.py"]));
}

#[test]
fn node_gets_a_patch_and_its_output_is_compared() {
    let code = "exports.size = (code) => {\n  const parts = code.split(':');\n  return (parts[1] ?? 'none').length;\n};\n";
    let case = Case::new(&[("package.json", "{\"name\": \"shop\"}"), ("index.js", code)]).broken_by(
        "index.js",
        "(parts[1] ?? 'none')",
        "parts[1]",
    );
    let report = node_errors::output_of(&case, "import shop from 'shop';\nshop.size('pen');\n", &[]);
    let answer = investigate(&case, &report, &[], |call| call);
    write(case.repo.path(), &[("index.js", &code.replace("(parts[1] ?? 'none')", "parts[1]?"))]);
    let check =
        answer_of(case.in_clone(inquest(["check-fix", answer["checkFix"]["path"].as_str().unwrap()])));
    assert_rejected(&check, "failing", "now gives `undefined`, and gave `4` before the bug");
    case.repo.git(&["checkout", "--quiet", "."]);
    assert_patched(&case, &answer, "index.js", || tool("node", ["--test"]));
}

#[test]
fn go_gets_a_patch_with_a_test_in_its_package() {
    let code =
        "package cart\n\nfunc Hidden(code string) bool {\n\treturn len(code) > 0 && code[0] == '.'\n}\n";
    let module = ("go.mod", "module example.invalid/shop\n\ngo 1.16\n");
    let case =
        Case::new(&[module, ("cart/cart.go", code)]).broken_by("cart/cart.go", "len(code) > 0 && ", "");
    let report = go_panics::output_of(&case, "\"example.invalid/shop/cart\"", "cart.Hidden(\"\")");
    let answer = investigate(&case, &report, &[], |call| call);
    assert_patched(&case, &answer, "cart/cart.go", || {
        tool("go", ["test", "./..."]).env("GOCACHE", case.outside("go-cache"))
    });
}

#[test]
fn rust_gets_a_patch_with_an_integration_test() {
    let code = "pub fn hidden(code: &str) -> bool {\n    !code.is_empty() && code.as_bytes()[0] == b'.'\n}\n";
    let manifest = "[package]\nname = 'shop'\nversion = '0.1.0'\nedition = '2021'\n[features]\ngifts = []\n";
    let case = Case::new(&[("Cargo.toml", manifest), ("src/lib.rs", code)]).broken_by(
        "src/lib.rs",
        "!code.is_empty() && ",
        "",
    );
    let answer =
        investigate(&case, &rust_panics::output_of(&case, "shop::hidden(\"\");", &[]), &[], |call| call);
    assert_patched(&case, &answer, "src/lib.rs", || {
        tool("cargo", ["test", "--offline"]).env("CARGO_TARGET_DIR", case.outside("target"))
    });
}

#[test]
fn java_gets_a_patch_with_a_test_class_of_its_own_name() {
    let cart = "core/src/main/java/shop/Cart.java";
    let code = "package shop;\n\npublic class Cart {\n    public static boolean hidden(String[] codes) {\n\
        \x20       return codes.length > 0 && codes[0].isEmpty();\n    }\n}\n";
    let test = "package shop;\n\nimport org.junit.Test;\n\npublic class CartTest {\n    @Test\n\
        \x20   public void shown() {\n        Cart.hidden(new String[] {\"pen\"});\n    }\n}\n";
    let test = ("core/src/test/java/shop/CartTest.java", test);
    let case = Case::new(&[("core/pom.xml", &maven_project(JUNIT)), (cart, code), test]).broken_by(
        cart,
        "codes.length > 0 && ",
        "",
    );
    let report = jvm_exceptions::output_of(&case, "shop.Cart.hidden(new String[0]);");
    let answer = investigate(&case, &report, &[], |call| call.env("HOME", "/nonexistent"));
    let script = "set -e; test=$(ls core/src/test/java/shop | grep Regression); path=\"$0:/usr/share/java/junit4.jar\"; \
        javac -d \"$0\" -cp \"$path\" core/src/*/java/shop/*.java; java -cp \"$path\" org.junit.runner.JUnitCore \"shop.${test%.java}\"";
    assert_patched(&case, &answer, cart, || tool("sh", ["-c", script]).arg(case.outside("classes")));
}
