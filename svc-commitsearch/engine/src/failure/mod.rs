//! Compares failures using the repository, which shows whose code a frame is in and how its line moved between commits.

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

/// The file names that interpreters use for a script that is passed on the command line.
const INLINE_SCRIPTS: [&str; 5] = ["<string>", "<stdin>", "[eval]", "[stdin]", "-e"];
/// Assertion exceptions of test frameworks whose names do not contain "Assert".
const ASSERTIONS: [&str; 4] =
    ["Failed", "ComparisonFailure", "ExpectationNotMetError", "MultipleFailuresError"];
/// The exceptions that a test without a framework typically raises to report a wrong result.
const GENERIC_ERRORS: [&str; 5] =
    ["Error", "Exception", "RuntimeError", "RuntimeException", "IllegalStateException"];

/// Compares the failures of one test or reproducer. A file that cannot be read is treated as unknown.
pub struct FailureMatcher<'a> {
    repository: &'a Repository,
    bad: CommitId,
    /// The test's command. `added_files` are the files that the test adds to each commit.
    command: String,
    added_files: Vec<String>,
    /// The committed test files that are copied into earlier commits, each with the commit that it is copied from.
    carried: HashMap<String, CommitId>,
    /// The files of `bad`.
    tree: OnceCell<Option<Tree<'a>>>,
    indexes: RefCell<HashMap<CommitId, Rc<PathIndex>>>,
    definitions: RefCell<HashMap<(CommitId, String), bool>>,
}

/// A frame whose file is in the commit or belongs to the test.
struct Located<'t> {
    frame: &'t Frame,
    /// The file's path from the repository's root.
    path: String,
    is_test: bool,
}

impl<'a> FailureMatcher<'a> {
    /// Creates a matcher for a test. For a reproducer, `command` is empty.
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

    /// Whether a failure at `bad` is a failed assertion in the test, rather than a failure in the program.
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

    /// Whether a failure at `bad` is in a file that the test added.
    pub fn is_in_added_file(&self, trace: &Trace) -> bool {
        self.locate_all(self.bad, trace)
            .into_iter()
            .flatten()
            .next()
            .is_some_and(|top| self.is_added(&top.path))
    }

    /// The repository's files that are on the stack of a failure at `bad`.
    pub fn files_of(&self, trace: &Trace) -> Vec<String> {
        let trace = &*trace.first_raised();
        let wrappers = self.own_wrappers(self.bad, trace);
        let frames = [trace].into_iter().chain(&wrappers).flat_map(|it| self.locate_all(self.bad, it));
        frames.flatten().map(|it| it.path).collect()
    }

    /// A short description of a failure, with its innermost location in the commit's files.
    pub fn describe(&self, commit: CommitId, trace: &Trace) -> String {
        let located = self.locate_all(commit, trace);
        let failure = Failure::new(trace, |depth, frame| located[depth].as_ref().map(|_| Call::at(frame)));
        match trace.message.lines().next().filter(|_| !trace.format.is_native()) {
            Some(message) => format!("{failure}: {message}"),
            None => failure.to_string(),
        }
    }

    /// The wrapping exceptions that the program raised, without those that the test or a library raised.
    fn own_wrappers(&self, commit: CommitId, trace: &Trace) -> Vec<Trace> {
        let is_own =
            |it: &Trace| self.locate_all(commit, it).iter().flatten().next().is_some_and(|top| !top.is_test);
        chains::wrappers(trace).filter(is_own).collect()
    }

    /// Locates each frame of a run at this commit. The entry for a library's frame is `None`.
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

    /// Whether the test added the file, which is then the same at every commit.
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

    /// Whether the commit defines the function. If the commit cannot be searched, this returns true, so that a read
    /// error never makes two failures match.
    fn defines(&self, commit: CommitId, function: &str) -> bool {
        let search = || self.repository.defines(commit, function).unwrap_or(true);
        *self.definitions.borrow_mut().entry((commit, function.to_owned())).or_insert_with(search)
    }
}
