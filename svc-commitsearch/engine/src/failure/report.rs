//! Compares a test's failure at the bad revision with the report.
//!
//! The report comes from a deployed copy of the program, and the test has frames of its own, so only frames in the
//! repository are compared. A test may call the program below the report's outermost frame, because the test's author
//! is responsible for the arguments. The callers that the test's stack does have must match the report's.

use std::ops::RangeInclusive;

use inquest_source::Source;
use inquest_stacktrace::{Call, Comparison, Failure, Frame, Trace, compare, file_name, short_name};

use super::chains::{compare_chains, wrappers};
use super::{FailureMatcher, Located};
use crate::change::Role;
use crate::report::Tree;

/// The most lines by which compilers may disagree about the line number of one statement.
const MAX_STATEMENT_LINES: usize = 8;

impl FailureMatcher<'_> {
    /// Compares `found`, a failure at `bad`, with the report. Returns `None` if no frame of the report is in the
    /// repository.
    pub fn compare_with_report(&self, report: &Trace, found: &Trace) -> Option<Comparison> {
        let (report, found) = (&*report.first_raised(), &*found.first_raised());
        let is_own = |trace: &Trace| self.compare_one_with_report(trace, found).is_some();
        let ours: Vec<Trace> = wrappers(report).filter(is_own).collect();
        let compare = |report: &Trace, found: &Trace| match self.compare_one_with_report(report, found) {
            Some(comparison) => comparison,
            // The chain began in a library, so only the kinds of fault can be compared.
            None if report.fault() == found.fault() => Comparison::SAME,
            None => Comparison::unrelated(self.describe(self.bad, found)),
        };
        let theirs = self.own_wrappers(self.bad, found);
        (is_own(report) || !ours.is_empty())
            .then(|| compare_chains((report, &ours), (found, &theirs), compare))
    }

    /// Whether the report is itself a failure of one of the repository's tests.
    pub fn is_of_committed_test(&self, report: &Trace) -> bool {
        let top = self.paths_of_report(report, &[]).into_iter().flatten().next();
        top.is_some_and(|path| Role::of(&path) == Role::Test)
    }

    fn compare_one_with_report(&self, report: &Trace, found: &Trace) -> Option<Comparison> {
        let located = self.locate_all(self.bad, found);
        let paths = self.paths_of_report(report, &located);
        let mut is_top = true;
        let mut expected = Failure::new(report, |depth, frame| {
            let source = self.source(self.bad, paths[depth].as_deref()?);
            // Runtimes agree on the line that raises an exception, but not always on the line of a call.
            let is_exact = std::mem::take(&mut is_top) && !report.format.is_native();
            let lines = source.zip(frame.line).map(|(source, line)| match is_exact {
                true => line..=line,
                false => statement_around(&source, line),
            });
            Some(Call { lines, ..Call::at(frame) })
        });
        if expected.calls.is_empty() {
            return None;
        }
        // If the report comes from another version, its line numbers are ignored.
        let top = report.frames.iter().zip(&paths).find_map(|(frame, path)| Some((frame, path.as_ref()?)));
        if top.is_some_and(|(frame, path)| !self.repository.fits_frame(frame, path, self.bad).unwrap_or(true))
        {
            expected.calls.iter_mut().for_each(|call| call.lines = None);
        }
        let found = Failure::new(found, |depth, frame| {
            let is_reported = |it: &&Located| paths.iter().flatten().any(|path| *path == it.path);
            located[depth].as_ref().filter(|it| !it.is_test || is_reported(it)).map(|_| Call::at(frame))
        });
        Some(compare(&expected, &found))
    }

    /// The repository file of each frame of the report, or `None` for a frame outside the repository.
    fn paths_of_report(&self, report: &Trace, found: &[Option<Located>]) -> Vec<Option<String>> {
        let tree = self.tree.get_or_init(|| Tree::new(self.repository, self.bad).ok());
        let path_of = |frame: &Frame| {
            // The test's stack also identifies generated files, and files that their name alone would not identify.
            let is_same = |it: &&Located| {
                !self.is_added(&it.path)
                    && file_name(&it.path) == file_name(&frame.file)
                    && short_name(&it.frame.function) == short_name(&frame.function)
            };
            let shared = || found.iter().flatten().find(is_same).map(|it| it.path.clone());
            tree.as_ref().and_then(|tree| tree.locate(frame).ok()?).or_else(shared)
        };
        report.frames.iter().map(path_of).collect()
    }
}

/// The lines of the statement that contains `line`. Continuation lines are recognised by their first or last character.
fn statement_around(source: &Source, line: u32) -> RangeInclusive<u32> {
    let goes_on = |&line: &usize| {
        line + 1 < source.line_count()
            && (source.line(line).last().is_some_and(|last| b"(,[+-*/%&|.=?<\\".contains(last))
                || source.line(line + 1).first().is_some_and(|first| b".)]?&|+".contains(first)))
    };
    let at = (line as usize).saturating_sub(1);
    let above = (0..at).rev().take(MAX_STATEMENT_LINES).take_while(goes_on).count();
    let below = (at..).take(MAX_STATEMENT_LINES).take_while(goes_on).count();
    line - above as u32..=line + below as u32
}
