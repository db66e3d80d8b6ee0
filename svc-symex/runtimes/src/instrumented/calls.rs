//! Reads the signatures of the production code, and writes the reported call with reported or guessed arguments.

use std::collections::{BTreeMap, HashSet};
use std::time::Instant;

use inquest_manifest::Tree;
use inquest_source::Language;
use inquest_stacktrace::Frame;
use inquest_symex_calls::{
    Dialect, Hint, NamedValue, Parameter, ProjectAnalysis, Signature, TargetFailure, Template, is_scrubbed,
};
use inquest_symex_syntax::{File, Outline, OutlinedFunction, outline};
use serde_json::Value;

use crate::Source;

const MAX_OUTLINES: usize = 400;
const MAX_MEMBERS: usize = 150;
const MAX_TOKENS: usize = 600;
/// The number of argument sets with which the reported call is guessed.
const GUESSES: usize = 4;
const MAX_VARIED_GUESSES: usize = 48;

/// The production files and their declarations, nearest to the report first.
pub(crate) struct Declarations<'a>(pub Vec<(&'a str, Outline)>);

/// Writes calls to production code in one language.
pub(crate) trait CallWriter {
    /// The expression for a function that needs no receiver, or `None` if scripts cannot access it.
    fn callee(&mut self, path: &str, function: &OutlinedFunction) -> Option<String>;

    /// Alternative lines that each assign to `subject` an object with this method.
    fn subjects(&mut self, production: &Declarations, path: &str, method: &OutlinedFunction) -> Vec<String>;

    /// Returns at least one sample value for a type annotation in the file at `path`.
    fn samples(&self, path: &str, annotation: &str) -> Vec<String>;

    /// A statement that uses a call, written as `{}`, so that the function's body runs. For example, it may await the
    /// call.
    fn usage(&self, function: &OutlinedFunction) -> String;

    /// Converts a reported variable from JSON to a literal, in a language whose reports include variables.
    fn value(&self, _json: &Value) -> Option<String> {
        None
    }
}

/// Writes code that creates objects, in a language whose samples do not cover the project's classes.
pub(crate) trait ObjectWriter: CallWriter {
    /// The expression for a top-level item of a file, or `None` if scripts cannot access it.
    fn reference(&mut self, path: &str, name: &str) -> Option<String>;

    /// An expression that constructs an object of a class without a known factory function.
    fn construction(&self, class: &str, arguments: &str) -> String;

    /// A statement that assigns the first result of a call to a new variable.
    fn declaration(&self, name: &str, value: &str, function: Option<&OutlinedFunction>) -> String;
}

impl<'a> Declarations<'a> {
    pub(crate) fn read(source: &Source, files: &'a [String], end: Instant) -> Self {
        let parse = |path: &str| File::parse(Language::of(path, b"")?, source.read(path)?);
        let in_time =
            files.iter().take(MAX_OUTLINES).enumerate().take_while(|(at, _)| *at < 8 || Instant::now() < end);
        Self(in_time.filter_map(|(_, path)| Some((&**path, outline(&parse(path)?)))).collect())
    }

    pub(crate) fn functions(&self) -> impl Iterator<Item = (&'a str, &OutlinedFunction)> {
        self.0.iter().flat_map(|(path, outline)| outline.functions.iter().map(|function| (*path, function)))
    }

    /// The functions that match the report's outermost frame. Methods of several types may share its name.
    pub(crate) fn entries<'s>(
        &'s self,
        target_failure: &'s TargetFailure,
    ) -> impl Iterator<Item = (&'a str, &'s OutlinedFunction)> {
        self.functions().filter(|(path, function)| holds(path, function, target_failure.entry()))
    }

    /// Fills in the signatures, members and tokens for the search, and adds scripts that make the reported call.
    pub(crate) fn analyse(
        &self,
        target_failure: &TargetFailure,
        dialect: &dyn Dialect,
        writer: &mut dyn CallWriter,
        analysis: &mut ProjectAnalysis,
    ) {
        analysis.class_names = self.0.iter().flat_map(|(_, outline)| outline.classes.clone()).collect();
        for (path, function) in self.functions() {
            let is_reported =
                target_failure.production_frames().any(|(frame, _)| holds(path, function, frame));
            let parameter = |(position, it): (usize, &inquest_symex_syntax::OutlinedParameter)| Parameter {
                name: it.name.clone(),
                position: Some(position),
                is_required: it.is_required,
                samples: writer.samples(path, &it.annotation),
            };
            analysis.signatures.push(Signature {
                parameters: function.parameters.iter().enumerate().map(parameter).collect(),
                name: function.name.clone(),
                owner: function.owner.clone(),
                reference: (is_reported && function.owner.is_none())
                    .then(|| writer.callee(path, function))
                    .flatten(),
                is_open: false,
                is_property: false,
                is_reported,
                usage: writer.usage(function),
                result: Some(class_of(&function.result)).filter(|it| !it.is_empty()).map(str::to_owned),
            });
        }
        analysis.members =
            self.nearest(target_failure, |outline| &outline.members).take(MAX_MEMBERS).cloned().collect();
        analysis.tokens = self
            .nearest(target_failure, |outline| &outline.texts)
            .filter_map(|it| dialect.text_of(it))
            .take(MAX_TOKENS)
            .collect();

        let mut entry_values = BTreeMap::new();
        for (frame, location) in target_failure.production_frames().collect::<Vec<_>>().into_iter().rev() {
            let context = target_failure.report.context.of_frame(location.position.0, location.position.1);
            for (name, json) in context.iter().flat_map(|context| &context.variables) {
                let Some(value) = serde_json::from_str(json).ok().and_then(|json| writer.value(&json)) else {
                    continue;
                };
                entry_values
                    .extend((frame == target_failure.entry()).then(|| (name.as_str(), value.clone())));
                analysis.reported_values.push(NamedValue { name: name.clone(), value });
            }
        }
        for (path, entry) in self.entries(target_failure) {
            self.add_calls(path, entry, &entry_values, writer, analysis);
        }
    }

    fn add_calls(
        &self,
        path: &str,
        entry: &OutlinedFunction,
        values: &BTreeMap<&str, String>,
        writer: &mut dyn CallWriter,
        analysis: &mut ProjectAnalysis,
    ) {
        let (set_ups, callee) = match &entry.owner {
            Some(_) => (writer.subjects(self, path, entry), Some(format!("subject.{}", entry.name))),
            None => (vec![String::new()], writer.callee(path, entry)),
        };
        let Some(callee) = callee else { return };
        let call =
            |arguments: &str| writer.usage(entry).replacen("{}", &format!("{callee}({arguments})"), 1) + "\n";
        let required = entry.parameters.iter().filter(|it| it.is_required).enumerate();
        let mut free: Vec<String> = required
            .map(|(at, it)| if it.name.len() > 1 { it.name.clone() } else { format!("argument{at}") })
            .collect();
        let text = call(&free.join(", "));
        let receiver = entry.owner.as_ref().map(|_| "subject".to_owned());
        free.extend(receiver.clone());
        analysis.templates.push(Template {
            text,
            free,
            receiver,
            owners: Vec::from_iter(entry.owner.clone()),
        });

        let given: Vec<&str> =
            entry.parameters.iter().map_while(|it| values.get(&*it.name)).map(String::as_str).collect();
        for (position, (value, parameter)) in given.iter().zip(&entry.parameters).enumerate() {
            let (function, keyword, value) =
                (entry.name.clone(), parameter.name.clone(), Some((*value).to_owned()));
            analysis.hints.push(Hint {
                function,
                keyword,
                position: Some(position),
                value,
                is_default: false,
            });
        }
        let Some(set_up) = set_ups.first() else { return };
        if !given.is_empty() {
            let script = set_up.clone() + &call(&given.join(", "));
            let is_whole =
                set_up.is_empty() && given.len() == entry.parameters.len() && !is_scrubbed(&script);
            if is_whole { &mut analysis.replays } else { &mut analysis.guessed_calls }.push(script);
        }
        for set_up in &set_ups {
            analysis.guessed_calls.extend(
                (0..GUESSES).map(|choice| set_up.clone() + &call(&arguments(path, entry, choice, writer))),
            );
        }
        // Also vary one parameter at a time through all its samples.
        let required = entry.parameters.iter().filter(|it| it.is_required);
        let samples: Vec<_> = required.map(|it| writer.samples(path, &it.annotation)).collect();
        let varied = samples
            .iter()
            .enumerate()
            .flat_map(|(at, own)| own.iter().skip(1).map(move |sample| (at, sample)));
        for (varied, sample) in varied.take(MAX_VARIED_GUESSES) {
            let given =
                samples.iter().enumerate().map(|(at, own)| if at == varied { sample } else { &own[0] });
            analysis
                .guessed_calls
                .push(set_up.clone() + &call(&given.cloned().collect::<Vec<_>>().join(", ")));
        }
    }

    /// A statement that assigns an object of `class` to `subject`, preferably through a factory function.
    pub(crate) fn receiver(&self, path: &str, class: &str, writer: &mut dyn ObjectWriter) -> Option<String> {
        let mut factories: Vec<_> =
            self.functions().filter(|(_, it)| it.owner.is_none() && class_of(&it.result) == class).collect();
        factories.sort_by_key(|(_, it)| (!it.name.starts_with("New"), it.parameters.len()));
        let made = factories.into_iter().find_map(|(path, factory)| {
            let call = format!("{}({})", writer.callee(path, factory)?, arguments(path, factory, 0, writer));
            Some(writer.declaration("subject", &call, Some(factory)))
        });
        made.or_else(|| {
            let constructor = self.functions().find(|(file, it)| *file == path && it.name == class);
            let given = constructor.map(|(_, it)| arguments(path, it, 0, writer)).unwrap_or_default();
            let class = writer.reference(path, class)?;
            Some(writer.declaration("subject", &writer.construction(&class, &given), None))
        })
    }

    /// Lists the distinct items that `of` selects from each file, nearest to the report's lines first.
    fn nearest<'s>(
        &'s self,
        target_failure: &TargetFailure,
        of: impl Fn(&'s Outline) -> &'s Vec<(u32, String)>,
    ) -> impl Iterator<Item = &'s String> {
        // Code after a frame's line has not run yet, so it counts as further away.
        let distance = |path: &str, line: u32| {
            let lines = target_failure
                .production_frames()
                .filter(|(frame, _)| frame.file == path)
                .filter_map(|(frame, _)| frame.line);
            lines.map(|at| if line > at { (line - at) * 4 } else { at - line }).min().unwrap_or(u32::MAX)
        };
        let mut found: Vec<_> =
            self.0.iter().flat_map(|(path, outline)| of(outline).iter().map(move |it| (*path, it))).collect();
        found.sort_by_cached_key(|(path, (line, _))| distance(path, *line));
        let mut seen = HashSet::new();
        found.into_iter().map(|(_, (_, text))| text).filter(move |text| seen.insert(*text))
    }
}

/// Whether a frame is in this function of the file at `path`.
fn holds(path: &str, function: &OutlinedFunction, frame: &Frame) -> bool {
    let is_inside = function.lines.as_ref().zip(frame.line).is_none_or(|(lines, line)| lines.contains(&line));
    frame.file == path && frame.function == function.name && is_inside
}

/// Writes sample arguments for a function's required parameters. Each `choice` selects different samples.
pub(crate) fn arguments(
    path: &str,
    function: &OutlinedFunction,
    choice: usize,
    writer: &dyn CallWriter,
) -> String {
    let samples =
        function.parameters.iter().filter(|it| it.is_required).map(|it| writer.samples(path, &it.annotation));
    samples.map(|samples| samples[choice % samples.len()].clone()).collect::<Vec<_>>().join(", ")
}

/// Returns `Cart` for `*shop.Cart` and for `Cart<Item>`.
fn class_of(annotation: &str) -> &str {
    regex!(r"^\*?(?:\w+\.)?(\w+)").captures(annotation).map_or("", |found| found.extract::<1>().1[0])
}
