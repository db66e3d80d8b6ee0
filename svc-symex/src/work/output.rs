//! Summarises the output of tests, so that two builds can be compared.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use inquest_platform::ids;
use regex::Regex;

const MAX_LINES: usize = 30;
const MAX_LINE_BYTES: usize = 160;
const MAX_FAILED_TESTS: usize = 1000;
const MAX_NAME_BYTES: usize = 200;

/// Matches a test runner's line for a failed test. Each pattern has one group, which captures the test's name.
static FAILED_TEST: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        // pytest
        r"(?:FAILED|ERROR) ([^\s(]\S*)(?: .*)?",
        // unittest and Automake
        r"(?:FAIL|ERROR): (\S+(?: \([\w.]+\))?).*",
        // Go
        r"--- FAIL: (\S+).*",
        // Cargo
        r"test (.+) \.\.\. FAILED",
        // TAP, which Node's own runner and tape print
        r"not ok \d+ (?:- )?([^#]+)",
        // Jest, Vitest, Node's other reporter and Mocha
        r"● (.+ › .+)",
        r"FAIL +(\S+ > .+)",
        r"[✖✕×] (.+?)(?: \(?[\d.]+ ?m?s\)?)?",
        r"\d+\) ([^:]+)",
        // Maven and Gradle
        r"\[ERROR\] (\S+) .*Time elapsed.*<<< (?:FAILURE|ERROR)!",
        r"(\S+ > .+) FAILED",
        // CTest and Meson
        r"\d+ - (\S+) \((?:Failed|SEGFAULT|Timeout|Subprocess aborted)\).*",
        r"\d+/\d+ (.+?) +(?:FAIL|TIMEOUT) .*",
    ];
    Regex::new(&format!(r"^\s*(?:{})$", patterns.join("|"))).expect("the pattern is valid")
});

/// Shortens an output, replacing the removed parts with their hashes so that different outputs stay different.
pub(super) fn abridged(output: &str) -> String {
    let cut = |text: &str| match text.len() > MAX_LINE_BYTES {
        true => format!("{}... {}", &text[..text.floor_char_boundary(MAX_LINE_BYTES)], ids::derived(&[text])),
        false => text.to_owned(),
    };
    let mut lines = output.splitn(MAX_LINES + 1, '\n');
    let first: Vec<String> = lines.by_ref().take(MAX_LINES).map(cut).collect();
    let rest = lines.next().map(|rest| format!("... {}", ids::derived(&[rest])));
    first.into_iter().chain(rest).collect::<Vec<_>>().join("\n")
}

/// Lists the failed tests in a test runner's output, sorted by name.
pub(super) fn failed_tests(output: &[u8]) -> Vec<String> {
    let output = String::from_utf8_lossy(output);
    let name = |line: &str| {
        let name = FAILED_TEST.captures(line.trim_end())?.iter().skip(1).flatten().next()?.as_str().trim();
        Some(name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned())
    };
    output.lines().filter_map(name).collect::<BTreeSet<_>>().into_iter().take(MAX_FAILED_TESTS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failed_tests_are_parsed_from_common_runners() {
        for (line, name) in [
            ("FAILED tests/test_a.py::test_b[1] - KeyError: 1", "tests/test_a.py::test_b[1]"),
            ("FAIL: test_b (tests.A.test_b)", "test_b (tests.A.test_b)"),
            ("    --- FAIL: TestTax/zero (0.00s)", "TestTax/zero"),
            ("test tax::zero ... FAILED", "tax::zero"),
            ("not ok 3 - adds tax", "adds tax"),
            ("  ● cart › adds tax", "cart › adds tax"),
            ("✖ adds tax (1.25ms)", "adds tax"),
            ("    2) adds tax", "adds tax"),
            ("[ERROR] shop.TaxTest.zero -- Time elapsed: 0.01 s <<< FAILURE!", "shop.TaxTest.zero"),
            ("TaxTest > zero() FAILED", "TaxTest > zero()"),
            ("\t  2 - tax (Failed)", "tax"),
        ] {
            assert_eq!(failed_tests(format!("ok 1\n{line}\r\n").as_bytes()), [name], "{line}");
        }
        assert_eq!(failed_tests(b"FAILED (failures=1)\nnot ok 2 - later # TODO\n"), [""; 0]);
    }

    #[test]
    fn outputs_that_differ_after_the_cut_stay_different() {
        for start in ["x".repeat(1000), "x\n".repeat(1000)] {
            let [a, b] = ["a", "b"].map(|end| abridged(&format!("{start}{end}")));
            assert!(a != b && a.len() < 200, "{a}");
        }
    }
}
