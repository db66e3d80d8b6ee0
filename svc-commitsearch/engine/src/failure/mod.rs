//! Compares failures with the help of the repository, which tells whose code a frame is in and where its line
//! went from one commit to another.

mod chains;
mod commits;
mod report;
mod test_files;

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use inquest_source::Source;
use inquest_stacktrace::{Call, Failure, FaultKind, Frame, PathIndex, Trace};

use crate::change::Role;
use crate::report::Tree;
use crate::{CommitId, Repository};

/// What interpreters call the file of a script that is given on the command line.
const INLINE_SCRIPTS: [&str; 5] = ["<string>", "<stdin>", "[eval]", "[stdin]", "-e"];
/// The exceptions of test frameworks whose names do not say that they are assertions.
const ASSERTIONS: [&str; 4] =
    ["Failed", "ComparisonFailure", "ExpectationNotMetError", "MultipleFailuresError"];
/// What a test raises by hand when it uses no framework.
const GENERIC_ERRORS: [&str; 5] =
    ["Error", "Exception", "RuntimeError", "RuntimeException", "IllegalStateException"];

/// Compares the failures of one test or reproducer. A file that cannot be read counts as unknown.
pub struct FailureMatcher<'a> {
    repository: &'a Repository,
    bad: CommitId,
    /// The test's command, and the files that it adds to each commit.
    command: String,
    added_files: Vec<String>,
    /// The committed files of the test that earlier commits are given, each with the commit that it comes from.
    carried: HashMap<String, CommitId>,
    /// The files of `bad`.
    tree: OnceCell<Option<Tree<'a>>>,
    indexes: RefCell<HashMap<CommitId, Rc<PathIndex>>>,
    definitions: RefCell<HashMap<(CommitId, String), bool>>,
}

/// A frame of a run that is in the commit's files or in the test.
struct Located<'t> {
    frame: &'t Frame,
    /// From the repository's root.
    path: String,
    is_test: bool,
}

impl<'a> FailureMatcher<'a> {
    /// For a reproducer, the command is empty and no files are added.
    pub fn new(repository: &'a Repository, bad: CommitId, command: &str, added_files: Vec<String>) -> Self {
        let (carried, tree, indexes, definitions) = Default::default();
        Self {
            repository,
            bad,
            command: command.to_owned(),
            added_files,
            carried,
            tree,
            indexes,
            definitions,
        }
    }

    /// Whether a failure at `bad` is the test's own complaint about a result, and no failure of the program.
    pub fn is_assertion(&self, trace: &Trace) -> bool {
        let top = self.locate_all(self.bad, trace).into_iter().flatten().next();
        let is_assertion_kind = match trace.fault() {
            FaultKind::Exception(name) if name.contains("Assert") || ASSERTIONS.contains(&name.as_str()) => {
                true
            }
            FaultKind::Exception(name) => {
                GENERIC_ERRORS.contains(&name.as_str()) && top.as_ref().is_some_and(|it| it.is_test)
            }
            FaultKind::Panic(class) => class.is_empty() && top.is_some(),
            FaultKind::Abort => top.is_some(),
            _ => false,
        };
        is_assertion_kind && top.is_none_or(|top| top.is_test)
    }

    /// Whether a failure at `bad` is in a file that came with the test.
    pub fn is_in_added_file(&self, trace: &Trace) -> bool {
        self.locate_all(self.bad, trace)
            .into_iter()
            .flatten()
            .next()
            .is_some_and(|top| self.is_added(&top.path))
    }

    /// The repository's files that a failure at `bad` passes through.
    pub fn files_of(&self, trace: &Trace) -> Vec<String> {
        let trace = &*trace.first_raised();
        let wrappers = self.own_wrappers(self.bad, trace);
        let frames = [trace].into_iter().chain(&wrappers).flat_map(|it| self.locate_all(self.bad, it));
        frames.flatten().map(|it| it.path).collect()
    }

    /// A failure in a few words, with its innermost place in the commit's files.
    pub fn describe(&self, commit: CommitId, trace: &Trace) -> String {
        let located = self.locate_all(commit, trace);
        let failure = Failure::new(trace, |depth, frame| located[depth].as_ref().map(|_| Call::at(frame)));
        match trace.message.lines().next().filter(|_| !trace.format.is_native()) {
            Some(message) => format!("{failure}: {message}"),
            None => failure.to_string(),
        }
    }

    /// The wrapping exceptions of a run that the program raised, and not the test or a library above it.
    fn own_wrappers(&self, commit: CommitId, trace: &Trace) -> Vec<Trace> {
        let is_own =
            |it: &Trace| self.locate_all(commit, it).iter().flatten().next().is_some_and(|top| !top.is_test);
        chains::wrappers(trace).filter(is_own).collect()
    }

    /// One entry for each frame of a run at this commit. A library's frame has none.
    fn locate_all<'t>(&self, commit: CommitId, trace: &'t Trace) -> Vec<Option<Located<'t>>> {
        let index = self.index(commit);
        let locate = |frame: &'t Frame| {
            let path = match frame.file.as_str() {
                file if INLINE_SCRIPTS.contains(&file) => file,
                file if file.starts_with('/') || file.split('/').any(|part| part == "node_modules") => {
                    return None;
                }
                file if frame.in_app == Some(true) => file,
                _ => *index.resolve(frame).candidates().first()?,
            };
            Some(Located { frame, path: path.to_owned(), is_test: self.is_test(path) })
        };
        trace.frames.iter().map(locate).collect()
    }

    fn is_test(&self, path: &str) -> bool {
        let mut words = self.command.split(|it: char| it.is_whitespace() || "'\";:=".contains(it));
        self.is_added(path)
            || (!self.command.is_empty() && Role::of(path) == Role::Test)
            || words.any(|word| word.trim_start_matches("./") == path)
    }

    /// Whether the file comes with the test, and so is the same at every commit.
    fn is_added(&self, path: &str) -> bool {
        INLINE_SCRIPTS.contains(&path) || self.added_files.iter().any(|added| added == path)
    }

    fn index(&self, commit: CommitId) -> Rc<PathIndex> {
        let make = || {
            let files = self.repository.files(commit).unwrap_or_default();
            Rc::new(PathIndex::new(files.iter().chain(&self.added_files).chain(self.carried.keys())))
        };
        self.indexes.borrow_mut().entry(commit).or_insert_with(make).clone()
    }

    fn source(&self, commit: CommitId, path: &str) -> Option<Source> {
        let text =
            self.repository.read_source(self.origin_of(commit, path).unwrap_or(commit), path).ok()??;
        Some(Source::new(path, &text))
    }

    /// A commit that cannot be searched counts as having the function, which excuses no difference.
    fn defines(&self, commit: CommitId, function: &str) -> bool {
        let search = || self.repository.defines(commit, function).unwrap_or(true);
        *self.definitions.borrow_mut().entry((commit, function.to_owned())).or_insert_with(search)
    }
}
