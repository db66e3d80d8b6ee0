//! Mutates scripts: their values, the arguments of their calls, and their statements.

mod arguments;
mod choice;
mod members;
mod project_index;
mod statements;
mod values;

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use inquest_symex_search::{Mutator as TextMutator, draw};

pub(crate) use self::project_index::ProjectIndex;
use crate::script::{Change, before};
use crate::{Dialect, Script};

type Edit = fn(&mut Editor) -> Option<Vec<Change>>;

/// The edits, each with its initial weight.
const EDITS: [(f64, Edit); 20] = [
    (14.0, |it| it.replace_argument()),
    (8.0, |it| it.replace_value()),
    (14.0, |it| it.edit_text()),
    (3.0, |it| it.edit_number()),
    (3.0, |it| it.convert_value()),
    (7.0, |it| it.edit_list()),
    (10.0, |it| it.add_keyword()),
    (6.0, |it| it.follow_hints()),
    (6.0, |it| it.use_reported_value()),
    (3.0, |it| it.rename_call()),
    (6.0, |it| it.insert_donated_statement()),
    (5.0, |it| it.insert_call()),
    (4.0, |it| it.insert_template()),
    (3.0, |it| it.remove_statement()),
    (2.0, |it| it.move_statement()),
    (3.0, |it| it.copy_donated_item()),
    (12.0, |it| it.set_member()),
    (14.0, |it| it.replace_type()),
    (10.0, |it| it.add_field()),
    (6.0, |it| it.extend_chain()),
];

/// The edits that insert calls and values from the report.
const REPORT_EDITS: [Edit; 3] =
    [|it| it.insert_template(), |it| it.follow_hints(), |it| it.use_reported_value()];

/// How far a child may differ from its parent.
#[derive(Clone, Copy)]
pub(crate) struct MutationLimits {
    /// Whether to make exactly one edit, instead of up to three.
    pub is_single: bool,
    /// Whether to change only strings and numbers, so that the child needs no compiling.
    pub keeps_shape: bool,
}

pub(crate) struct Mutator<'a> {
    pub project: ProjectIndex<'a>,
    dialect: &'a dyn Dialect,
    pub texts: TextMutator,
    rng: Rng,
    /// For each edit, how often it was made and how often its child was kept.
    edit_counts: [(f64, f64); EDITS.len()],
    /// The indexes of the edits that created the last child.
    last: Vec<usize>,
    has_edited_text: bool,
}

/// Makes one edit of one script.
struct Editor<'e, 'a> {
    script: &'e Script,
    /// Another script from the corpus, from which fragments are copied.
    donor: &'e Script,
    types: &'e BTreeMap<String, Vec<String>>,
    project: &'e ProjectIndex<'a>,
    dialect: &'a dyn Dialect,
    texts: &'e mut TextMutator,
    rng: &'e mut Rng,
}

/// An expression, and the statements that have to come before it.
#[derive(Default)]
struct Fragment {
    prerequisites: String,
    text: String,
}

impl<'a> Mutator<'a> {
    pub(crate) fn new(project: ProjectIndex<'a>, dialect: &'a dyn Dialect, mut rng: Rng) -> Self {
        let texts = TextMutator::new(project.dictionary(dialect), rng.fork());
        Self {
            project,
            dialect,
            texts,
            rng,
            edit_counts: Default::default(),
            last: Vec::new(),
            has_edited_text: false,
        }
    }

    pub(crate) fn mutate(
        &mut self,
        parent: &Script,
        donor: &Script,
        types: &BTreeMap<String, Vec<String>>,
        limits: MutationLimits,
    ) -> Option<Script> {
        const MAX_ATTEMPTS: usize = 12;
        let wanted = if limits.is_single { 1 } else { [1, 1, 1, 1, 2, 2, 3][self.rng.usize(..7)] };
        let rates = self.edit_counts.map(|(tries, finds)| (finds + 2.0) / (tries + 40.0));
        let best = rates.into_iter().fold(0.0, f64::max);
        let is_allowed = |index: usize| !limits.keeps_shape || LITERAL_EDITS.contains(&index);
        let weight = |(index, rate): (usize, f64)| {
            if is_allowed(index) { EDITS[index].0 * (0.3 + rate / best) } else { 0.0 }
        };
        let weights = rates.into_iter().enumerate().map(weight);
        let mut child: Option<Script> = None;
        self.last.clear();
        for _ in 0..MAX_ATTEMPTS {
            let (index, script) = (draw(weights.clone(), &mut self.rng)?, child.as_ref().unwrap_or(parent));
            let Self { project, dialect, texts, rng, .. } = self;
            let changes =
                EDITS[index].1(&mut Editor { script, donor, types, project, dialect: *dialect, texts, rng });
            let apply = |mut changes: Vec<Change>| match index {
                TEXT_EDIT => script.with_literal(changes.pop()?),
                _ => script.changed(changes),
            };
            if let Some(changed) = changes.and_then(apply) {
                child = Some(changed);
                self.last.push(index);
                self.edit_counts[index].0 += 1.0;
            }
            if self.last.len() == wanted {
                break;
            }
        }
        self.has_edited_text = self.last.contains(&TEXT_EDIT);
        child
    }

    /// Creates children of an example that make the reported call or use the report's values.
    pub(crate) fn adapt(&mut self, script: &Script, types: &BTreeMap<String, Vec<String>>) -> Vec<Script> {
        let Self { project, dialect, texts, rng, .. } = self;
        let mut editor = Editor { script, donor: script, types, project, dialect: *dialect, texts, rng };
        let edits = REPORT_EDITS.iter().chain(&REPORT_EDITS);
        edits.filter_map(|edit| script.changed(edit(&mut editor)?)).collect()
    }

    /// Records that the last child was kept, so that its edits are chosen more often.
    pub(crate) fn reward(&mut self) {
        self.last.iter().for_each(|index| self.edit_counts[*index].1 += 1.0);
        if self.has_edited_text {
            self.texts.reward();
        }
    }
}

/// The index of `edit_text` in `EDITS`.
const TEXT_EDIT: usize = 2;
/// The indexes of `edit_text` and `edit_number` in `EDITS`.
const LITERAL_EDITS: [usize; 2] = [TEXT_EDIT, 3];

impl<'e> Editor<'e, '_> {
    /// Returns true with a probability of 1 in `odds`.
    fn one_in(&mut self, odds: u8) -> bool {
        self.rng.u8(..odds) == 0
    }

    fn pick<T>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        self.rng.choice(choices.into_iter().collect::<Vec<T>>())
    }

    /// Picks a random choice, usually one for which `is_preferred` holds.
    fn prefer<T>(
        &mut self,
        choices: impl IntoIterator<Item = T>,
        is_preferred: impl Fn(&T) -> bool,
    ) -> Option<T> {
        let (preferred, others): (Vec<T>, Vec<T>) = choices.into_iter().partition(is_preferred);
        let takes_other = preferred.is_empty() || (!others.is_empty() && self.one_in(3));
        self.rng.choice(if takes_other { others } else { preferred })
    }

    /// Picks the donor from the corpus or one of the project's examples.
    fn any_donor(&mut self) -> &'e Script {
        if self.one_in(3) { self.donor } else { self.project.example(self.rng).unwrap_or(self.donor) }
    }

    /// Copies a fragment of another script, for insertion at offset `at`. Each of its variables is either mapped to a
    /// variable of this script, or copied along with the statements that define it.
    fn adopt(&mut self, donor: &Script, bytes: &Range<usize>, at: usize) -> Option<Fragment> {
        let (theirs, ours) = (donor.variables_before(bytes.start), self.script.variables_before(at));
        let (mut renamed, mut imported) = (BTreeMap::new(), Vec::new());
        let (mut text, mut copied) = (String::new(), bytes.start);
        for span in donor.names_in(bytes).filter(|name| theirs.contains(&donor.at(name))) {
            let name = donor.at(span);
            let new = *renamed.entry(name).or_insert_with(|| match self.rng.choice(&ours) {
                _ if ours.contains(&name) && self.rng.u8(..4) > 0 => name,
                Some(other) if self.rng.u8(..4) == 0 => other,
                _ => {
                    imported.push(name);
                    name
                }
            });
            text.extend([&donor.text[copied..span.start], new]);
            copied = span.end;
        }
        text += &donor.text[copied..bytes.end];
        Some(Fragment { prerequisites: donor.slice(&imported, bytes.start)?, text })
    }

    /// Returns `change`, preceded by a change that inserts `prerequisites` before the affected step.
    fn with_prerequisites(&self, prerequisites: &str, change: Change) -> Option<Vec<Change>> {
        let step = self.script.step_at(change.0.start)?;
        Some(vec![before(step, prerequisites), change])
    }

    fn put(&self, bytes: &Range<usize>, fragment: Fragment) -> Option<Vec<Change>> {
        self.with_prerequisites(&fragment.prerequisites, (bytes.clone(), fragment.text))
    }
}

impl From<&str> for Fragment {
    fn from(text: &str) -> Self {
        Self { prerequisites: String::new(), text: text.to_owned() }
    }
}

/// Replaces each `{}` in a template with `value`. A template writes literal empty braces as `{ }`.
fn fill_template(template: &str, value: &str) -> String {
    template.split("{}").map(|part| part.replace("{ }", "{}")).collect::<Vec<_>>().join(value)
}
