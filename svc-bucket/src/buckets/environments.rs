//! Determines the environment of each hit, and whether that environment may raise alerts.

use std::collections::HashMap;

use inquest_bucket_engine::stats::Hit;
use inquest_platform::{Result, Txn};
use inquest_proto::names::ProgramName;

use crate::builds;

pub(super) struct Environments {
    /// Empty if all environments are watched.
    watched: Vec<String>,
    /// A cache of [`builds::only_ring`], by version.
    rings: HashMap<String, String>,
}

impl Environments {
    pub(super) fn new(watched: Vec<String>) -> Self {
        Self { watched, rings: HashMap::new() }
    }

    /// The environment that a hit names, or else the only ring that its version was deployed to.
    pub(super) fn resolve(
        &mut self,
        txn: &Txn,
        program: &ProgramName,
        named: &str,
        version: &str,
    ) -> Result<String> {
        if !named.is_empty() || version.is_empty() {
            return Ok(named.to_owned());
        }
        if !self.rings.contains_key(version) {
            self.rings.insert(version.to_owned(), builds::only_ring(txn, program, version)?);
        }
        Ok(self.rings[version].clone())
    }

    /// A hit with only the fields that depend on its environment.
    pub(super) fn hit_in<'e>(&self, environment: &'e str) -> Hit<'e> {
        let is_watched = self.watched.is_empty()
            || environment.is_empty()
            || self.watched.iter().any(|it| it == environment);
        Hit { environment, is_unwatched: !is_watched, ..Hit::default() }
    }
}
