//! Recognises a missing dependency in a failed command's output, and tells the user how to supply it.

use std::sync::LazyLock;

use regex::Regex;

/// Pairs of a pattern and its advice. The pattern captures the missing name, which replaces `{}` in the advice.
const RULES: &[(&str, &str)] = &[
    (
        r"ModuleNotFoundError: No module named '([\w.]+)'",
        "Python cannot import `{}`; activate a virtual environment that has it, or pass --download",
    ),
    (
        r"(?m)^\S*python[\d.]*: No module named ([\w.]+)",
        "Python has no `{}`; activate a virtual environment that has it",
    ),
    (
        r"Cannot find (?:module|package) '([@\w][^']*)'",
        "Node cannot find `{}`; run `npm install` in the clone, or pass --download",
    ),
    (
        r"(?:providing package|provides package|cannot find package) \x22?([\w./~-]+\w)|(?m)^(?:go: |\t|\S+\.go:\S+ )(\S+@v\S+): (?:reading|module lookup)",
        "Go's module cache lacks `{}`; run `go mod download` in the clone, or pass --download",
    ),
    (
        r"(?:no matching package named|failed to download|failed to select a version for the requirement) `([^`]+)`",
        "Cargo's cache lacks `{}`; run `cargo fetch` in the clone, or pass --download",
    ),
    (
        r"offline mode and the artifact (\S+) has not been downloaded",
        "Maven's repository lacks `{}`; run `mvn dependency:go-offline` in the clone",
    ),
    (
        r"No cached version of (\S+) available for offline mode",
        "Gradle's cache lacks `{}`; run `gradle testClasses` in the clone",
    ),
    (
        r"error: package ([\w.]+) does not exist",
        "No jar has the Java package `{}`; add the jar to CLASSPATH, or pass --download",
    ),
    (r"cannot load such file -- (\S+)", "Ruby cannot load `{}`; run `bundle install` in the clone"),
    (
        r"fatal error: (?:'([^']+)' file not found|(\S+): No such file)",
        "The header `{}` is missing; install its package, or name its directory with --read-only",
    ),
    (
        r"ld[\w.]*: cannot find -l([\w+.-]+)",
        "The library `{}` is missing; install its package, or name its directory with --read-only",
    ),
    (
        r"(?m)(?:^|: )([\w+.-]+): (?:command )?not found|^make\S*: ([\w+-]+): No such file",
        "`{}` is not installed; put it on PATH, or name its directory with --read-only",
    ),
];

static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    RULES.iter().map(|(pattern, _)| Regex::new(pattern).expect("the pattern is valid")).collect()
});

pub(crate) fn for_output(output: &str) -> Option<String> {
    PATTERNS.iter().zip(RULES).find_map(|(pattern, (_, advice))| {
        let name = pattern.captures(output)?.iter().skip(1).flatten().next()?;
        Some(advice.replace("{}", &name.as_str().chars().take(200).collect::<String>()))
    })
}

pub(crate) fn for_submodules(missing: &[String]) -> Option<String> {
    (!missing.is_empty()).then(|| {
        format!(
            "The clone lacks the submodule {}; get it with `git submodule update --init --recursive`, \
             or with `git fetch` inside it",
            missing.join(" and ")
        )
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn advice_names_the_missing_dependency() {
        for (output, name) in [
            ("ModuleNotFoundError: No module named 'six'", "import `six`"),
            ("Error: Cannot find module '@scope/pad'", "`@scope/pad`"),
            ("a.go:3:8: cannot find module providing package example.com/m: x", "`example.com/m`"),
            ("go: example.com/m@v1.0.0: reading file:///x: no such file", "`example.com/m@v1.0.0`"),
            ("error: no matching package named `smawk` found", "`smawk`"),
            ("a.c:1:10: fatal error: zlib.h: No such file or directory", "header `zlib.h`"),
            ("/bin/sh: 1: bison: not found", "`bison` is not installed"),
            ("make[1]: flex: No such file or directory", "`flex` is not installed"),
        ] {
            assert!(super::for_output(output).is_some_and(|advice| advice.contains(name)), "{output}");
        }
        assert_eq!(super::for_output("Error: Cannot find module './own'\n./own: not found"), None);
    }
}
