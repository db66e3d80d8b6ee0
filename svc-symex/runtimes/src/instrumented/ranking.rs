//! Ranks a project's example scripts and texts by how likely they are to reach the reported code.

use std::collections::{HashMap, HashSet};

use inquest_manifest::{Runtime, Tree, split};
use inquest_symex_calls::{Dialect, NamedValue, ProjectAnalysis, TargetFailure};
use inquest_symex_syntax::File;
use inquest_symex_syntax::extract::{self, Example};
use serde_json::Value;

use crate::Source;

const MAX_SCRIPTS: usize = 4000;
const MAX_TEXTS: usize = 8000;
/// A longer text is split at its empty lines.
const MAX_TEXT_BYTES: usize = 2000;
const MAX_DATA_FILES: usize = 1500;
const MAX_DATA_BYTES: usize = 512 << 10;
const DATA_DIRECTORIES: [&str; 8] =
    ["__fixtures__", "__tests__", "fixtures", "spec", "specs", "test", "testdata", "tests"];
/// Ranks the first script of every test above the later scripts of any one test.
const POSITION_PENALTY: f64 = 0.15;

/// Collects scripts and texts, and scores each by the words that it shares with the report.
pub(crate) struct SeedRanker<'a> {
    dialect: &'a dyn Dialect,
    /// The weight of each lower-case word as evidence that a text relates to the report.
    weights: HashMap<String, f64>,
    scripts: Vec<(f64, String)>,
    texts: Vec<(f64, String)>,
    /// The quoted parts of the report's message.
    quoted: Vec<String>,
}

impl<'a> SeedRanker<'a> {
    pub(crate) fn new(target_failure: &TargetFailure, dialect: &'a dyn Dialect) -> Self {
        let mut weights: HashMap<_, _> = words(&target_failure.exception().message)
            .filter(|it| it.len() > 3)
            .map(|it| (it, 0.3))
            .collect();
        for (frame, _) in target_failure.production_frames() {
            let stem = split(&frame.file).1.split('.').next().unwrap_or_default();
            weights.extend(
                words(&format!("{} {stem}", frame.function)).filter(|it| it.len() > 3).map(|it| (it, 0.8)),
            );
        }
        weights.extend(
            target_failure.production_frames().map(|(frame, _)| (frame.function.to_lowercase(), 1.5)),
        );
        let ends = target_failure
            .production_frames()
            .map(|(frame, _)| frame)
            .take(1)
            .chain([target_failure.entry()]);
        weights.extend(ends.map(|frame| (frame.function.to_lowercase(), 3.0)));
        // A message often quotes the input that caused it. A multi-line input has lost its closing quote.
        let found = regex!(r#"`(.+)`|"(.+)"|'(.+?)'|(?:of|slicing) `(.+)"#)
            .captures_iter(&target_failure.exception().message);
        let quoted = found.filter_map(|found| {
            Some(found.iter().skip(1).flatten().next()?.as_str().trim_end_matches('`').to_owned())
        });
        Self { dialect, weights, scripts: Vec::new(), texts: Vec::new(), quoted: quoted.collect() }
    }

    pub(crate) fn relevance(&self, text: &str) -> f64 {
        words(text).collect::<HashSet<_>>().iter().filter_map(|word| self.weights.get(word)).sum()
    }

    /// Reads these files, and returns the most relevant first.
    pub(crate) fn read<'p>(
        &self,
        source: &Source,
        paths: impl Iterator<Item = &'p String>,
    ) -> Vec<(&'p str, String)> {
        const MAX_FILES: usize = 3000;
        let mut paths: Vec<_> = paths.collect();
        paths.sort_by_cached_key(|path| -(self.relevance(path) * 100.0) as i64);
        let mut files: Vec<_> =
            paths.into_iter().take(MAX_FILES).filter_map(|it| Some((&**it, source.read(it)?))).collect();
        let mentioned = |text: &str| {
            let text = text.to_lowercase();
            self.weights.iter().filter(|(word, _)| text.contains(*word)).map(|it| it.1).sum::<f64>()
        };
        files.sort_by_cached_key(|(path, text)| {
            -((mentioned(text) + 3.0 * self.relevance(path)) * 100.0) as i64
        });
        files
    }

    pub(crate) fn add_examples(&mut self, path: &str, examples: impl Iterator<Item = Example>) {
        for Example { title, script, position } in examples {
            let relevance = self.relevance(&format!("{path} {title} {script}"));
            self.scripts.push((relevance - POSITION_PENALTY * position as f64, script));
        }
    }

    /// Adds the string literals of a test file.
    pub(crate) fn add_strings(&mut self, path: &str, file: &File) {
        let texts = extract::texts(file).into_iter().filter_map(|literal| self.dialect.text_of(literal));
        self.add_texts(path, texts.collect());
    }

    pub(crate) fn add_texts(&mut self, path: &str, texts: Vec<String>) {
        let relevance = self.relevance(path);
        let pieces = texts.iter().flat_map(|text| match text.len() {
            ..=MAX_TEXT_BYTES => vec![&**text],
            _ => text.split_inclusive("\n\n").collect(),
        });
        for (position, text) in pieces.filter(|it| (2..=MAX_TEXT_BYTES).contains(&it.len())).enumerate() {
            self.texts.push((
                relevance + self.relevance(text) - (position as f64).ln_1p() * POSITION_PENALTY,
                text.to_owned(),
            ));
        }
    }

    /// Adds the tests' data files, and stores the best examples and texts for the search.
    pub(crate) fn finish(mut self, source: &Source, analysis: &mut ProjectAnalysis) {
        let is_data = |path: &&String| {
            Runtime::of_file(path).is_none()
                && split(path).0.split('/').any(|part| DATA_DIRECTORIES.contains(&part))
        };
        let mut paths: Vec<_> = source.paths().iter().filter(is_data).collect();
        paths.sort_by_cached_key(|path| -(self.relevance(path) * 100.0) as i64);
        for path in paths.into_iter().take(MAX_DATA_FILES) {
            let Some(text) = source.read(path).filter(|it| it.len() <= MAX_DATA_BYTES && !it.contains('\0'))
            else {
                continue;
            };
            // A JSON file of test cases holds its inputs as strings.
            let mut waiting = Vec::from_iter(serde_json::from_str::<Value>(&text).ok());
            let mut texts = vec![text];
            while let Some(value) = waiting.pop() {
                match value {
                    Value::String(text) => texts.push(text),
                    Value::Array(values) => waiting.extend(values),
                    Value::Object(members) => waiting.extend(members.into_values()),
                    _ => {}
                }
            }
            self.add_texts(path, texts);
        }
        for text in self.quoted {
            analysis
                .reported_values
                .push(NamedValue { name: String::new(), value: self.dialect.literal(&text, "") });
            self.texts.push((f64::MAX, text));
        }
        (analysis.examples, analysis.texts) = (best(self.scripts, MAX_SCRIPTS), best(self.texts, MAX_TEXTS));
    }
}

fn best(mut scored: Vec<(f64, String)>, most: usize) -> Vec<String> {
    let mut seen = HashSet::new();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().map(|it| it.1).filter(|text| seen.insert(text.clone())).take(most).collect()
}

/// Lists each name in lower case, followed by its camel-case parts: `parseFloat` also yields `parse` and `float`.
fn words(text: &str) -> impl Iterator<Item = String> {
    let names = text.split(|letter: char| !letter.is_alphanumeric()).filter(|name| name.len() > 1);
    names.flat_map(|name| {
        let starts =
            name.char_indices().filter(|(at, letter)| *at == 0 || letter.is_uppercase()).map(|it| it.0);
        let bounds: Vec<usize> = starts.chain([name.len()]).collect();
        let parts = bounds.windows(2).map(|pair| &name[pair[0]..pair[1]]).filter(|_| bounds.len() > 2);
        [name].into_iter().chain(parts).map(str::to_lowercase).collect::<Vec<_>>()
    })
}
