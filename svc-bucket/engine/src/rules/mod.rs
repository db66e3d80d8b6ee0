//! The rules that classify a trace: those of `built_in.toml`, under a project's own.

mod names;
mod read;

use std::sync::LazyLock;

use inquest_stacktrace::{Format, MAX_FIELD_BYTES};
use regex::Regex;
use serde::Deserialize;

use crate::Category;
pub(crate) use names::Names;
pub use read::{MAX_RULES_BYTES, RulesError};

static BUILT_IN: LazyLock<(Layer, Similarity)> =
    LazyLock::new(|| read::built_in(include_str!("built_in.toml")).expect("the built-in rules are valid"));

/// Compiled rules. `docs/grouping.md` describes their text.
#[derive(Debug)]
pub struct Rules {
    project: Layer,
    pub(crate) similarity: Similarity,
}

/// The rules of one text.
#[derive(Debug, Default)]
struct Layer {
    frames: Vec<FrameRule>,
    rewrites: Vec<Rewrite>,
    groups: Vec<Group>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Similarity {
    pub(crate) depth: usize,
    pub(crate) decay: f64,
    pub(crate) threshold: f64,
    pub(crate) same_library: f64,
    pub(crate) unnamed: f64,
    pub(crate) tail: f64,
}

/// The formats whose frames are named alike, and can be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Runtime {
    Native,
    Kernel,
    Rust,
    Go,
    Python,
    Java,
    Node,
    Dotnet,
    Ruby,
    Php,
    Erlang,
    Other,
}

/// What part a frame's code plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Role {
    Own,
    /// Blamed also for a failure in the code that it calls.
    PlugIn,
    /// Blamed only when the stack has none of the program's own code.
    Library,
    /// Fails because of what its caller gave it.
    Trusted,
    /// Trusted, and calls back whatever was registered with it, so its own callers say little.
    Dispatcher,
    /// Trusted, and starts a process or a thread.
    Entry,
    /// Trusted, as is all that it calls, which only reports the failure.
    Handler,
    /// The same, for the frame that the system puts under a signal's handler.
    Signal,
}

#[derive(Debug)]
pub(crate) struct FrameRule {
    runtimes: Vec<Runtime>,
    pub(crate) role: Role,
    pub(crate) functions: Names,
    pub(crate) modules: Names,
    pub(crate) files: Names,
}

#[derive(Debug)]
pub(crate) struct Rewrite {
    runtimes: Vec<Runtime>,
    pattern: Regex,
    replace: String,
}

/// Takes the reports that meet all its conditions, whatever their stacks.
#[derive(Debug)]
pub(crate) struct Group {
    runtimes: Vec<Runtime>,
    pub(crate) name: String,
    pub(crate) reason: String,
    pub(crate) category: Category,
    /// Its reports are parted by their stacks, where those have code to blame.
    pub(crate) by_stack: bool,
    pub(crate) kinds: Names,
    pub(crate) messages: Names,
    pub(crate) unless_messages: Names,
    pub(crate) functions: Names,
    pub(crate) top_functions: Names,
    pub(crate) modules: Names,
    pub(crate) loaded_modules: Names,
    pub(crate) versions: Names,
}

impl Rules {
    pub fn built_in() -> &'static Rules {
        static RULES: LazyLock<Rules> =
            LazyLock::new(|| Rules { project: Layer::default(), similarity: BUILT_IN.1 });
        &RULES
    }

    /// The built-in rules, with those of a project's TOML text before them.
    pub fn extended(text: &str) -> Result<Rules, RulesError> {
        let (project, similarity) = read::project(text, BUILT_IN.1)?;
        Ok(Rules { project, similarity })
    }

    /// In the order in which they are tried.
    pub(crate) fn frame_rules(&self, runtime: Runtime) -> impl Iterator<Item = &FrameRule> {
        self.project.frames.iter().chain(&BUILT_IN.0.frames).filter(move |rule| runtime.is_in(&rule.runtimes))
    }

    pub(crate) fn project_frame_rules(&self, runtime: Runtime) -> impl Iterator<Item = &FrameRule> {
        self.project.frames.iter().filter(move |rule| runtime.is_in(&rule.runtimes))
    }

    /// In the order in which they are tried.
    pub(crate) fn groups(&self, runtime: Runtime) -> impl Iterator<Item = &Group> {
        self.project.groups.iter().chain(&BUILT_IN.0.groups).filter(move |rule| runtime.is_in(&rule.runtimes))
    }

    /// Removes from a name what differs between runs and builds. A project's rewrites see the others' result.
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

impl Runtime {
    pub(crate) fn of(format: Format) -> Runtime {
        match format {
            Format::Sanitizer
            | Format::Gdb
            | Format::Valgrind
            | Format::Native
            | Format::Minidump
            | Format::Core => Runtime::Native,
            Format::Kernel => Runtime::Kernel,
            Format::Rust => Runtime::Rust,
            Format::Go => Runtime::Go,
            Format::Python => Runtime::Python,
            Format::Java => Runtime::Java,
            Format::Node => Runtime::Node,
            Format::Dotnet => Runtime::Dotnet,
            Format::Ruby => Runtime::Ruby,
            Format::Php => Runtime::Php,
            Format::Erlang => Runtime::Erlang,
            Format::Other => Runtime::Other,
        }
    }

    /// Part of every id.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Runtime::Native => "native",
            Runtime::Kernel => "kernel",
            Runtime::Rust => "rust",
            Runtime::Go => "go",
            Runtime::Python => "python",
            Runtime::Java => "java",
            Runtime::Node => "node",
            Runtime::Dotnet => "dotnet",
            Runtime::Ruby => "ruby",
            Runtime::Php => "php",
            Runtime::Erlang => "erlang",
            Runtime::Other => "other",
        }
    }

    pub(crate) fn is_machine_code(self) -> bool {
        matches!(self, Runtime::Native | Runtime::Kernel)
    }

    fn is_in(self, runtimes: &[Runtime]) -> bool {
        runtimes.is_empty() || runtimes.contains(&self)
    }
}

impl Role {
    pub(crate) fn is_own(self) -> bool {
        matches!(self, Role::Own | Role::PlugIn)
    }

    pub(crate) fn is_trusted(self) -> bool {
        !matches!(self, Role::Own | Role::PlugIn | Role::Library)
    }
}
