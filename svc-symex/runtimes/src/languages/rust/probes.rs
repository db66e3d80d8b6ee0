//! Adds probes to Rust's files, and takes out those that the compiler refuses.

use std::collections::{BTreeMap, BTreeSet};

use inquest_manifest::Tree;
use inquest_symex_syntax::Probes;

use crate::instrumented::sites::Sites;
use crate::{Error, Source};

/// What stands between the comments can be removed, and the code is still whole.
const PROBES: Probes = Probes {
    hit: "/*<*/inquest_probe::hit($n)/*>*/",
    comparison: Some("(/*<*/inquest_probe::compare($n, &($a), &($b)) &&/*>*/ "),
    case: "/*<*/inquest_probe::compare($n, &($a), &($b));/*>*/",
    has_comma_operator: false,
};
/// It stands between a file's own text and the generated unit tests that have been added to it.
pub(super) const TESTS_FOLLOW: &str = "\n// The generated tests follow.\n";
/// A file that is still refused after so many tries loses all its probes.
const MAX_TRIES: u32 = 2;

/// The files that have probes, each with its own text and with how often it has been refused.
#[derive(Default)]
pub(super) struct InstrumentedFiles(BTreeMap<String, (String, u32)>);

impl InstrumentedFiles {
    pub(super) fn add(&mut self, source: &mut Source, path: &str, sites: &mut Sites) -> Result<(), Error> {
        self.0.extend(source.read(path).map(|text| (path.to_owned(), (text, 0))));
        sites.add(source, path, PROBES, |text| text)
    }

    /// Takes the probes from the lines that a compiler's log names. Tells whether that may help.
    pub(super) fn remove_rejected_probes(&mut self, source: &mut Source, log: &str) -> Result<bool, Error> {
        let mut refused = BTreeMap::<String, BTreeSet<usize>>::new();
        for (named, line, _) in errors_in(log) {
            // The compiler names a file from the root of its workspace.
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

/// The file, the line and the message of each error in the compiler's short form.
pub(super) fn errors_in(log: &str) -> impl Iterator<Item = (&str, usize, &str)> {
    let errors = regex!(r"(?m)^(.+?\.rs):(\d+):\d+: (error.*)").captures_iter(log).map(|it| it.extract().1);
    errors.map(|[path, line, message]| (path, line.parse().unwrap_or(0), message))
}
