//! Searches commits for the symptom's terms, both per file and per commit.
//!
//! Matches are scored with BM25. A term weighs more the fewer commits contain it (IDF) and, as in Orca, the fewer of
//! the project's earlier symptoms contained it (IQF).

mod bag;
mod symptom;
mod tokens;

use std::collections::{BTreeMap, BTreeSet};

use bag::FIELD_COUNT;
pub(crate) use bag::{Field, FileTerms, TermCounter};
pub use symptom::PastSymptom;
pub(crate) use symptom::{Symptom, normalize_symptom};
pub(crate) use tokens::hash;
use tokens::{Shape, for_each_term};

use crate::Commit;
use crate::change::{Change, Edit, Role};

/// BM25's parameters: how quickly repeated terms saturate, and how strongly long texts are penalised.
const K1: f64 = 1.2;
const B: f64 = 0.85;
/// The start of a symptom matters most. A term at this byte offset keeps 71% of its weight.
const OPENING_BYTES: f64 = 100.0;
/// A few past symptoms are a poor sample, so IQF is smoothed with this many extra symptoms that share no term.
const UNSEEN_SYMPTOMS: f64 = 10.0;

pub(crate) const MESSAGE: &[Field] = &[Field::Subject, Field::Body, Field::Review];
const CODE: &[Field] = &[Field::Path, Field::Names, Field::Added, Field::Removed];
pub(crate) const WHOLE: &[Field] =
    &[Field::Subject, Field::Body, Field::Review, Field::Path, Field::Names, Field::Added, Field::Removed];

pub(crate) struct TextSearch {
    symptom: Symptom,
    /// The weight of each of the symptom's terms.
    weights: Vec<f64>,
    /// One document for each commit. An excluded commit has an empty document, and no entries in `files`.
    commits: Vec<Document>,
    files: Vec<Vec<Document>>,
    mean_commit: Counts,
    mean_file: Counts,
}

/// A number for each field.
#[derive(Clone, Copy, Default)]
struct Counts([f32; FIELD_COUNT]);

#[derive(Default)]
struct Document {
    /// The counts of each matching term, by the term's position in the symptom.
    hits: BTreeMap<usize, Counts>,
    lengths: Counts,
}

/// A term that a commit shares with the symptom.
pub(crate) struct Shared<'a> {
    pub(crate) text: &'a str,
    /// The first of the commit's fields that contains the term.
    pub(crate) field: Field,
}

impl TextSearch {
    pub(crate) fn new(
        symptom: Symptom,
        commits: &[&Commit],
        changes: &[Change],
        comments: &[Vec<&str>],
        past: &[PastSymptom],
    ) -> TextSearch {
        let (mut wholes, mut files) = (Vec::new(), Vec::new());
        for ((commit, change), comments) in commits.iter().zip(changes).zip(comments) {
            let (mut whole, mut own) = (Document::default(), Vec::new());
            if change.excluded.is_none() {
                let (subject, body) =
                    commit.message.trim_start().split_once('\n').unwrap_or((&commit.message, ""));
                let mut message_terms = TermCounter::default();
                message_terms.add(Field::Subject, subject);
                message_terms.add(Field::Body, body);
                comments.iter().for_each(|comment| message_terms.add(Field::Review, comment));
                whole = Document::of(&symptom, &message_terms.finish());
                own = change.files.iter().map(|file| Document::of(&symptom, &file.terms)).collect();
                own.iter()
                    .zip(&change.files)
                    .for_each(|(document, file)| whole.add(document, role_weight(file.role) as f32));
            }
            wholes.push(whole);
            files.push(own);
        }
        let count = changes.iter().filter(|change| change.excluded.is_none()).count();
        TextSearch {
            weights: weights(&symptom, &wholes, count, past),
            mean_commit: mean_lengths(wholes.iter(), count),
            mean_file: mean_lengths(files.iter().flatten(), files.iter().map(Vec::len).sum()),
            commits: wholes,
            files,
            symptom,
        }
    }

    /// The BM25 score of a commit's `fields`, treated as one text.
    pub(crate) fn score(&self, commit: usize, fields: &[Field]) -> f64 {
        // Across a whole commit, repeated terms are stronger evidence than they are in one field.
        let k1 = if fields == WHOLE { 2.0 * K1 } else { K1 };
        self.gains(&self.commits[commit], fields, &self.mean_commit, k1).sum()
    }

    pub(crate) fn file_scores(&self, commit: usize, change: &Change) -> impl Iterator<Item = f64> {
        let score = |document| self.gains(document, CODE, &self.mean_file, K1).sum::<f64>();
        self.files[commit]
            .iter()
            .zip(&change.files)
            .map(move |(document, file)| role_weight(file.role) * score(document))
    }

    /// The total weight of the symptom's terms that occur anywhere in the commit, regardless of the commit's size.
    pub(crate) fn coverage(&self, commit: usize) -> f64 {
        self.commits[commit].hits.keys().map(|&term| self.weights[term]).sum()
    }

    /// The total weight of the terms that are in the commit's added lines, but not in its removed or context lines.
    pub(crate) fn novelty(&self, commit: usize) -> f64 {
        let is_new = |counts: &Counts| {
            counts.of(&[Field::Added]) > 0.0 && counts.of(&[Field::Removed, Field::Context]) == 0.0
        };
        self.commits[commit]
            .hits
            .iter()
            .filter(|(_, counts)| is_new(counts))
            .map(|(&term, _)| self.weights[term])
            .sum()
    }

    /// The terms that the commit shares with the symptom, most significant first. Word pairs are omitted, since their
    /// words are listed.
    pub(crate) fn shared(&self, commit: usize) -> Vec<Shared<'_>> {
        let hits = self.commits[commit]
            .hits
            .iter()
            .filter(|(term, _)| self.symptom.terms[**term].shape != Shape::Pair);
        let mut hits: Vec<_> = hits.collect();
        let is_own = |counts: &Counts| counts.of(WHOLE) > 0.0;
        hits.sort_by(|a, b| {
            is_own(b.1).cmp(&is_own(a.1)).then(self.weights[*b.0].total_cmp(&self.weights[*a.0]))
        });
        let field = |counts: &Counts| {
            WHOLE.iter().copied().find(|&it| counts.of(&[it]) > 0.0).unwrap_or(Field::Context)
        };
        hits.into_iter()
            .map(|(&term, counts)| Shared { text: &self.symptom.terms[term].text, field: field(counts) })
            .collect()
    }

    /// Scores how well one edit matches the symptom, for choosing the hunk to show.
    pub(crate) fn relevance(&self, edit: &Edit) -> f64 {
        let mut found = BTreeSet::new();
        for text in [&edit.removed, &edit.added].into_iter().chain(edit.functions.iter().map(|it| &it.name)) {
            for_each_term(text, |term, _, _| found.extend(self.symptom.position(term)));
        }
        found.into_iter().map(|term| self.weights[term]).sum()
    }

    fn gains(
        &self,
        document: &Document,
        fields: &[Field],
        mean: &Counts,
        k1: f64,
    ) -> impl Iterator<Item = f64> {
        let length = 1.0 - B + B * document.lengths.of(fields) / mean.of(fields).max(1.0);
        document.hits.iter().map(move |(&term, counts)| {
            let count = counts.of(fields);
            self.weights[term] * count * (k1 + 1.0) / (count + k1 * length)
        })
    }
}

impl Document {
    fn of(symptom: &Symptom, terms: &FileTerms) -> Document {
        let mut hits = BTreeMap::<usize, Counts>::new();
        for (term, field, count) in terms.entries() {
            if let Some(position) = symptom.position(term) {
                hits.entry(position).or_default().0[field] = count as f32;
            }
        }
        Document { hits, lengths: Counts(terms.lengths.map(|length| length as f32)) }
    }

    fn add(&mut self, other: &Document, weight: f32) {
        self.lengths.add(&other.lengths, weight);
        other.hits.iter().for_each(|(&term, counts)| self.hits.entry(term).or_default().add(counts, weight));
    }
}

impl Counts {
    fn of(&self, fields: &[Field]) -> f64 {
        fields.iter().map(|&field| f64::from(self.0[field as usize])).sum()
    }

    fn add(&mut self, other: &Counts, weight: f32) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own += weight * other);
    }
}

/// The weight of a word in a file with this role.
fn role_weight(role: Role) -> f64 {
    match role {
        Role::Code | Role::Other => 1.0,
        Role::Test => 0.6,
        Role::Docs => 0.5,
        Role::Vendored => 0.25,
    }
}

fn mean_lengths<'a>(documents: impl Iterator<Item = &'a Document>, count: usize) -> Counts {
    let mut mean = Counts::default();
    documents.for_each(|document| mean.add(&document.lengths, 1.0 / count as f32));
    mean
}

fn weights(symptom: &Symptom, commits: &[Document], count: usize, past: &[PastSymptom]) -> Vec<f64> {
    #[derive(Clone, Default)]
    struct Uses {
        commits: f64,
        messages: f64,
        code: f64,
        symptoms: f64,
    }
    let mut uses = vec![Uses::default(); symptom.terms.len()];
    for (&term, counts) in commits.iter().flat_map(|document| &document.hits) {
        uses[term].commits += 1.0;
        uses[term].messages += f64::from(counts.of(MESSAGE) > 0.0);
        uses[term].code += f64::from(counts.of(CODE) > 0.0);
    }
    for term in past.iter().flat_map(|earlier| &earlier.0).filter_map(|&term| symptom.position(term)) {
        uses[term].symptoms += 1.0;
    }
    let weigh = |(term, uses): (&symptom::SymptomTerm, Uses)| {
        let idf = ((count as f64 - uses.commits + 0.5) / (uses.commits + 0.5)).ln_1p();
        let iqf = 1.0 - uses.symptoms.ln_1p() / (past.len() as f64 + UNSEEN_SYMPTOMS).ln();
        // A word that occurs in commit messages but not in code is probably ordinary English.
        let in_code = (uses.code + 1.0) / (uses.code + uses.messages + 1.0);
        let shape = match term.shape {
            Shape::Word => 1.0,
            Shape::Compound => 1.5,
            Shape::Pair => 0.6,
        };
        let emphasis = f64::from(term.count).powf(0.25) / (1.0 + term.offset as f64 / OPENING_BYTES).sqrt();
        idf * iqf * in_code * shape * emphasis
    };
    symptom.terms.iter().zip(uses).map(weigh).collect()
}
