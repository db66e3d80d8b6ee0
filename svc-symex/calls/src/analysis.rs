//! The result of analysing a project for one report. All code in it is in the project's language.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ProjectAnalysis {
    /// Scripts that make the reported call or request with the report's own values.
    pub replays: Vec<String>,
    /// Scripts that make the reported call with guessed values, and scripts from the tests that the caller supplied.
    pub guessed_calls: Vec<String>,
    /// Scripts from the project's tests and examples, the most relevant first.
    pub examples: Vec<String>,
    pub signatures: Vec<Signature>,
    pub hints: Vec<Hint>,
    pub templates: Vec<Template>,
    pub reported_values: Vec<NamedValue>,
    /// Common values of many types, to try in place of any value.
    pub common_values: Vec<String>,
    /// Common types to try in place of another type, in languages with explicit types.
    pub common_types: Vec<String>,
    /// Field declarations to add to a structure, with `{}` for the field's name.
    pub common_fields: Vec<String>,
    /// The strings and data files of the project's tests, the most relevant first. They are plain text, not literals.
    pub texts: Vec<String>,
    /// The short strings in the production code, as plain text.
    pub tokens: Vec<String>,
    /// The properties that the reported code reads, nearest to the failure first. They may be the names of options.
    pub members: Vec<String>,
    pub class_names: Vec<String>,
    /// All superclasses and interfaces of each class, if the runtime cannot record the types of a run's variables.
    pub bases: BTreeMap<String, Vec<String>>,
    /// For each of the [production frames](crate::TargetFailure::production_frames), the features of the statements
    /// that lead to the frame's line. The last feature is that line itself.
    pub approaches: Vec<Vec<u64>>,
    /// The import that each free name of a script needs.
    pub imports: BTreeMap<String, String>,
    /// Code that has to run before the imports.
    pub set_up: String,
    /// Why the reported code cannot be loaded, if loading failed.
    pub load_error: Option<String>,
    /// The time spent building the project, which does not count against the search's budget.
    #[serde(skip)]
    pub building_time: Duration,
}

/// A function, a method or a class of the project.
#[derive(Clone, Debug, Deserialize)]
pub struct Signature {
    pub name: String,
    /// The class of a method.
    pub owner: Option<String>,
    /// The expression by which a script refers to it, if it is a function or class in the report's frames.
    pub reference: Option<String>,
    pub parameters: Vec<Parameter>,
    /// Whether it accepts arbitrary keyword arguments in addition to its parameters.
    pub is_open: bool,
    pub is_property: bool,
    /// Whether it, or a method of it, is among the report's frames.
    pub is_reported: bool,
    /// A template that uses the call, written as `{}`, so that the body runs, for example by awaiting it.
    pub usage: String,
    /// The class of its result, if the code declares one.
    pub result: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub position: Option<usize>,
    pub is_required: bool,
    /// Values that match the parameter's type annotation.
    pub samples: Vec<String>,
}

/// An argument that a function had, according to the report.
#[derive(Clone, Debug, Deserialize)]
pub struct Hint {
    pub function: String,
    /// The parameter's name, or empty if only the position is known.
    pub keyword: String,
    pub position: Option<usize>,
    /// The argument's value, or `None` if the report shows only that the argument was passed.
    pub value: Option<String>,
    pub is_default: bool,
}

/// A statement that makes the reported call, to be added to other scripts.
#[derive(Clone, Debug, Deserialize)]
pub struct Template {
    pub text: String,
    /// The variables that the statement uses and does not define.
    pub free: Vec<String>,
    /// The free variable whose method is called.
    pub receiver: Option<String>,
    /// The classes that have that method.
    pub owners: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct NamedValue {
    pub name: String,
    pub value: String,
}
