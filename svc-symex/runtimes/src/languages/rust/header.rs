//! The comments at the top of a generated Rust test, which state where it belongs and how to build it.

use std::fmt;

use inquest_manifest::{is_inside, join, split};

use crate::instrumented::placement::{directory_of, is_plain, placement_comment};
use crate::quote;

const APPENDED: &str = "// Add this to the end of ";
const FEATURES: &str = "// It needs these features: ";
const NO_DEFAULTS: &str = "// It needs --no-default-features.";
const UNCHECKED: &str =
    "// It needs a build without overflow checks and debug assertions, as with --release.";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Header {
    pub placement: Placement,
    pub features: Vec<String>,
    pub has_default_features: bool,
    /// Whether overflow checks and debug assertions are enabled.
    pub has_checks: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Placement {
    /// An integration test of the package in this directory.
    Integration(String),
    /// A unit test at the end of this file, which can call private functions.
    Unit(String),
}

impl Header {
    pub(super) fn of(test: &str) -> Self {
        let comments = || test.lines().take_while(|line| line.is_empty() || line.starts_with("//"));
        let after = |start: &str| comments().find_map(|line| line.strip_prefix(start)?.strip_suffix('.'));
        let placement = match after(APPENDED).filter(|file| is_inside(file)) {
            Some(file) => Placement::Unit(file.to_owned()),
            None => Placement::Integration(split(directory_of(test)).0.to_owned()),
        };
        let features =
            after(FEATURES).into_iter().flat_map(|list| list.split(", ")).map(str::to_owned).collect();
        let lacks = |comment: &str| comments().all(|line| line != comment);
        Self { placement, features, has_default_features: lacks(NO_DEFAULTS), has_checks: lacks(UNCHECKED) }
    }

    /// The Cargo options that select these features, quoted for the shell.
    pub(super) fn options(&self) -> String {
        let defaults = if self.has_default_features { "" } else { "--no-default-features " };
        format!("{defaults}--features {}", quote(self.features.join(",")))
    }

    /// The shell assignments that enable or disable the checks in a Cargo profile.
    pub(super) fn variables(&self, profile: &str) -> String {
        format!(
            "CARGO_PROFILE_{profile}_OVERFLOW_CHECKS={0} CARGO_PROFILE_{profile}_DEBUG_ASSERTIONS={0}",
            self.has_checks
        )
    }
}

impl fmt::Display for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.placement {
            Placement::Integration(package) => {
                writeln!(f, "{}", placement_comment(&join(package, "tests")).trim_end())?
            }
            Placement::Unit(file) if is_plain(file) => writeln!(f, "{APPENDED}{file}.")?,
            Placement::Unit(_) => {}
        }
        if !self.features.is_empty() {
            writeln!(f, "{FEATURES}{}.", self.features.join(", "))?;
        }
        if !self.has_default_features {
            writeln!(f, "{NO_DEFAULTS}")?;
        }
        if !self.has_checks {
            writeln!(f, "{UNCHECKED}")?;
        }
        writeln!(f)
    }
}
