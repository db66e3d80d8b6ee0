//! The rules that classify a trace, read from TOML.

use std::sync::LazyLock;

use inquest_stacktrace::Format;
use regex::Regex;
use serde::Deserialize;

/// Compiled rules. The built-in ones are in `rules.toml`, which also documents the keys.
#[derive(Debug)]
pub struct Rules {
    pub(crate) overflow_kinds: Vec<String>,
    pub(crate) similarity: Similarity,
    native: Family,
    python: Family,
    java: Family,
}

/// Why rules were refused.
#[derive(Debug, thiserror::Error)]
pub enum RulesError {
    #[error("the rules are not valid: {0}")]
    Syntax(#[from] toml::de::Error),
    #[error("a rule's pattern is not valid: {0}")]
    Pattern(#[from] regex::Error),
    #[error("similarity needs a depth of 2 or more, and a decay and a threshold above 0 and at most 1")]
    Similarity,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Similarity {
    pub(crate) depth: usize,
    pub(crate) decay: f64,
    pub(crate) threshold: f64,
}

/// The rules for one kind of runtime.
#[derive(Debug)]
pub(crate) struct Family {
    pub(crate) name: &'static str,
    pub(crate) handlers: Names,
    pub(crate) trusted_functions: Names,
    pub(crate) trusted_modules: Names,
    pub(crate) trusted_files: Names,
    pub(crate) library_files: Names,
    rewrites: Vec<(Regex, String)>,
}

/// A set of names, given as patterns.
#[derive(Debug)]
pub(crate) struct Names(Regex);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RulesFile {
    overflow_kinds: Vec<String>,
    similarity: Similarity,
    native: FamilyFile,
    python: FamilyFile,
    java: FamilyFile,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct FamilyFile {
    handlers: Vec<String>,
    trusted_functions: Vec<String>,
    trusted_modules: Vec<String>,
    trusted_files: Vec<String>,
    library_files: Vec<String>,
    rewrites: Vec<Rewrite>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rewrite {
    pattern: String,
    replace: String,
}

impl Rules {
    /// The text of the built-in rules.
    pub const BUILT_IN: &str = include_str!("rules.toml");

    pub fn built_in() -> &'static Rules {
        static RULES: LazyLock<Rules> =
            LazyLock::new(|| Rules::parse(Rules::BUILT_IN).expect("the built-in rules are valid"));
        &RULES
    }

    pub fn parse(text: &str) -> Result<Rules, RulesError> {
        let file: RulesFile = toml::from_str(text)?;
        let Similarity { depth, decay, threshold } = file.similarity;
        if depth < 2 || ![decay, threshold].iter().all(|share| *share > 0.0 && *share <= 1.0) {
            return Err(RulesError::Similarity);
        }
        Ok(Rules {
            overflow_kinds: file.overflow_kinds,
            similarity: file.similarity,
            native: Family::compile("native", file.native)?,
            python: Family::compile("python", file.python)?,
            java: Family::compile("java", file.java)?,
        })
    }

    pub(crate) fn family(&self, format: Format) -> &Family {
        match format {
            Format::Python => &self.python,
            Format::Java => &self.java,
            _ => &self.native,
        }
    }
}

impl Family {
    fn compile(name: &'static str, file: FamilyFile) -> Result<Family, regex::Error> {
        let rewrites = file.rewrites.into_iter().map(|rule| Ok((Regex::new(&rule.pattern)?, rule.replace)));
        Ok(Family {
            name,
            handlers: Names::compile(&file.handlers)?,
            trusted_functions: Names::compile(&file.trusted_functions)?,
            trusted_modules: Names::compile(&file.trusted_modules)?,
            trusted_files: Names::compile(&file.trusted_files)?,
            library_files: Names::compile(&file.library_files)?,
            rewrites: rewrites.collect::<Result<_, regex::Error>>()?,
        })
    }

    /// Removes from a name what differs between runs and builds.
    pub(crate) fn rewrite(&self, name: String) -> String {
        self.rewrites.iter().fold(name, |name, (pattern, replacement)| {
            if pattern.is_match(&name) { pattern.replace_all(&name, replacement).into_owned() } else { name }
        })
    }
}

impl Names {
    fn compile(patterns: &[String]) -> Result<Names, regex::Error> {
        let choices: Vec<String> = patterns.iter().map(|pattern| format!("(?:{pattern})")).collect();
        // Unicode classes would make `\w` hundreds of times larger, and runtimes' names are ASCII.
        let source = format!("^(?:{})$", choices.join("|")).replace(r"\w", "[0-9A-Za-z_]");
        Ok(Names(Regex::new(&source)?))
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        !name.is_empty() && self.0.is_match(name)
    }
}
