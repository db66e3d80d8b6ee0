//! Classifies a file as code, test, documentation and so on, by its path.

use inquest_stacktrace::file_name;
use serde::{Deserialize, Serialize};

use crate::lockfile;

const VENDORED_DIRECTORIES: [&str; 5] = ["vendor", "third_party", "third-party", "node_modules", "generated"];
const GENERATED_ENDINGS: [&str; 7] = [".lock", ".min.js", ".pb.go", "_pb2.py", ".pb.cc", ".pb.h", ".snap"];
const TEST_WORDS: [&str; 9] =
    ["test", "tests", "testdir", "testdata", "testsuite", "spec", "specs", "fixtures", "e2e"];
const DOC_DIRECTORIES: [&str; 7] = ["doc", "docs", "documentation", "man", "guides", "examples", "po"];
const DOC_ENDINGS: [&str; 7] = [".md", ".rst", ".adoc", ".rdoc", ".texi", ".po", ".pot"];
const DOC_NAMES: [&str; 7] = ["readme", "news", "changelog", "changes", "authors", "license", "maintainers"];

/// The purpose of a file. A commit's files are analysed in this order until its budget is used up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Role {
    /// The program's own source code, in a language whose functions can be recognised.
    Code,
    /// Settings, scripts, data and everything else.
    #[default]
    Other,
    Test,
    Docs,
    /// Vendored or generated files.
    Vendored,
}

impl Role {
    pub(crate) fn of(path: &str) -> Role {
        let lower = path.to_ascii_lowercase();
        let name = file_name(&lower);
        let directories = || lower.split('/').rev().skip(1);
        let has_test_word = |part: &str| part.split(['_', '-', '.']).any(|word| TEST_WORDS.contains(&word));
        let (stem, own_stem) =
            (name.split('.').next().unwrap_or_default(), file_name(path).split('.').next());
        let is_code = inquest_source::has_functions(path);
        if directories().any(|directory| VENDORED_DIRECTORIES.contains(&directory))
            || GENERATED_ENDINGS.iter().any(|ending| name.ends_with(ending))
            || lockfile::is_generated(path)
        {
            Role::Vendored
        } else if directories().any(has_test_word)
            || name.rsplit_once('.').is_some_and(|(start, _)| has_test_word(start))
            || own_stem.is_some_and(|stem| stem.ends_with("Test") || stem.ends_with("Tests"))
        {
            Role::Test
        } else if directories().any(|directory| DOC_DIRECTORIES.contains(&directory))
            || DOC_ENDINGS.iter().any(|ending| name.ends_with(ending))
            || DOC_NAMES.contains(&stem) && !is_code
        {
            Role::Docs
        } else if is_code {
            Role::Code
        } else {
            Role::Other
        }
    }
}
