//! Adds probes to Rust files, and removes the probes that the compiler rejects.

use std::collections::{BTreeMap, BTreeSet};

use inquest_manifest::Tree;
use inquest_symex_syntax::Probes;

use crate::instrumented::sites::Sites;
use crate::{Error, Source};

/// Each probe is enclosed in marker comments, and the code stays valid when the marked text is removed.
const PROBES: Probes = Probes {
    hit: "/*<*/inquest_probe::hit($n)/*>*/",
    comparison: Some("(/*<*/inquest_probe::compare($n, &($a), &($b)) &&/*>*/ "),
    case: "/*<*/inquest_probe::compare($n, &($a), &($b));/*>*/",
    has_comma_operator: false,
};
/// Separates a file's own text from the generated unit tests appended to it.
pub(super) const TESTS_FOLLOW: &str = "\n// The generated tests follow.\n";
/// A file that still fails to compile after this many repairs loses all its probes.
const MAX_TRIES: u32 = 2;

/// The instrumented files, each with its original text and the number of times that it failed to compile.
#[derive(Default)]
pub(super) struct InstrumentedFiles(BTreeMap<String, (String, u32)>);

impl InstrumentedFiles {
    pub(super) fn add(&mut self, source: &mut Source, path: &str, sites: &mut Sites) -> Result<(), Error> {
        self.0.extend(source.read(path).map(|text| (path.to_owned(), (text, 0))));
        sites.add(source, path, PROBES, |text| text)
    }

    /// Removes the probes from the lines that a compiler's log names. Returns whether compiling again may succeed.
    pub(super) fn remove_rejected_probes(&mut self, source: &mut Source, log: &str) -> Result<bool, Error> {
        let mut refused = BTreeMap::<String, BTreeSet<usize>>::new();
        for (named, line, _) in errors_in(log) {
            // The compiler prints paths relative to the Cargo workspace's root.
            let paths = self.0.keys().filter(|path| *path == named || path.ends_with(&format!("/{named}")));
            paths.for_each(|path| refused.entry(path.clone()).or_default().extend([line]));
        }
        for (path, lines) in &refused {
            let Some((original, tries)) = self.0.remove(path) else { continue };
            let text = source.read(path).unwrap_or_default();
            let without = |(line, number): (&str, usize)| match lines.contains(&number) {
                true => regex!(r"/\*<\*/.*?/\*>\*/").replace_all(line, "").into_owned(),
                false => line.to_owned(),
            };
            let fixed: String = text.split_inclusive('\n').zip(1..).map(without).collect();
            if tries == MAX_TRIES || fixed == text {
                source.write(path, original + text.find(TESTS_FOLLOW).map_or("", |at| &text[at..]))?;
            } else {
                source.write(path, fixed)?;
                self.0.insert(path.clone(), (original, tries + 1));
            }
        }
        Ok(!refused.is_empty())
    }
}

/// Parses the file, line and message of each error in `rustc`'s short format.
pub(super) fn errors_in(log: &str) -> impl Iterator<Item = (&str, usize, &str)> {
    let errors = regex!(r"(?m)^(.+?\.rs):(\d+):\d+: (error.*)").captures_iter(log).map(|it| it.extract().1);
    errors.map(|[path, line, message]| (path, line.parse().unwrap_or(0), message))
}
