//! Records Go tests. `go test` compiles instrumented copies of the module's files, which call the package in
//! `hooks/go`.
//!
//! Go's own coverage is written only when a test binary exits, so it cannot tell tests apart. The copies are passed as
//! an overlay, which leaves the project's files unchanged.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use inquest_runtimes::with_go_import;
use inquest_source::{Language, ParsedFile};
use inquest_stacktrace::Package;
use inquest_symex_syntax::{File, Probes, instrument};
use regex::{Captures, Regex};
use walkdir::{DirEntry, WalkDir};

use crate::harness::Harness;

const PACKAGE: &str = "inquestspectra";
const PROBES: Probes =
    Probes { hit: "inquestspectra.Hit($n)", comparison: None, case: "", has_comma_operator: false };

/// Matches the start of a test's body and calls of `Parallel`. It also matches strings and comments, so that they are
/// skipped.
static TEST_CODE: LazyLock<Regex> = LazyLock::new(|| {
    let kept = r#""(?:[^"\\\n]|\\.)*"|`[^`]*`|'(?:[^'\\\n]|\\.)+'|//.*|(?s:/\*.*?\*/)"#;
    let pattern = format!(
        r"{kept}|\bfunc\s*\w*\(([A-Za-z]\w*) \*testing\.T(?:, [^()]*)?\) ?\{{|(?m:^\s*(\w+)\.Parallel\(\))"
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

pub(crate) fn prepare(harness: &mut Harness) -> Result<()> {
    let root = harness.root.clone();
    let Some(top) = root.ancestors().find(|above| above.join("go.mod").is_file()) else { return Ok(()) };
    let Some(module) = Package::all(["go.mod"], |name| read(&top.join(name))).pop() else {
        return Ok(());
    };
    let is_of_module = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_other = name.starts_with(['.', '_'])
            || ["node_modules", "testdata", "vendor"].contains(&&*name)
            || entry.path().join("go.mod").exists();
        entry.depth() == 0 || !is_other
    };
    let (mut sites, mut lines, mut copies) = (Vec::new(), String::new(), Vec::<(PathBuf, String)>::new());
    for entry in WalkDir::new(&root).into_iter().filter_entry(is_of_module).flatten() {
        let Some(path) = entry.path().strip_prefix(&root)?.to_str().filter(|it| it.ends_with(".go")) else {
            continue;
        };
        // The compiler will report a file that cannot be read.
        let Some(text) = read(entry.path()) else { continue };
        let first = sites.len();
        let copy = match path.ends_with("_test.go") {
            true => Some(instrument_tests(&text, path.rsplit_once('/').map_or("", |it| it.0))),
            false => {
                File::parse(Language::Go, text.clone()).map(|file| instrument(&file, PROBES, &mut sites))
            }
        };
        let parsed = ParsedFile::new(path, if sites.len() > first { &text } else { "" });
        for line in sites[first..].iter().map(|site| site.span.start.0) {
            let function = parsed
                .functions_at(line as usize - 1)
                .next()
                .map(|it| it.qualified_name())
                .unwrap_or_default();
            lines += &format!("{},\n", serde_json::to_string(&format!("line\t{path}\t{line}\t{function}"))?);
        }
        let imported = |copy: String| match copy.contains(&format!("{PACKAGE}.")) {
            true => with_go_import(&copy, PACKAGE, &format!("{}/{PACKAGE}", module.name)),
            false => copy,
        };
        copies
            .extend(copy.filter(|copy| *copy != text).map(|copy| (entry.path().to_owned(), imported(copy))));
    }
    let table = format!(
        "package {PACKAGE}\n\nfunc init() {{\nlines = []string{{\n{lines}}}\nreached = make([]uint32, len(lines))\n}}\n"
    );
    copies.push((top.join(PACKAGE).join("lines.go"), table));
    copies.push((top.join(PACKAGE).join("journal.go"), include_str!("../hooks/go/journal.go").to_owned()));

    let (directory, mut replaced) = (harness.directory.join("go"), BTreeMap::new());
    fs::create_dir(&directory)?;
    for (number, (path, text)) in copies.into_iter().enumerate() {
        let copy = directory.join(format!("{number}.go"));
        // The `//line` directive makes stacks and failures name the original file.
        let text = if path.exists() { format!("//line {}:1\n{text}", path.display()) } else { text };
        fs::write(&copy, text)?;
        replaced.insert(path, copy);
    }
    let overlay = directory.join("overlay.json");
    fs::write(
        &overlay,
        serde_json::to_string(&BTreeMap::from([("Replace", replaced)]))
            .context("a file's name is not UTF-8")?,
    )?;
    // `-count=1` bypasses cached results, which would run nothing. vet is off because it does not see an overlay.
    let option = format!("-overlay={}", overlay.display());
    // Quotes are added only when needed, because Go before 1.21 does not accept them in `GOFLAGS`.
    let option = if option.contains(' ') { format!("'{option}'") } else { option };
    harness.append("GOFLAGS", " ", format!("{option} -count=1 -vet=off"));
    Ok(())
}

/// Rewrites a test file so that each test records its coverage. Calls of `Parallel` are disabled, because concurrent
/// tests could not be told apart.
fn instrument_tests(text: &str, directory: &str) -> String {
    let (directory, mut tests) = (serde_json::Value::from(directory), BTreeSet::new());
    let rewritten = |found: &Captures| {
        // After a function's parameters, the match is a result type and not a test's body.
        let is_type = text[..found.get_match().start()].trim_end_matches(' ').ends_with(')');
        match (found.get(1), found.get(2)) {
            (Some(test), _) if !is_type => {
                tests.insert(test.as_str().to_owned());
                format!("{} defer {PACKAGE}.Begin({}, {directory})();", &found[0], test.as_str())
            }
            (_, Some(receiver)) if tests.contains(receiver.as_str()) => {
                found[0].replace(".Parallel()", ".Name()")
            }
            _ => found[0].to_owned(),
        }
    };
    TEST_CODE.replace_all(text, rewritten).into_owned()
}

fn read(path: &Path) -> Option<String> {
    Some(inquest_text::decode(&fs::read(path).ok()?).into_owned())
}
