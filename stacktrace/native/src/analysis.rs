//! The result of unwinding a dump or symbolicating a trace.

use std::{collections::BTreeMap, fmt};

use inquest_stacktrace::{Module, Trace, file_name};

use crate::SymbolId;

/// A trace that has been symbolicated as far as the available symbols allow.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Analysis {
    pub trace: Trace,
    /// The processor and the operating system, under OpenTelemetry's attribute names.
    pub attributes: BTreeMap<String, String>,
    pub missing: Vec<Missing>,
    /// Descriptions of any damage in the input.
    pub problems: Vec<String>,
}

/// A module whose symbols would improve a trace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Missing {
    pub module: Module,
    /// `None` if the report does not identify the module's build.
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
