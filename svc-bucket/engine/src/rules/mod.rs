//! The rules that classify a trace: a project's own rules, followed by those in `built_in.toml`.

mod layer;
mod names;
mod read;
mod role;
mod runtime;

use std::sync::LazyLock;

use inquest_stacktrace::MAX_FIELD_BYTES;

pub(crate) use layer::{FrameRule, Group, Similarity};
use layer::{Rewrite, RuleLayer};
pub(crate) use names::NamePatterns;
pub use read::{MAX_RULES_BYTES, RulesError};
pub(crate) use role::Role;
pub(crate) use runtime::Runtime;

static BUILT_IN: LazyLock<(RuleLayer, Similarity)> =
    LazyLock::new(|| read::built_in(include_str!("built_in.toml")).expect("the built-in rules are valid"));

/// Compiled rules. `docs/guides/grouping.md` describes their syntax.
#[derive(Debug)]
pub struct Rules {
    project: RuleLayer,
    pub(crate) similarity: Similarity,
}

impl Rules {
    pub fn built_in() -> &'static Rules {
        static RULES: LazyLock<Rules> =
            LazyLock::new(|| Rules { project: RuleLayer::default(), similarity: BUILT_IN.1 });
        &RULES
    }

    /// Compiles a project's TOML rules, which take precedence over the built-in ones.
    pub fn extended(text: &str) -> Result<Rules, RulesError> {
        let (project, similarity) = read::project(text, BUILT_IN.1)?;
        Ok(Rules { project, similarity })
    }

    /// The frame rules for a runtime, in the order in which they are tried.
    pub(crate) fn frame_rules(&self, runtime: Runtime) -> impl Iterator<Item = &FrameRule> {
        self.project.frames.iter().chain(&BUILT_IN.0.frames).filter(move |rule| runtime.is_in(&rule.runtimes))
    }

    pub(crate) fn project_frame_rules(&self, runtime: Runtime) -> impl Iterator<Item = &FrameRule> {
        self.project.frames.iter().filter(move |rule| runtime.is_in(&rule.runtimes))
    }

    /// The groups for a runtime, in the order in which they are tried.
    pub(crate) fn groups(&self, runtime: Runtime) -> impl Iterator<Item = &Group> {
        self.project.groups.iter().chain(&BUILT_IN.0.groups).filter(move |rule| runtime.is_in(&rule.runtimes))
    }

    /// Removes from a name what differs between runs and builds. A project's rewrites run after the built-in ones.
    pub(crate) fn rewrite(&self, runtime: Runtime, mut name: String) -> String {
        for rule in BUILT_IN.0.rewrites.iter().chain(&self.project.rewrites) {
            if runtime.is_in(&rule.runtimes) && !name.is_empty() && rule.pattern.is_match(&name) {
                name = rule.pattern.replace_all(&name, &rule.replace).into_owned();
                name.truncate(name.floor_char_boundary(MAX_FIELD_BYTES));
            }
        }
        name
    }
}
