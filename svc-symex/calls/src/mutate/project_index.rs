//! Indexes the project's signatures and examples for the lookups that edits need.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use fastrand::Rng;
use inquest_symex_search::Dictionary;
use inquest_symex_syntax::{ListSpan, StatementSpan, ValueKind};

use super::choice::choose_early;
use crate::analysis::{Parameter, Signature};
use crate::{Dialect, ProjectAnalysis, Script, TargetFailure, message};

/// The index of an example, and the byte range of a value in it.
pub(super) type ExampleValue = (usize, Range<usize>);

pub(crate) struct ProjectIndex<'a> {
    pub(super) analysis: &'a ProjectAnalysis,
    target_failure: &'a TargetFailure,
    pub examples: Vec<Rc<Script>>,
    signatures: HashMap<&'a str, Vec<&'a Signature>>,
    chaining: HashMap<&'a str, Vec<&'a Signature>>,
    /// The values in the examples, by function and by keyword or position. With an empty function, the key is a keyword
    /// or variable name anywhere.
    example_values: HashMap<(String, String), Vec<ExampleValue>>,
    /// The keywords that the examples pass to each function.
    keywords: HashMap<String, Vec<String>>,
    /// The names of the report's functions and classes, and of the functions that the reporting application calls.
    reported: HashSet<&'a str>,
    /// The numbers and plain strings in the report's functions.
    pub(super) constants: Vec<&'a str>,
}

impl<'a> ProjectIndex<'a> {
    pub(crate) fn new(
        analysis: &'a ProjectAnalysis,
        target_failure: &'a TargetFailure,
        dialect: &dyn Dialect,
    ) -> Self {
        let mut signatures: HashMap<_, Vec<_>> = HashMap::new();
        analysis.signatures.iter().for_each(|it| signatures.entry(it.name.as_str()).or_default().push(it));
        let mut chaining: HashMap<_, Vec<_>> = HashMap::new();
        for signature in analysis.signatures.iter().filter(|it| it.owner == it.result) {
            signature
                .owner
                .iter()
                .for_each(|class| chaining.entry(class.as_str()).or_default().push(signature));
        }
        let reported = analysis.signatures.iter().filter(|it| it.is_reported).map(|it| it.name.as_str());
        let is_plain = |it: &&str| it.parse::<f64>().is_ok() || dialect.text_of(it).is_some();
        let mut project = Self {
            analysis,
            target_failure,
            examples: Vec::new(),
            signatures,
            chaining,
            example_values: HashMap::new(),
            keywords: HashMap::new(),
            reported: reported.chain(analysis.hints.iter().map(|hint| hint.function.as_str())).collect(),
            constants: target_failure.constants.iter().map(String::as_str).filter(is_plain).collect(),
        };
        let scripts =
            analysis.examples.iter().filter_map(|text| Script::parse(dialect.language(), text.clone()));
        scripts.for_each(|script| project.add(script));
        project
    }

    fn add(&mut self, script: Script) {
        let number = self.examples.len();
        let mut record = |function: &str, slot: String, value: &Range<usize>| {
            self.example_values.entry((function.to_owned(), slot)).or_default().push((number, value.clone()));
        };
        for (function, list) in script.calls() {
            for (position, item) in list.items.iter().enumerate() {
                let Some(keyword) = item.key.as_ref().map(|key| script.at(key).to_owned()) else {
                    record(function, position.to_string(), &item.value);
                    continue;
                };
                record("", keyword.clone(), &item.value);
                record(function, keyword.clone(), &item.value);
                let known = self.keywords.entry(function.to_owned()).or_default();
                known.extend(Some(keyword).filter(|it| !known.contains(it)));
            }
        }
        let members =
            script.snippet.lists.iter().filter(|list| list.call.is_none()).flat_map(|list| &list.items);
        for (key, value) in members.filter_map(|item| Some((item.key.as_ref()?, &item.value))) {
            record("", script.at(key).to_owned(), value);
        }
        for step in script.steps() {
            step.binds
                .first()
                .zip(step.value.as_ref())
                .into_iter()
                .for_each(|(name, it)| record("", script.at(name).into(), it));
        }
        self.examples.push(script.into());
    }

    /// Picks an example, preferring the first ones, which are the most relevant.
    pub(super) fn example(&self, rng: &mut Rng) -> Option<&Script> {
        choose_early(&self.examples, 3, rng).map(Rc::as_ref)
    }

    /// Picks a value that an example uses for `slot`, which is a keyword, a variable or a position. An empty `function`
    /// matches any function.
    pub(super) fn example_value(
        &self,
        function: &str,
        slot: &str,
        rng: &mut Rng,
    ) -> Option<(&Script, &Range<usize>)> {
        let example_values = self.example_values.get(&(function.to_owned(), slot.to_owned()))?;
        let (number, bytes) = choose_early(example_values, 2, rng)?;
        Some((&self.examples[*number], bytes))
    }

    pub(super) fn keywords(&self, function: &str) -> &[String] {
        self.keywords.get(function).map_or(&[], Vec::as_slice)
    }

    pub(super) fn is_reported(&self, name: &str) -> bool {
        self.reported.contains(name)
    }

    /// Picks a function with this name, preferring one in the report.
    pub(super) fn signature(&self, name: &str, rng: &mut Rng) -> Option<&'a Signature> {
        let named = self.signatures.get(name)?;
        named.iter().find(|it| it.is_reported && rng.u8(..4) > 0).or_else(|| rng.choice(named)).copied()
    }

    /// Whether a reported call could be made on one of these variables.
    pub(crate) fn has_receiver(&self, types: &BTreeMap<String, Vec<String>>) -> bool {
        let mut owners = self.analysis.templates.iter().flat_map(|template| &template.owners);
        owners.any(|owner| types.values().any(|classes| classes.contains(owner)))
    }

    /// Infers the classes of a script's variables from the names of its calls.
    pub(crate) fn types_in(&self, script: &Script) -> BTreeMap<String, Vec<String>> {
        let class_of = |step: &StatementSpan| {
            let is_inside = |(_, list): &(_, &ListSpan)| step.bytes.contains(&list.inside.start);
            let outermost = script.calls().filter(is_inside).max_by_key(|(_, list)| list.inside.end);
            let mut signatures =
                outermost.and_then(|(name, _)| self.signatures.get(name)).into_iter().flatten();
            let words = message::words(script.at(&step.bytes));
            // Functions of many classes may share a name, such as `new`, and the statement often names the right one.
            let named =
                signatures.clone().filter_map(|it| it.result.as_deref()).find(|it| words.contains(it));
            let (class, mut words) =
                (named.or_else(|| signatures.find_map(|it| it.result.as_deref())), words.into_iter());
            let class =
                class.or_else(|| words.find(|word| self.analysis.class_names.iter().any(|it| it == word)))?;
            Some((script.at(step.binds.first()?).to_owned(), self.with_ancestors(class)))
        };
        script
            .steps()
            .filter(|step| !step.binds.is_empty() && !step.is_definition)
            .filter_map(class_of)
            .collect()
    }

    /// A class, followed by its superclasses and interfaces.
    pub(super) fn with_ancestors(&self, class: &str) -> Vec<String> {
        [class.to_owned()]
            .into_iter()
            .chain(self.analysis.bases.get(class).into_iter().flatten().cloned())
            .collect()
    }

    /// The methods that return an object of their own class, as a builder's methods do.
    pub(super) fn chaining(&self, class: &str) -> impl Iterator<Item = &'a Signature> {
        self.chaining.get(class).into_iter().flatten().copied()
    }

    pub(super) fn is_known(&self, name: &str) -> bool {
        self.signatures.contains_key(name)
    }

    /// The dictionary for mutating the content of strings.
    pub(super) fn dictionary(&self, dialect: &dyn Dialect) -> Dictionary {
        const NEAR_CONSTANTS: usize = 12;
        const NAMING_FRAMES: usize = 4;
        let mut dictionary = Dictionary::default();
        for (rank, constant) in self.constants.iter().enumerate() {
            match (dialect.text_of(constant), constant.parse::<u64>()) {
                (Some(text), _) if rank < NEAR_CONSTANTS && !text.is_empty() => {
                    dictionary.prefer(text.as_bytes())
                }
                (Some(text), _) => dictionary.learn(text.as_bytes()),
                (None, number) => number.into_iter().for_each(|number| dictionary.add_integer(0, number, 64)),
            }
        }
        // The function that handles `random.sample` in an input often has a name like `infer_random_sample`.
        let names = self
            .target_failure
            .production_frames()
            .take(NAMING_FRAMES)
            .flat_map(|(frame, _)| frame.function.split('_'));
        names.filter(|word| word.len() > 2).for_each(|word| dictionary.prefer(word.as_bytes()));
        message::words(&self.target_failure.exception().message)
            .iter()
            .for_each(|word| dictionary.learn(word.as_bytes()));
        self.analysis.tokens.iter().for_each(|token| dictionary.learn(token.as_bytes()));
        let reported = self.analysis.reported_values.iter().filter_map(|it| dialect.text_of(&it.value));
        reported.for_each(|text| dictionary.learn(text.as_bytes()));
        for script in self.examples.iter().take(NEAR_CONSTANTS * 4) {
            let literals = script.snippet.values.iter().filter(|value| value.kind == ValueKind::Text);
            let texts = literals.filter_map(|value| dialect.text_of(script.at(&value.bytes)));
            texts.for_each(|text| text.split_whitespace().for_each(|word| dictionary.learn(word.as_bytes())));
        }
        dictionary
    }
}

impl Signature {
    /// The parameter that receives the argument at `position` of a call.
    pub(super) fn parameter(&self, script: &Script, list: &ListSpan, position: usize) -> Option<&Parameter> {
        self.parameters.iter().find(|parameter| match &list.items[position].key {
            Some(keyword) => parameter.name == script.at(keyword),
            None => parameter.position == Some(position),
        })
    }
}
