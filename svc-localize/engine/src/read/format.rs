//! Detects the format of a coverage or results file from its first bytes.

use std::path::Path;

/// File names that do not identify a test. For these, the directory's name is used.
const GENERIC_NAMES: [&str; 14] = [
    "",
    "c",
    "clover",
    "cobertura",
    "cobertura-coverage",
    "cov",
    "cover",
    "coverage",
    "coverage-clover",
    "coverage.cobertura",
    "jacoco",
    "jacocoTestReport",
    "lcov",
    "profile",
];
const EXTENSIONS: [&str; 8] = [".info", ".lcov", ".xml", ".out", ".cov", ".json", ".dat", ".coverage"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Lcov,
    CoveragePyData,
    CoveragePyJson,
    Cobertura,
    Clover,
    Jacoco,
    Go,
    Junit,
}

impl Format {
    /// Detects a file's format. An error describes a file that is recognised but not supported.
    pub(super) fn of(head: &[u8]) -> Result<Option<Self>, &'static str> {
        let head = String::from_utf8_lossy(head);
        let mut lines = head.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let first = lines.next().unwrap_or_default();
        let starts = |start: &str| first.starts_with(start);
        Ok(Some(match () {
            () if starts("TN:") || starts("SF:") => Self::Lcov,
            () if starts("mode:") => Self::Go,
            () if starts("SQLite format 3") => Self::CoveragePyData,
            () if starts("{")
                && ["\"show_contexts\"", "\"executed_lines\""].iter().any(|key| head.contains(key)) =>
            {
                Self::CoveragePyJson
            }
            () if starts("{") => return Err("JSON, but not coverage.py's report"),
            () if starts("PK\u{3}\u{4}") => return Err("a ZIP archive, which must be unpacked first"),
            () if starts("\u{1}\u{fffd}\u{fffd}") => {
                return Err("JaCoCo's binary data, which must be converted to an XML report first");
            }
            () if starts("<") => match root_element(&head) {
                Some("coverage") if head.contains("<project") => Self::Clover,
                Some("coverage") => Self::Cobertura,
                Some("report") => Self::Jacoco,
                Some("testsuite" | "testsuites") => Self::Junit,
                _ if starts("<?xml") => {
                    return Err("XML, but not in the format of Cobertura, Clover, JaCoCo or JUnit");
                }
                _ => return Ok(None),
            },
            () => return Ok(None),
        }))
    }

    /// Advice on recording this format separately for each test.
    pub(super) fn hint(self) -> &'static str {
        match self {
            Self::CoveragePyData | Self::CoveragePyJson => {
                "run `inquest spectra collect -- pytest`, or `pytest --cov --cov-context=test`; `coverage json` also \
                 needs --show-contexts"
            }
            Self::Jacoco => {
                "run `inquest spectra collect -- mvn test`, or write a report for each test into a file named after it"
            }
            Self::Go => "run `go test -run '^NAME$' -coverprofile NAME.out` for each test",
            Self::Lcov => {
                "run `inquest spectra collect -- COMMAND`, or capture each test with `lcov --test-name NAME` or into a \
                 file named after it"
            }
            Self::Clover => "run each test alone, and write its report into a file named after it",
            Self::Cobertura | Self::Junit => {
                "run `inquest spectra collect -- COMMAND`, or write a report for each test into a file named after it"
            }
        }
    }
}

pub(super) fn has_coverage_extension(path: &Path) -> bool {
    EXTENSIONS.iter().any(|extension| path.to_string_lossy().ends_with(extension))
}

/// Returns the name of the test that a file, or else its directory, is named after.
pub(super) fn test_name(path: &Path) -> String {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let file = name(path);
    let file = file.strip_suffix(".gz").unwrap_or(&file);
    let stem =
        EXTENSIONS.iter().chain(&[".txt"]).find_map(|extension| file.strip_suffix(extension)).unwrap_or(file);
    let stem = stem.strip_prefix(".coverage.").unwrap_or(stem);
    if GENERIC_NAMES.contains(&stem) { path.parent().map(name).unwrap_or_default() } else { stem.to_owned() }
}

fn root_element(head: &str) -> Option<&str> {
    let mut rest = head;
    loop {
        rest = rest.split_once('<')?.1;
        if rest.starts_with("!--") {
            rest = rest.split_once("-->")?.1;
        } else if !rest.starts_with(['?', '!']) {
            return rest.split(|c: char| c.is_whitespace() || c == '>' || c == '/').next();
        }
    }
}
