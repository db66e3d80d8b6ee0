//! Tests `inquest spectra collect` with real test runners, and reading the files of real coverage tools.
//!
//! Each suite tests a function `price` whose discount is wrong. One test fails because of that, one crashes, and one is
//! skipped.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use inquest_native::testing::run;
use inquest_tests::{Server, in_repository, inquest};
use serde_json::Value;
use tempfile::TempDir;

const PYTHON: &str = "import os\ndef price(count):\n    if count < 0:\n        os.abort()\n    if count > 9:\n        return count * 3\n    return count * 2\n";
const PYTEST: &str = "import pytest\nfrom shop import price
def test_crash(): price(-1)
@pytest.mark.parametrize('count', [1, 2])
def test_few(count): assert price(count) == 2 * count
def test_many(): assert price(10) == 10
def test_later(): pytest.skip()\n";
const C: &str = "int price(int count) {\n  if (count < 0)\n    return *(volatile int *)0;\n  if (count > 9)\n    return count * 3;\n  return count * 2;\n}\n";
const C_TEST: &str = "#include <stdlib.h>\nint price(int);
int main(int n, char **v) { return n < 3 ? 77 : price(atoi(v[1])) != atoi(v[2]); }\n";
const C_CASES: [(&str, &str); 4] = [("crash", "-1 0"), ("few", "1 2"), ("many", "10 10"), ("other", "2 4")];

/// Writes the files to a temporary directory whose name contains a space.
fn project(files: &[(&str, &str)]) -> TempDir {
    let directory = tempfile::Builder::new().prefix("my shop").tempdir().unwrap();
    for (name, text) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    directory
}

fn python() -> String {
    concat!(env!("CARGO_MANIFEST_DIR"), "/../target/tools/python/bin/python").into()
}

fn compiler() -> PathBuf {
    Path::new(inquest(["--help"]).command.get_program()).with_file_name("inquest-cc")
}

/// Returns the lines that only failing tests cover, as `FILE:LINE in FUNCTION`, and the largest number of passing tests
/// that cover any line.
fn suspicious_lines(list: &Value) -> (Vec<String>, u64) {
    let rows = list["elements"].as_array().unwrap();
    let only_failing = rows.iter().filter(|row| row["passingCount"] == 0 && row["failingCount"] != 0);
    let text = |row: &Value, key: &str| row[key].as_str().unwrap().to_owned();
    let mut lines: Vec<_> = only_failing
        .map(|row| format!("{}:{} in {}", text(row, "file"), row["line"], text(row, "function")))
        .collect();
    lines.sort();
    (lines, rows.iter().filter_map(|row| row["passingCount"].as_u64()).max().unwrap())
}

/// Collects spectra, checks the ranking, and checks that the saved spectra give the same ranking.
#[track_caller]
fn assert_collects(directory: &Path, arguments: &[&str], lines: &[&str], passing: u64) {
    let call = inquest([&["spectra", "collect", "--json"], arguments].concat());
    let ran = call.env("CARGO_TARGET_DIR", directory.join("target")).dir(directory).run();
    assert_eq!(ran.code, Some(0), "{ran:?}");
    let list = ran.json_lines().remove(0);
    let (found, most_passing) = suspicious_lines(&list);
    assert!(found == lines && most_passing == passing, "{found:?} {most_passing}: {}", ran.stderr);
    assert_eq!(inquest(["localize", "inquest-spectra"]).dir(directory).json(), list);
}

#[test]
fn pytest_continues_after_a_crash() {
    let directory = project(&[("shop.py", PYTHON), ("tests/test_shop.py", PYTEST)]);
    let pytest = ["--", &python(), "-m", "pytest", "-q"];
    assert_collects(directory.path(), &pytest, &["shop.py:4 in price", "shop.py:6 in price"], 2);

    let server = Server::up(&[]);
    let upload = [
        &["spectra", "collect", "--json", "--upload", "--program", "shop", "--version", "1"],
        &pytest[..],
        &["-k", "few"],
    ];
    let set = server.client(upload.concat()).dir(&directory).run().json_lines().remove(0);
    assert!(set["build"].as_str().unwrap().ends_with("/builds/1") && set["passingCount"] == 2, "{set}");
    assert!(
        inquest(["spectra", "collect", "--", "true"])
            .dir(&directory)
            .fails_with(1)
            .contains("no test covered a line")
    );
}

#[test]
fn the_files_of_coverage_py_are_read() {
    let directory = project(&[("shop.py", PYTHON), ("tests/test_shop.py", PYTEST)]);
    let in_directory = |arguments: &str| {
        Command::new(python()).args(arguments.split(' ')).current_dir(&directory).output().unwrap();
    };
    let ranked = |input| suspicious_lines(&inquest(["localize", input, "junit.xml"]).dir(&directory).json());
    for branches in ["", " --cov-branch"] {
        in_directory(&format!(
            "-m pytest --deselect tests/test_shop.py::test_crash --cov=shop --cov-context=test --junitxml=junit.xml{branches}"
        ));
        in_directory("-m coverage json --show-contexts");
        for input in [".coverage", "coverage.json"] {
            assert_eq!(ranked(input), (vec!["shop.py:6 in price".into()], 2));
        }
    }
    for test in ["test_few", "test_many"] {
        in_directory(&format!("-m pytest -k {test} --cov=shop --cov-report=xml:each/{test}.xml"));
    }
    assert_eq!(ranked("each"), (vec!["shop.py:6 in price".into()], 1));
}

#[test]
fn spectra_are_collected_from_each_node_test_runner() {
    let code = "function price(count) {\n  if (count < 0) {\n    throw new Error('negative');\n  }\n  if (count > 9) {\n    return count * 3;\n  }\n  return count * 2;\n}\n";
    // `$` is replaced with the code that ends a test, which only tape needs.
    let tests = "test('crash', (...given) => { price(-1); $ });\ntest('few', (...given) => { ok(price(1) === 2); $ });\n\
        test.skip('later', (...given) => { price(1); $ });\ntest('many', (...given) => { ok(price(10) === 10); $ });\ntest('other', (...given) => { ok(price(2) === 4); $ });\n";
    let required = "const { price } = require('../shop.js');\nconst { ok } = require('node:assert');\n";
    let imported = "import { price } from '../shop.js';\nimport { ok } from 'node:assert';\n";
    for (command, start, end) in [
        ("node --test", format!("import {{ test }} from 'node:test';\n{imported}"), ""),
        ("npx vitest run", format!("import {{ test }} from 'vitest';\n{imported}"), ""),
        ("npx jest", required.to_owned(), ""),
        ("npx mocha", format!("const test = it;\n{required}"), ""),
        (
            "npx tape test/shop.test.js",
            format!("const test = require('tape');\n{required}"),
            "given[0].end()",
        ),
    ] {
        let (kind, export) =
            if start.starts_with("import") { ("module", "export") } else { ("commonjs", "module.exports =") };
        let directory = project(&[
            ("package.json", &format!("{{ \"type\": \"{kind}\" }}")),
            ("shop.js", &format!("{code}{export} {{ price }};\n")),
            ("test/shop.test.js", &(start + &tests.replace('$', end))),
        ]);
        std::os::unix::fs::symlink(
            in_repository("target/tools/node/node_modules"),
            directory.path().join("node_modules"),
        )
        .unwrap();
        let arguments: Vec<&str> = ["--"].into_iter().chain(command.split(' ')).collect();
        assert_collects(directory.path(), &arguments, &["shop.js:3 in price", "shop.js:6 in price"], 2);
    }
}

#[test]
fn go_test_separates_subtests_and_continues_after_a_panic() {
    let code = "package cart\n\nfunc Price(count int) int {\n\tif count < 0 {\n\t\tpanic(count)\n\t}\n\tif count > 9 {\n\t\treturn count * 3\n\t}\n\treturn count * 2\n}\n";
    let tests = "package cart\nimport \"testing\"\nconst sample = `func TestA(t *testing.T) {`\nfunc TestCrash(t *testing.T) { Price(-1) }
type queue struct{}\nfunc (queue) Parallel() {}\nfunc helper() func(t *testing.T) {\n\tq := queue{}\n\tq.Parallel()\n\treturn func(t *testing.T) {}\n}
func TestLater(t *testing.T) { Price(1); helper()(nil); helper()(new(testing.T)); t.Skip() }\nfunc TestPrices(t *testing.T) {\n\tfor _, count := range []int{1, 2, 10} {\n\t\tcount := count
\t\tt.Run(\"\", func(t *testing.T) {\n\t\t\tt.Parallel()\n\t\t\tif Price(count) != 2*count || len(sample) != 26 { t.Fail() }\n\t\t})\n\t}\n}\n";
    let directory = project(&[
        ("go.mod", "module shop.test/shop\n"),
        ("cart/cart.go", code),
        ("cart/cart_test.go", tests),
    ]);
    assert_collects(
        directory.path(),
        &["--", "go", "test", "./..."],
        &["cart/cart.go:5 in Price", "cart/cart.go:8 in Price"],
        2,
    );
    assert_eq!(fs::read_to_string(directory.path().join("cart/cart.go")).unwrap(), code);
}

#[test]
fn the_profiles_of_go_are_read() {
    let code = "package shop\nfunc Price(count int) int {\n\tif count > 9 {\n\t\treturn count * 3\n\t}\n\treturn count * 2\n}\n";
    let tests = "package shop\nimport \"testing\"\nfunc TestFew(t *testing.T) { Price(1) }
func TestMany(t *testing.T) { if Price(10) != 10 { t.Fail() } }\n";
    let directory =
        project(&[("go.mod", "module shop.test/shop\n"), ("shop.go", code), ("shop_test.go", tests)]);
    run(Command::new("go").args(["test", "-c", "-cover", "-vet=off", "-o", "suite"]).current_dir(&directory));
    for test in ["TestFew", "TestMany"] {
        let arguments = ["-test.run", test, "-test.coverprofile", &format!("{test}.out")];
        Command::new(directory.path().join("suite"))
            .args(arguments)
            .current_dir(&directory)
            .output()
            .unwrap();
    }
    let list =
        inquest(["localize", "TestFew.out", "TestMany.out", "--failing", "TestMany"]).dir(&directory).json();
    assert_eq!(suspicious_lines(&list).0[0], "shop.go:4 in Price");
}

#[test]
fn maven_runs_junit_4_and_5_and_continues_after_its_jvm_exits() {
    // The switches, the exception handler and the `new` around a branch all have bytecode offsets that instrumentation
    // changes.
    let code = r#"package shop;
public class Price {
    public static int of(int count) {
        if (count < 0)
            Runtime.getRuntime().halt(3);
        if (count > 9)
            return count * 3;
        long sum = new StringBuilder(count > 1 ? "a" : "b").length() + 5_000_000_000L;
        for (int step = 0; step < 4; step++) {
            switch (step) { case 0: sum += 1; break; case 1: sum += 2; break; case 2: sum += 3; break; default: }
            switch ("k" + step) { case "k1": sum += 10; break; case "k3": sum += 20; break; default: }
            try { sum += 6 / step; } catch (ArithmeticException error) { sum += 100; }
        }
        java.util.function.IntSupplier twice = () -> count * 2;
        return sum == 5_000_000_148L ? twice.getAsInt() : -1;
    }
}"#;
    let test = |imports: &str| {
        format!(
            "package shop; {imports} public class PriceTest {{ @Test public void crash() {{ Price.of(-1); }}
            @Test public void few() {{ assert Price.of(1) == 2; }} @Test public void other() {{ assert Price.of(2) == 4; }}
            @Test public void many() {{ assert Price.of(10) == 10; }} }}"
        )
    };
    let dependency = |group: &str, artifact: &str, version: &str| {
        format!(
            "<dependency><groupId>{group}</groupId><artifactId>{artifact}</artifactId><version>{version}</version></dependency>"
        )
    };
    let plugin = |name: &str| {
        let versions =
            fs::read_dir(format!("/usr/share/maven-repo/org/apache/maven/plugins/maven-{name}-plugin"))
                .unwrap();
        let numbers =
            |version: &String| version.split('.').map(|it| it.parse().unwrap_or(0)).collect::<Vec<u32>>();
        let newest =
            versions.map(|it| it.unwrap().file_name().into_string().unwrap()).max_by_key(numbers).unwrap();
        format!("<plugin><artifactId>maven-{name}-plugin</artifactId><version>{newest}</version></plugin>")
    };
    for (imports, dependencies) in [
        ("import org.junit.Test;", dependency("junit", "junit", "4.x")),
        (
            "import org.junit.jupiter.api.Test;",
            dependency("org.junit.jupiter", "junit-jupiter-engine", "debian"),
        ),
    ] {
        let pom = format!(
            "<project><modelVersion>4.0.0</modelVersion><groupId>shop</groupId><artifactId>shop</artifactId><version>1</version>
            <properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target></properties>
            <dependencies>{dependencies}</dependencies><build><plugins>{}</plugins></build></project>",
            ["resources", "compiler", "surefire"].map(plugin).concat()
        );
        let sources =
            [("src/main/java/shop/Price.java", code), ("src/test/java/shop/PriceTest.java", &test(imports))];
        let directory = project(&[&sources[..], &[("pom.xml", &pom)]].concat());
        let maven = ["--", "mvn", "--offline", "--quiet", "-Dmaven.repo.local=/usr/share/maven-repo", "test"];
        let lines = [5, 7].map(|line| format!("src/main/java/shop/Price.java:{line} in shop.Price.of"));
        assert_collects(directory.path(), &maven, &[&lines[0], &lines[1]], 2);
    }
}

#[test]
fn cargo_runs_each_test_in_a_process_of_its_own() {
    let code = "pub fn price(count: i32) -> i32 {\n    if count < 0 {\n        std::process::abort();\n    }\n    if count > 9 {
        return count * 3;\n    }\n    count * 2\n}\n#[cfg(test)]\nmod tests {\n    #[test] fn crash() { super::price(-1); }
    #[test] fn few() { assert_eq!(super::price(1), 2); }\n    #[test] #[ignore] fn later() { super::price(1); }\n}\n";
    let tests =
        "#[test] fn many() { assert_eq!(shop::price(10), 10); }\n#[test] fn other() { shop::price(2); }\n";
    let manifest = "[package]\nname = 'shop'\nedition = '2021'\n[workspace]\n";
    let directory = project(&[("Cargo.toml", manifest), ("src/lib.rs", code), ("tests/it.rs", tests)]);
    let lines = ["src/lib.rs:3 in shop::price", "src/lib.rs:6 in shop::price"];
    assert_collects(directory.path(), &["--", "cargo", "test", "--offline"], &lines, 2);
}

#[test]
fn c_spectra_are_collected_with_make_ctest_and_each() {
    let recipe: String = C_CASES.iter().map(|(_, arguments)| format!("\t./check {arguments}\n")).collect();
    let makefile = format!("test:\n{recipe}\t./check\n");
    let added: String =
        C_CASES.iter().map(|(name, arguments)| format!("add_test({name} ./check {arguments})\n")).collect();
    let directory = project(&[
        ("shop.c", C),
        ("tests/check.c", C_TEST),
        ("Makefile", &makefile),
        ("CTestTestfile.cmake", &added),
    ]);
    run(Command::new(compiler())
        .args(["-O0", "shop.c", "tests/check.c", "-o", "check"])
        .current_dir(&directory));
    let each = ["--each", "1 2", "2 4", "10 10", " -1 0", "--", "sh", "-c", "./check {}"];
    for arguments in [&["--", "make"][..], &["--", "ctest"], &each] {
        assert_collects(directory.path(), arguments, &["shop.c:3 in price", "shop.c:5 in price"], 2);
    }
}

#[test]
fn the_automake_harness_provides_test_names_and_results() {
    let scripts = C_CASES
        .map(|(name, arguments)| (format!("{name}.sh"), format!("./check {arguments}; test $? = 0\n")));
    let automake = "TEST_EXTENSIONS = .sh\nSH_LOG_COMPILER = sh\nTESTS = crash.sh few.sh many.sh other.sh\n";
    let configure =
        "AC_INIT([shop], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n";
    let mut files = vec![
        ("shop.c", C),
        ("tests/check.c", C_TEST),
        ("Makefile.am", automake),
        ("configure.ac", configure),
    ];
    files.extend(scripts.iter().map(|(name, text)| (name.as_str(), text.as_str())));
    let directory = project(&files);
    run(Command::new(compiler())
        .args(["-O0", "shop.c", "tests/check.c", "-o", "check"])
        .current_dir(&directory));
    run(Command::new("sh").args(["-c", "autoreconf --install && ./configure"]).current_dir(&directory));
    assert_collects(
        directory.path(),
        &["--", "make", "check"],
        &["shop.c:3 in price", "shop.c:5 in price"],
        2,
    );
    let results = fs::read_to_string(directory.path().join("inquest-spectra/results.xml")).unwrap();
    assert!(results.contains(r#"<testcase name="many"><failure/>"#), "{results}");
}
