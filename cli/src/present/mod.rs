//! Formats the results that several commands print.

pub(crate) mod failures;
pub(crate) mod fix_check;
pub(crate) mod investigation;
pub(crate) mod listing;
pub(crate) mod ranking_table;
mod sections;
pub(crate) mod suspects;
