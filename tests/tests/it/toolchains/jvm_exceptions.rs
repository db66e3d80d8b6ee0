//! Tests the path from a JVM exception to a JUnit test and a verified commit.

use inquest_tests::{inquest, tool};
use serde_json::Value;

use super::jvm::{JUNIT, maven_project, pom};
use super::{Case, answer_of, investigation, reproduce, write};

const CART: &str = "core/src/main/java/shop/Cart.java";
const TEST_FILE: &str = "ReproducerTest.java";
const GUARD: (&str, &str) = ("parts.length > 1 && ", "");

/// Runs `call` in an application that has the repository's `HEAD` on its class path, and returns its standard error.
pub(super) fn output_of(case: &Case, call: &str) -> String {
    let application = format!(
        "public class App {{\n    public static void main(String[] words) throws Exception {{ {call} }}\n}}\n"
    );
    write(case.outside.path(), &[("field/App.java", &application)]);
    let sources = case.repo.path().join("core/src/main/java");
    tool("javac", ["-g", "-d", ".", "App.java", "-cp", ".", "-sourcepath"])
        .arg(sources)
        .dir(case.outside("field"))
        .text();
    tool("java", ["-cp", ".:/usr/share/java/kotlin-stdlib.jar", "App"])
        .dir(case.outside("field"))
        .run()
        .stderr
}

/// Checks that the culprit is verified although no build tool can run the generated test.
#[track_caller]
fn without_framework(case: &Case, report: &str) -> (Value, String) {
    let (answer, test) = investigation(case, report, TEST_FILE, |call| call);
    assert!(answer["stages"][0]["summary"].as_str().unwrap().ends_with("cannot work offline"), "{answer:#}");
    (answer, test)
}

#[test]
fn a_builder_and_a_switch_are_solved_for_and_maven_shows_the_failure() {
    let code = "package shop;\n\npublic class Cart {\n    private boolean isStrict;\n\n\
        \x20   public Cart strict(boolean on) { isStrict = on; return this; }\n\n\
        \x20   public long price(String code, long count) {\n        String[] parts = code.split(\":\");\n\
        \x20       switch (parts[0]) {\n            case \"gift-voucher\":\n\
        \x20               if (isStrict && count == 90210 && parts.length > 1 && parts[1].isEmpty()) {\n                    return 0;\n                }\n\
        \x20           default:\n                return count;\n        }\n    }\n}\n";
    let test = "package shop;\nimport static org.junit.Assert.assertEquals;\nimport org.junit.Before;\nimport org.junit.Test;\n\
        public class CartTest {\n    private Cart cart;\n    @Before public void start() { cart = new Cart(); }\n\
        \x20   @Test public void price() { assertEquals(2L, cart.price(\"pen\", 2L)); }\n}\n";
    let files = [
        ("core/pom.xml", &*maven_project(JUNIT)),
        (CART, code),
        ("core/src/test/java/shop/CartTest.java", test),
    ];
    let case = Case::new(&files).broken_by(CART, GUARD.0, GUARD.1);
    let report = output_of(&case, "new shop.Cart().strict(true).price(\"gift-voucher\", 90210);");
    let (answer, test) = reproduce(&case, &report, TEST_FILE, |call| call.env("HOME", "/nonexistent"));
    let start = "// This file belongs in the directory core/src/test/java/shop.\n\npackage shop;\n\nimport org.junit.Test;\n\n\
        public class ReproducerTest {\n    @Test\n    public void priceDoesNotThrow() throws Exception {\n";
    assert!(test.starts_with(start) && test.contains(".strict(true)") && test.contains(", 90210"), "{test}");
    // The line throws, and still counts as covered.
    assert!(answer["lines"][0]["file"] == CART && answer["lines"][0]["line"] == 12, "{answer:#}");
    let path = answer["reproducer"]["path"].as_str().unwrap();
    let replay = |revision| answer_of(case.in_clone(inquest(["replay", path, "--rev", revision])));
    let kind = "java.lang.ArrayIndexOutOfBoundsException";
    assert_eq!((&replay("HEAD")["kind"], &replay("v1")["outcome"]), (&kind.into(), &"exited".into()));
}

#[test]
fn gradle_shows_the_failure_of_a_constructor_behind_its_wrapping_exception() {
    let code = "package shop;\n\npublic class Cart {\n    public Cart(String code) {\n        String[] parts = code.split(\":\");\n        try {\n\
        \x20           System.out.println(parts.length > 1 && parts[1].isEmpty());\n        } catch (RuntimeException error) {\n\
        \x20           throw new IllegalStateException(\"the code is wrong\", error);\n        }\n    }\n}\n";
    let script = "apply plugin: 'java'\n\
        dependencies { testImplementation files('/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar') }\n";
    let test = "import org.junit.Test;\npublic class OtherTest { @Test public void other() {} }\n";
    let files = [
        ("settings.gradle", "include 'core'\n"),
        ("core/build.gradle", script),
        (CART, code),
        ("core/src/test/java/OtherTest.java", test),
    ];
    let case = Case::new(&files).broken_by(CART, GUARD.0, GUARD.1);
    let (_, test) = reproduce(&case, &output_of(&case, "new shop.Cart(\"pen\");"), TEST_FILE, |call| call);
    assert!(test.contains("        new Cart(\""), "{test}");
}

#[test]
fn a_class_of_kotlin_gets_a_test_for_junit_5() {
    let source = "core/src/main/kotlin/shop/Cart.kt";
    let code = "package shop\n\nclass Cart {\n    fun isEmpty(code: String): Boolean {\n        val parts = code.split(\":\")\n\
        \x20       return code.startsWith(\"gift\") && parts.size > 1 && parts[1] == \"\"\n    }\n}\n";
    let case = Case::new(&[(source, code)]).broken_by(source, "parts.size > 1 && ", "");
    tool("kotlinc", ["-d"]).arg(case.outside("field")).arg(case.repo.path().join(source)).text();
    let (answer, test) = without_framework(&case, &output_of(&case, "new shop.Cart().isEmpty(\"gift\");"));
    assert!(
        test.contains("import org.junit.jupiter.api.Test;") && test.contains(".isEmpty(\"gift"),
        "{test}"
    );
    assert_eq!(answer["lines"][0]["line"], 6, "{answer:#}");
}

#[test]
fn a_commit_that_only_waits_for_a_thread_is_not_blamed_for_its_exception() {
    let code = "package shop;\n\npublic class Cart {\n    public static void split(String code) throws Exception {\n\
        \x20       Thread thread = new Thread(() -> {\n            java.util.concurrent.locks.LockSupport.parkNanos(50_000_000);\n\
        \x20           String[] parts = code.split(\":\");\n            System.out.println(parts.length > 1 && parts[1].isEmpty());\n\
        \x20       });\n        thread.start();\n        // It does not wait.\n    }\n}\n";
    let case =
        Case::new(&[("core/pom.xml", &pom("core", "")), (CART, code)]).broken_by(CART, GUARD.0, GUARD.1);
    case.repo.edit("Wait for the answer", CART, "// It does not wait.", "thread.join();");
    without_framework(&case, &output_of(&case, "shop.Cart.split(\"pen\");"));
}
