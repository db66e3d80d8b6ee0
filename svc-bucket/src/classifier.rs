//! Loads the rules and the packages by which a program's traces are classified.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use inquest_bucket_engine::{Classification, OwnPackages, Rules};
use inquest_platform::{Error, Result, lock};
use inquest_proto::names::{ProgramName, ProjectName};
use inquest_proto::v1::{LibraryFrames, RuleSet, Trace};

use crate::records::{self, Grouping, Read, Stored};

/// Classifies the traces of one program.
pub(crate) struct Classifier {
    /// `None` if the project uses only the built-in rules.
    rules: Option<Arc<Rules>>,
    packages: OwnPackages,
    next_packages: OwnPackages,
}

impl Classifier {
    pub(crate) fn load(cache: &RuleCache, store: &impl Read, program: &ProgramName) -> Result<Self> {
        let Grouping { packages, next_packages } =
            Grouping::load(store, program, Grouping::ID)?.unwrap_or_default();
        Ok(Self {
            rules: cache.of(store, program.project())?,
            packages: OwnPackages(packages),
            next_packages: OwnPackages(next_packages),
        })
    }

    /// Uses these rules instead of the project's stored ones.
    pub(crate) fn with_rules(self, rules: Arc<Rules>) -> Self {
        Self { rules: Some(rules), ..self }
    }

    pub(crate) fn rules(&self) -> &Rules {
        self.rules.as_deref().unwrap_or_else(|| Rules::built_in())
    }

    /// The packages that the program's buckets are being prepared for, if a build has added any.
    pub(crate) fn next_packages(&self) -> Option<&OwnPackages> {
        Some(&self.next_packages).filter(|next| !next.0.is_empty())
    }

    pub(crate) fn classify(&self, trace: &Trace) -> Classification {
        self.classify_parsed(&trace.into())
    }

    pub(crate) fn classify_parsed(&self, trace: &inquest_stacktrace::Trace) -> Classification {
        self.rules().classify_in(trace, &self.packages)
    }

    /// For each stack of a trace, the frames that are not the program's own.
    pub(crate) fn library_frames(&self, trace: &Trace) -> Vec<LibraryFrames> {
        let trace = inquest_stacktrace::Trace::from(trace);
        let stacks = [&trace.frames].into_iter().chain(trace.related.iter().map(|stack| &stack.frames));
        let depths = |frames: &Vec<_>| self.rules().library_frames(trace.format, frames, &self.packages);
        stacks.map(|frames| LibraryFrames { depths: depths(frames) }).collect()
    }
}

/// Caches each project's compiled rules with their text, because compiling them takes milliseconds.
#[derive(Default)]
pub(crate) struct RuleCache(Mutex<HashMap<ProjectName, (String, Arc<Rules>)>>);

impl RuleCache {
    /// Returns `None` for a project without rules of its own.
    fn of(&self, store: &impl Read, project: &ProjectName) -> Result<Option<Arc<Rules>>> {
        let text = load_rule_set(store, project)?.text;
        if text.is_empty() {
            return Ok(None);
        }
        let mut compiled = lock(&self.0);
        if let Some((_, rules)) = compiled.get(project).filter(|(known, _)| *known == text) {
            return Ok(Some(rules.clone()));
        }
        let rules = Arc::new(Rules::extended(&text).map_err(|error| Error::Invalid(error.to_string()))?);
        compiled.insert(project.clone(), (text, rules.clone()));
        Ok(Some(rules))
    }
}

pub(crate) fn load_rule_set(store: &impl Read, project: &ProjectName) -> Result<RuleSet> {
    let stored: RuleSet = store.read(&records::rule_set(project))?.unwrap_or_default();
    Ok(RuleSet { name: format!("{project}/ruleSet"), ..stored })
}
