//! BM25 search of the symptom's terms in each commit's message, names and changed lines.

use std::collections::HashMap;

use crate::Commit;
use crate::change::{Change, ChangedFile, Edit};
use crate::tokens::for_each_term;

/// Only the first terms of a long symptom are searched for.
const MAX_QUERY_TERMS: usize = 2_000;
/// BM25's usual constants: how fast repeats stop counting, and how much length counts against a text.
const K1: f64 = 1.2;
const B: f64 = 0.75;
/// Each commit is scored as a whole, by its message, and by its paths and function names, with these weights.
const WEIGHTS: [f64; 3] = [1.0, 0.3, 0.3];
const WHOLE: usize = 0;
const MESSAGE: usize = 1;
const NAMES: usize = 2;
/// What a term counts for in vendored or generated code.
const BORROWED_WEIGHT: f64 = 0.25;
const BORROWED_FOLDERS: [&str; 5] = ["vendor", "third_party", "third-party", "node_modules", "generated"];
const GENERATED_ENDINGS: [&str; 8] =
    [".lock", "-lock.json", "go.sum", ".min.js", ".pb.go", "_pb2.py", ".pb.cc", ".pb.h"];

/// The symptom's terms, and how often each commit uses them.
pub(crate) struct TextSearch {
    places: HashMap<String, usize>,
    terms: Vec<String>,
    /// How much each term tells commits apart.
    rarity: Vec<f64>,
    /// A commit that is set aside has no document.
    documents: Vec<Option<[Field; 3]>>,
    mean_lengths: [f64; 3],
}

#[derive(Default)]
struct Field {
    counts: HashMap<usize, f64>,
    length: f64,
}

/// How well one commit matches.
#[derive(Default)]
pub(crate) struct TextMatch {
    pub(crate) score: f64,
    /// The shared terms, the most telling first, and whether the message has each.
    pub(crate) terms: Vec<(String, bool)>,
}

impl TextSearch {
    pub(crate) fn new(symptom: &str, commits: &[Commit], changes: &[Change]) -> TextSearch {
        let (mut places, mut terms) = (HashMap::new(), Vec::new());
        for_each_term(symptom, |term| {
            if terms.len() < MAX_QUERY_TERMS && !places.contains_key(term) {
                places.insert(term.to_owned(), terms.len());
                terms.push(term.to_owned());
            }
        });
        let read = |(commit, change): (&Commit, &Change)| {
            change.set_aside.is_none().then(|| document(&places, commit, change))
        };
        let documents: Vec<_> = commits.iter().zip(changes).map(read).collect();

        let count = documents.iter().flatten().count().max(1) as f64;
        let mut users = vec![0.0; terms.len()];
        for &term in documents.iter().flatten().flat_map(|fields| fields[WHOLE].counts.keys()) {
            users[term] += 1.0;
        }
        let rarity = users.iter().map(|users| (1.0 + (count - users + 0.5) / (users + 0.5)).ln()).collect();
        let mean =
            |field: usize| documents.iter().flatten().map(|fields| fields[field].length).sum::<f64>() / count;
        let mean_lengths = [WHOLE, MESSAGE, NAMES].map(|field| mean(field).max(1.0));
        TextSearch { places, terms, rarity, documents, mean_lengths }
    }

    pub(crate) fn matches(&self, commit: usize) -> TextMatch {
        let Some(fields) = &self.documents[commit] else { return TextMatch::default() };
        let gain = |term: usize| -> f64 {
            let in_field = |field: usize| {
                let count = fields[field].counts.get(&term).copied().unwrap_or_default();
                let length = 1.0 - B + B * fields[field].length / self.mean_lengths[field];
                WEIGHTS[field] * count * (K1 + 1.0) / (count + K1 * length)
            };
            self.rarity[term] * [WHOLE, MESSAGE, NAMES].map(in_field).iter().sum::<f64>()
        };
        let mut gains: Vec<(f64, usize)> =
            fields[WHOLE].counts.keys().map(|&term| (gain(term), term)).collect();
        gains.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        let describe = |&(_, term): &(f64, usize)| {
            (self.terms[term].clone(), fields[MESSAGE].counts.contains_key(&term))
        };
        TextMatch {
            score: gains.iter().map(|(gain, _)| gain).sum(),
            terms: gains.iter().map(describe).collect(),
        }
    }

    /// How well one run of changed lines matches, for choosing the one to show.
    pub(crate) fn relevance(&self, file: &ChangedFile, edit: &Edit) -> f64 {
        let mut found = std::collections::BTreeSet::new();
        for text in [&file.path, &edit.removed, &edit.added].into_iter().chain(names(edit)) {
            for_each_term(text, |term| found.extend(self.places.get(term).copied()));
        }
        weight(&file.path) * found.into_iter().map(|term| self.rarity[term]).sum::<f64>()
    }
}

fn document(places: &HashMap<String, usize>, commit: &Commit, change: &Change) -> [Field; 3] {
    let mut fields: [Field; 3] = Default::default();
    let mut add = |targets: &[usize], text: &str, weight: f64| {
        for_each_term(text, |term| {
            let place = places.get(term);
            for &target in targets {
                fields[target].length += weight;
                if let Some(&place) = place {
                    *fields[target].counts.entry(place).or_default() += weight;
                }
            }
        });
    };
    add(&[WHOLE, MESSAGE], &commit.message, 1.0);
    for file in &change.files {
        let weight = weight(&file.path);
        let mut names: Vec<&String> = file.edits.iter().flat_map(names).collect();
        names.dedup();
        for name in names.into_iter().chain([&file.path]).chain(&file.renamed_from) {
            add(&[WHOLE, NAMES], name, weight);
        }
        for edit in &file.edits {
            add(&[WHOLE], &edit.removed, weight);
            add(&[WHOLE], &edit.added, weight);
        }
    }
    fields
}

fn names(edit: &Edit) -> impl Iterator<Item = &String> {
    edit.functions.iter().map(|function| &function.name)
}

fn weight(path: &str) -> f64 {
    let is_borrowed = path.split('/').any(|part| BORROWED_FOLDERS.contains(&part))
        || GENERATED_ENDINGS.iter().any(|ending| path.ends_with(ending));
    if is_borrowed { BORROWED_WEIGHT } else { 1.0 }
}
