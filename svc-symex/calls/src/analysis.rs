//! What a runtime has found out about a project and a report. All code in it is in the runtime's language.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Survey {
    /// Scripts that make the reported call or request with the report's own values.
    pub replays: Vec<String>,
    /// Scripts that make the reported call with guessed values, and those of given tests.
    pub guesses: Vec<String>,
    /// The project's tests and examples, the likeliest first.
    pub examples: Vec<String>,
    pub signatures: Vec<Signature>,
    pub hints: Vec<Hint>,
    pub templates: Vec<Template>,
    pub reported_values: Vec<NamedValue>,
    /// Values of many types, to try in any place.
    pub stock: Vec<String>,
    /// Types to try in the place of another, in a language that writes them.
    pub stock_types: Vec<String>,
    /// Lines to add to a structure, with `{}` for the name of a new field.
    pub stock_fields: Vec<String>,
    /// The strings and the data files of the project's tests, the likeliest first. These are texts, and no literals.
    pub texts: Vec<String>,
    /// The short strings of the product's code, as texts.
    pub tokens: Vec<String>,
    /// The properties that the report's code reads, the nearest first. They may be options.
    pub members: Vec<String>,
    pub class_names: Vec<String>,
    /// All classes and interfaces above each class, where a runtime cannot tell the types of a run's variables.
    pub bases: BTreeMap<String, Vec<String>>,
    /// For each of the aim's [places](crate::Aim::places), the features of the statements that lead to it. The last is its own.
    pub approaches: Vec<Vec<u64>>,
    /// The import that each free name of a script needs.
    pub imports: BTreeMap<String, String>,
    /// Code that has to run before those imports.
    pub set_up: String,
    /// Why the report's own code cannot be loaded, if that is so.
    pub obstacle: Option<String>,
    /// The time that went to building the project, which is no part of the search's budget.
    #[serde(skip)]
    pub building_time: Duration,
}

/// A function, a method or a class of the project.
#[derive(Clone, Debug, Deserialize)]
pub struct Signature {
    pub name: String,
    /// The class of a method.
    pub owner: Option<String>,
    /// How a script names a function or a class of the report's frames.
    pub reference: Option<String>,
    pub parameters: Vec<Parameter>,
    /// Whether it takes further keywords than its parameters.
    pub is_open: bool,
    pub is_property: bool,
    /// Whether it, or a method of it, is among the report's frames.
    pub is_reported: bool,
    /// How the call, written as `{}`, is used so that its body runs.
    pub usage: String,
    /// The class of its result, if the code says.
    pub result: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub position: Option<usize>,
    pub is_required: bool,
    /// Values that suit its annotation.
    pub samples: Vec<String>,
}

/// An argument that the report shows a function to have had.
#[derive(Clone, Debug, Deserialize)]
pub struct Hint {
    pub function: String,
    /// It is empty if only the position is known.
    pub keyword: String,
    pub position: Option<usize>,
    /// There is none if the report shows only that the argument was given.
    pub value: Option<String>,
    pub is_default: bool,
}

/// A statement that makes the reported call, to be added to other scripts.
#[derive(Clone, Debug, Deserialize)]
pub struct Template {
    pub text: String,
    /// The variables that it needs.
    pub free: Vec<String>,
    /// The one of them whose method is called.
    pub receiver: Option<String>,
    /// The classes that have that method.
    pub owners: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct NamedValue {
    pub name: String,
    pub value: String,
}
