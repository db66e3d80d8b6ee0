//! The result of unwinding a dump or symbolicating a trace.

use std::{collections::BTreeMap, fmt};

use inquest_stacktrace::{Module, Trace, file_name};

use crate::SymbolId;

/// A trace, named as far as the symbols at hand allow.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Analysis {
    pub trace: Trace,
    /// The processor and the operating system, under OpenTelemetry's names.
    pub attributes: BTreeMap<String, String>,
    pub missing: Vec<Missing>,
    /// What was wrong with the input.
    pub problems: Vec<String>,
}

/// A module whose symbols would make a trace better.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Missing {
    pub module: Module,
    /// None if the report does not say which build it is.
    pub id: Option<SymbolId>,
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, build_id) = (file_name(&self.module.path), &self.module.build_id);
        let is_elf = build_id.parse().ok() == self.id;
        match self.id {
            Some(_) if is_elf => write!(f, "{name} (build id {build_id})"),
            Some(id) => write!(f, "{name} (debug id {id})"),
            None => write!(f, "{name} (the report gives no build id for it)"),
        }
    }
}
