//! The console's pages. A module's `show` renders its page, and its `submit` handles the page's forms.

pub(crate) mod actions;
pub(crate) mod bucket;
pub(crate) mod buckets;
pub(crate) mod commits;
pub(crate) mod downloads;
mod fix;
pub(crate) mod investigation;
pub(crate) mod lists;
mod provenance;
pub(crate) mod report;
mod reproducer;
pub(crate) mod session;
pub(crate) mod settings;
pub(crate) mod sign_in;
mod stages;
mod welcome;
