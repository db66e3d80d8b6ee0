//! Parses rules from TOML. Every error is reported with its line.

use std::cell::Cell;
use std::ops::Range;

use regex::RegexBuilder;
use serde::Deserialize;
use toml::Spanned;

use super::{FrameRule, Group, NamePatterns, Rewrite, Role, RuleLayer, Runtime, Similarity, names};
use crate::Category;

/// The maximum size of a rules file.
pub const MAX_RULES_BYTES: usize = 64 << 10;
/// Every rule adds to the time that each report takes.
const MAX_RULES: usize = 128;
const MAX_PATTERNS: usize = 2000;
const MAX_REWRITE_BYTES: usize = 1 << 20;
/// The maximum length of a name, a reason or a replacement.
const MAX_TEXT_BYTES: usize = 256;
const DEPTHS: Range<usize> = 2..17;

/// Why rules were rejected.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RulesError {
    #[error("the rules have {bytes} bytes; the limit is 64 KiB")]
    TooLarge { bytes: usize },
    #[error("line {line} of the rules: {cause}")]
    Invalid { line: usize, cause: String },
}

type Patterns = Vec<Spanned<String>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    similarity: SimilarityTable,
    frames: Vec<Spanned<FramesTable>>,
    rewrite: Vec<Spanned<RewriteTable>>,
    group: Vec<Spanned<GroupTable>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SimilarityTable {
    depth: Option<Spanned<usize>>,
    decay: Option<Spanned<f64>>,
    threshold: Option<Spanned<f64>>,
    same_library: Option<Spanned<f64>>,
    unnamed: Option<Spanned<f64>>,
    tail: Option<Spanned<f64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FramesTable {
    role: Role,
    #[serde(default)]
    runtimes: Vec<Runtime>,
    #[serde(default)]
    functions: Patterns,
    #[serde(default)]
    modules: Patterns,
    #[serde(default)]
    files: Patterns,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RewriteTable {
    #[serde(default)]
    runtimes: Vec<Runtime>,
    pattern: Spanned<String>,
    replace: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct GroupTable {
    runtimes: Vec<Runtime>,
    name: String,
    reason: String,
    category: Category,
    by_stack: bool,
    kinds: Patterns,
    messages: Patterns,
    unless_messages: Patterns,
    functions: Patterns,
    top_functions: Patterns,
    modules: Patterns,
    loaded_modules: Patterns,
    versions: Patterns,
}

struct Parser<'t> {
    text: &'t str,
    /// False for the built-in patterns, which a test checks instead, so that they can be compiled on first use.
    checks_patterns: bool,
    rules: Cell<usize>,
    patterns: Cell<usize>,
}

pub(super) fn built_in(text: &str) -> Result<(RuleLayer, Similarity), RulesError> {
    Parser { checks_patterns: false, ..Parser::new(text) }.read(Similarity::default())
}

pub(super) fn project(text: &str, defaults: Similarity) -> Result<(RuleLayer, Similarity), RulesError> {
    if text.len() > MAX_RULES_BYTES {
        return Err(RulesError::TooLarge { bytes: text.len() });
    }
    Parser::new(text).read(defaults)
}

impl<'t> Parser<'t> {
    fn new(text: &'t str) -> Parser<'t> {
        Parser { text, checks_patterns: true, rules: Cell::new(0), patterns: Cell::new(0) }
    }

    fn read(&self, defaults: Similarity) -> Result<(RuleLayer, Similarity), RulesError> {
        let file: File = toml::from_str(self.text)
            .map_err(|error| self.error(error.span().unwrap_or_default(), error.message()))?;
        let layer = RuleLayer {
            frames: self.each(file.frames, Parser::frames)?,
            rewrites: self.each(file.rewrite, Parser::rewrite)?,
            groups: self.each(file.group, Parser::group)?,
        };
        Ok((layer, self.similarity(file.similarity, defaults)?))
    }

    fn each<T, R>(
        &self,
        tables: Vec<Spanned<T>>,
        read: fn(&Self, T, Range<usize>) -> Result<R, RulesError>,
    ) -> Result<Vec<R>, RulesError> {
        let rule = |table: Spanned<T>| {
            let span = table.span();
            if self.rules.replace(self.rules.get() + 1) == MAX_RULES {
                let cause = format!("there are more than {MAX_RULES} rules; one rule may list many patterns");
                return Err(self.error(span, &cause));
            }
            read(self, table.into_inner(), span)
        };
        tables.into_iter().map(rule).collect()
    }

    fn frames(&self, table: FramesTable, span: Range<usize>) -> Result<FrameRule, RulesError> {
        let FramesTable { role, runtimes, functions, modules, files } = table;
        if functions.is_empty() && modules.is_empty() && files.is_empty() {
            return Err(self.error(span, "this rule needs `functions`, `modules` or `files`"));
        }
        let (functions, modules, files) =
            (self.names(&functions)?, self.names(&modules)?, self.names(&files)?);
        Ok(FrameRule { runtimes, role, functions, modules, files })
    }

    fn rewrite(&self, table: RewriteTable, span: Range<usize>) -> Result<Rewrite, RulesError> {
        let RewriteTable { runtimes, pattern: source, replace } = table;
        let pattern = (RegexBuilder::new(source.get_ref()).size_limit(MAX_REWRITE_BYTES).build())
            .map_err(|error| self.bad_pattern(&source, &error))?;
        if replace.len() > MAX_TEXT_BYTES {
            return Err(self.error(span, &format!("`replace` may have {MAX_TEXT_BYTES} bytes at most")));
        }
        Ok(Rewrite { runtimes, pattern, replace })
    }

    fn group(&self, table: GroupTable, span: Range<usize>) -> Result<Group, RulesError> {
        let has_module = !table.modules.is_empty() || !table.loaded_modules.is_empty();
        let conditions = [&table.kinds, &table.messages, &table.functions, &table.top_functions];
        if table.name.trim().is_empty() {
            return Err(self.error(span, "this group needs a `name`, which becomes its bucket's signature"));
        } else if table.name.len().max(table.reason.len()) > MAX_TEXT_BYTES {
            return Err(
                self.error(span, &format!("`name` and `reason` may have {MAX_TEXT_BYTES} bytes at most"))
            );
        } else if !has_module && !table.versions.is_empty() {
            return Err(self.error(span, "`versions` needs `modules` or `loaded_modules`"));
        } else if !has_module && conditions.iter().all(|patterns| patterns.is_empty()) {
            return Err(self.error(span, "this group has no condition, so it would match every report"));
        }
        Ok(Group {
            kinds: self.names(&table.kinds)?,
            messages: self.names(&table.messages)?,
            unless_messages: self.names(&table.unless_messages)?,
            functions: self.names(&table.functions)?,
            top_functions: self.names(&table.top_functions)?,
            modules: self.names(&table.modules)?,
            loaded_modules: self.names(&table.loaded_modules)?,
            versions: self.names(&table.versions)?,
            runtimes: table.runtimes,
            name: table.name,
            reason: table.reason,
            category: table.category,
            by_stack: table.by_stack,
        })
    }

    fn similarity(&self, table: SimilarityTable, defaults: Similarity) -> Result<Similarity, RulesError> {
        if let Some(depth) = table.depth.as_ref().filter(|depth| !DEPTHS.contains(depth.get_ref())) {
            let cause = format!("`depth` must be from {} to {}", DEPTHS.start, DEPTHS.end - 1);
            return Err(self.error(depth.span(), &cause));
        }
        let share = |key: &str, value: Option<Spanned<f64>>, least: f64, default: f64| match value {
            Some(value) if (least..=1.0).contains(value.get_ref()) => Ok(value.into_inner()),
            Some(value) => Err(self.error(value.span(), &format!("`{key}` must be from {least} to 1"))),
            None => Ok(default),
        };
        Ok(Similarity {
            depth: table.depth.map_or(defaults.depth, Spanned::into_inner),
            decay: share("decay", table.decay, 0.1, defaults.decay)?,
            threshold: share("threshold", table.threshold, 0.1, defaults.threshold)?,
            same_library: share("same_library", table.same_library, 0.0, defaults.same_library)?,
            unnamed: share("unnamed", table.unnamed, 0.0, defaults.unnamed)?,
            tail: share("tail", table.tail, 0.0, defaults.tail)?,
        })
    }

    fn names(&self, patterns: &Patterns) -> Result<NamePatterns, RulesError> {
        let names = NamePatterns::lazy(patterns.iter().map(|pattern| pattern.get_ref().as_str()));
        let Some(first) = patterns.first().filter(|_| self.checks_patterns) else { return Ok(names) };
        for pattern in patterns {
            if self.patterns.replace(self.patterns.get() + 1) == MAX_PATTERNS {
                return Err(
                    self.error(pattern.span(), &format!("there are more than {MAX_PATTERNS} patterns"))
                );
            }
            names::compile(pattern.get_ref()).map_err(|error| self.bad_pattern(pattern, &error))?;
        }
        names.compile_now().map_err(|error| self.bad_pattern(first, &error))?;
        Ok(names)
    }

    fn bad_pattern(&self, pattern: &Spanned<String>, error: &regex::Error) -> RulesError {
        // Only the last line of the error is used. The earlier lines repeat the pattern.
        let error = error.to_string();
        let cause = error.lines().next_back().unwrap_or_default().trim_start_matches("error: ");
        self.error(
            pattern.span(),
            &format!("`{}` is not a valid regular expression: {cause}", pattern.get_ref()),
        )
    }

    fn error(&self, span: Range<usize>, cause: &str) -> RulesError {
        let line = 1 + self.text.bytes().take(span.start).filter(|byte| *byte == b'\n').count();
        RulesError::Invalid { line, cause: cause.trim().to_owned() }
    }
}
