//! Compares a failure at an earlier commit with the failure of the same test at the bad revision.
//!
//! Between the two commits, lines and files may have moved, and functions may have been renamed, extracted or inlined.

use inquest_stacktrace::{
    Call, Comparison, Failure, Frame, Match, Trace, compare, message_pattern, short_name,
};

use super::chains::compare_chains;
use super::{FailureMatcher, Located};
use crate::CommitId;
use crate::line_map::{LineMap, Origin};

/// The number of innermost callers whose call sites are compared. Frames further out are mostly dispatch code.
const MAX_CALL_SITES: usize = 3;

/// The most frames that a report may lack at the top of its stack. See [`FailureMatcher::is_hidden_by_report`].
const MAX_DEEPER_CALLS: usize = 2;

/// Where a line is in another commit.
enum Counterpart {
    /// The same code is on these lines, counted from 1.
    Same(std::ops::Range<u32>),
    /// The line was edited, or does not exist in the other commit.
    Changed,
}

impl FailureMatcher<'_> {
    /// Compares `found`, a failure at `commit`, with `expected`, the failure at `bad`.
    pub fn compare_commits(&self, expected: &Trace, commit: CommitId, found: &Trace) -> Comparison {
        let (expected, found) = (&*expected.first_raised(), &*found.first_raised());
        let (ours, theirs) = (self.own_wrappers(self.bad, expected), self.own_wrappers(commit, found));
        compare_chains((expected, &ours), (found, &theirs), |expected, found| {
            self.compare_one(expected, commit, found)
        })
    }

    fn compare_one(&self, expected: &Trace, commit: CommitId, found: &Trace) -> Comparison {
        let (at_bad, at_commit) = (self.stack(self.bad, expected), self.stack(commit, found));
        let (mut ours, mut theirs) = (failure_of(expected, &at_bad), failure_of(found, &at_commit));
        let description = || self.describe(commit, found);
        // A native crash has no message, and a trace does not store the message of a wrapping exception.
        let has_same_message = expected.format.is_native()
            || expected.message.is_empty()
            || message_pattern(&expected.message) == message_pattern(&found.message);
        let tops = at_bad.iter().flatten().next().zip(at_commit.iter().flatten().next());
        let Some((our_top, their_top)) = tops else {
            let is_same = ours.fault == theirs.fault && ours.calls == theirs.calls && has_same_message;
            return if is_same { Comparison::SAME } else { Comparison::unrelated(description()) };
        };

        // When a function is split or merged, the failing statement moves into another function.
        let has_moved = has_same_message
            && !expected.format.is_native()
            && our_top.frame.function != their_top.frame.function
            && self.is_same_line(our_top, commit, their_top) == Some(true);
        if has_moved {
            theirs.calls[0].function.clone_from(&ours.calls[0].function);
        }
        let mut level = compare(&ours, &theirs).level;
        if level != Match::Same && has_same_message {
            // A function that exists in only one of the commits was renamed, extracted or inlined, so its frame is
            // ignored. A different frame whose function exists in both commits shows that the run took another path.
            ours.calls.retain(|call| {
                self.defines(commit, &call.function) || !self.defines(self.bad, &call.function)
            });
            theirs.calls.retain(|call| {
                self.defines(self.bad, &call.function) || !self.defines(commit, &call.function)
            });
            // Native stacks that share only `main` prove nothing. For an exception, one frame and the message suffice.
            let is_distinctive =
                ours.calls.len().min(theirs.calls.len()) > usize::from(expected.format.is_native());
            let is_renamed_top =
                ours.calls.is_empty() && theirs.calls.is_empty() && ours.fault == theirs.fault;
            if (is_distinctive && compare(&ours, &theirs).level == Match::Same)
                || (is_renamed_top && self.is_same_line(our_top, commit, their_top) == Some(true))
            {
                return Comparison::SAME;
            }
        }
        if level == Match::Same && ours.has_fixed_location() {
            let is_same = match self.is_same_line(our_top, commit, their_top) {
                Some(true) => true,
                Some(false) => false,
                None => has_same_message,
            };
            // The function that the statement moved out of now has a call in its place, so skip that call site.
            let start =
                at_commit.iter().position(Option::is_some).filter(|_| has_moved).map_or(0, |top| top + 1);
            let is_same = is_same && !self.has_other_call_site(&at_bad, commit, &at_commit[start..]);
            level = if is_same { Match::Same } else { Match::Similar };
        }
        Comparison { level, difference: if level == Match::Same { String::new() } else { description() } }
    }

    /// Whether a crash at `commit` differs from the crash at `bad` only in a way that the report cannot show.
    ///
    /// That is the case if the function that crashes at `bad` is missing from the report, and the crash at `commit` is
    /// inside a call that this function makes before it reaches the crashing line. Reports from optimised builds can
    /// lack their innermost frames, and a partial fix can move a crash in this way.
    pub fn is_hidden_by_report(
        &self,
        report: &Trace,
        expected: &Trace,
        commit: CommitId,
        found: &Trace,
    ) -> bool {
        let stack = self.stack(self.bad, expected);
        let Some(top) = stack.iter().flatten().next() else { return false };
        let is_top = |frame: &Frame| short_name(&frame.function) == short_name(&top.frame.function);
        let Some(depth @ 1..=MAX_DEEPER_CALLS) = found.frames.iter().position(is_top) else { return false };
        let outer = Trace { frames: found.frames[depth..].to_vec(), ..found.clone() };
        let is_ahead =
            |lines: std::ops::Range<u32>| found.frames[depth].line.is_some_and(|line| line <= lines.start);
        !report.frames.iter().any(is_top)
            && compare(&failure_of(expected, &stack), &failure_of(&outer, &self.stack(commit, &outer))).level
                == Match::Same
            && matches!(self.counterpart(self.bad, top, commit), Counterpart::Same(lines) if is_ahead(lines.clone()))
    }

    /// Maps the line numbers of a failure from the commit `from` to `commit`. A frame loses its line number if its line
    /// was edited or does not exist in `commit`.
    pub fn translate(&self, expected: &Trace, from: CommitId, commit: CommitId) -> Trace {
        let mut trace = expected.clone();
        for (frame, located) in trace.frames.iter_mut().zip(self.locate_all(from, expected)) {
            frame.line = match located.map(|it| self.counterpart(from, &it, commit)) {
                Some(Counterpart::Same(lines)) => Some(lines.start),
                _ => None,
            };
        }
        trace.related.clear();
        trace
    }

    /// The frames to compare. The test's own frames are included only if the failure is in the test itself.
    fn stack<'t>(&self, commit: CommitId, trace: &'t Trace) -> Vec<Option<Located<'t>>> {
        let mut stack = self.locate_all(commit, trace);
        if stack.iter().flatten().next().is_some_and(|top| !top.is_test) {
            stack.iter_mut().for_each(|entry| drop(entry.take_if(|it| it.is_test)));
        }
        stack
    }

    /// Whether a caller that occurs once in each stack makes its call from a different statement. This tells apart two
    /// bugs that fail in the same helper function.
    fn has_other_call_site(
        &self,
        at_bad: &[Option<Located>],
        commit: CommitId,
        at_commit: &[Option<Located>],
    ) -> bool {
        fn only<'s, 't>(stack: &'s [Option<Located<'t>>], like: &Located) -> Option<&'s Located<'t>> {
            let mut frames = stack.iter().flatten().filter(|it| it.frame.function == like.frame.function);
            frames.next().filter(|_| frames.next().is_none())
        }
        let callers = at_bad.iter().flatten().skip(1).take(MAX_CALL_SITES).filter(|it| !it.is_test);
        let mut pairs = callers.filter_map(|caller| only(at_bad, caller).zip(only(at_commit, caller)));
        pairs.any(|(ours, theirs)| self.is_same_line(ours, commit, theirs) == Some(false))
    }

    /// Whether two frames are at the same statement. Returns `None` if both lines have changed, so that this is
    /// unknown.
    fn is_same_line(&self, at_bad: &Located, commit: CommitId, at_commit: &Located) -> Option<bool> {
        if at_bad.path == at_commit.path && self.is_added(&at_bad.path) {
            return Some(at_bad.frame.line == at_commit.frame.line);
        }
        let is_on = |counterpart, frame: &Frame| match counterpart {
            Counterpart::Same(lines) => frame.line.map(|line| lines.contains(&line)),
            Counterpart::Changed => None,
        };
        let back = is_on(self.counterpart(self.bad, at_bad, commit), at_commit.frame);
        let forth = is_on(self.counterpart(commit, at_commit, self.bad), at_bad.frame);
        back.max(forth)
    }

    fn counterpart(&self, from: CommitId, located: &Located, to: CommitId) -> Counterpart {
        let index = self.index(to);
        // The file may have moved to another directory.
        let path = index.resolve_path(&format!("/{}", located.path)).unique();
        let sources = self.source(from, &located.path).zip(path.and_then(|path| self.source(to, path)));
        let Some(((own, other), line)) = sources.zip(located.frame.line) else { return Counterpart::Changed };
        match LineMap::between(&other, &own).origin((line as usize).saturating_sub(1)) {
            origin @ (Origin::Kept(_) | Origin::Moved(_)) => {
                let lines = origin.old_lines();
                Counterpart::Same(lines.start as u32 + 1..lines.end as u32 + 1)
            }
            Origin::Edited(_) | Origin::Added | Origin::Blank => Counterpart::Changed,
        }
    }
}

fn failure_of(trace: &Trace, stack: &[Option<Located>]) -> Failure {
    let failure = Failure::new(trace, |depth, frame| stack[depth].as_ref().map(|_| Call::anywhere(frame)));
    // Both runs were built in the same way, so neither lacks frames that the other has.
    Failure { may_lack_top: false, ..failure }
}
