//! Sets of names that are defined by regular expressions.

use std::sync::OnceLock;

use regex::bytes::{Regex, RegexBuilder};

/// How much memory one list of patterns may compile to.
const MAX_COMPILED_BYTES: usize = 1 << 20;

/// A list of patterns. It is compiled on first use, because most processes see only one runtime.
#[derive(Debug, Default)]
pub(crate) struct NamePatterns {
    source: Option<String>,
    compiled: OnceLock<Regex>,
}

impl NamePatterns {
    /// Joins patterns without checking them. Call [`Self::compile_now`] unless they are known to be valid.
    pub(super) fn lazy<'p>(patterns: impl Iterator<Item = &'p str>) -> NamePatterns {
        let choices: Vec<String> = patterns.map(|pattern| format!("(?:{pattern})")).collect();
        let source = (!choices.is_empty()).then(|| format!("^(?:{})$", choices.join("|")));
        NamePatterns { source, compiled: OnceLock::new() }
    }

    pub(super) fn compile_now(&self) -> Result<(), regex::Error> {
        if let Some(source) = &self.source {
            let regex = compile(source)?;
            self.compiled.get_or_init(|| regex);
        }
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.source.is_none()
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        let Some(source) = self.source.as_ref().filter(|_| !name.is_empty()) else { return false };
        let regex = self.compiled.get_or_init(|| compile(source).expect("the patterns were checked"));
        regex.is_match(name.as_bytes())
    }
}

/// Compiles without Unicode classes, which would make `\w` hundreds of times larger. Runtimes' names are ASCII.
pub(super) fn compile(source: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(source).unicode(false).dot_matches_new_line(true).size_limit(MAX_COMPILED_BYTES).build()
}
