//! The pages, and what their forms do.

pub(crate) mod actions;
pub(crate) mod bucket;
pub(crate) mod buckets;
pub(crate) mod commits;
pub(crate) mod downloads;
pub(crate) mod investigation;
pub(crate) mod lists;
pub(crate) mod notifications;
mod provenance;
mod samples;
pub(crate) mod session;
pub(crate) mod sign_in;
mod stack;
mod stages;
pub(crate) mod welcome;
