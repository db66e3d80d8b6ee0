//! Rule 1: decides which failure counts as the bug.

use inquest_commitsearch_engine::{CommitId, FailureMatcher};
use inquest_proto::v1::CheckResult;
use inquest_stacktrace::{Comparison, FaultKind, Match, Trace};

use super::bug::Bug;
use super::output::{self, OutputFailure};

/// The failure that was seen at the bad revision. Earlier commits are compared with it rather than with the report,
/// because they run the same test with the same tools.
pub(crate) enum Expected {
    /// The failure matches the report.
    Reported {
        trace: Trace,
        /// The failed assertions of other tests in the same suite at `bad`.
        background: Vec<Trace>,
    },
    /// The test's own failures are used instead of the report. A commit has the bug if it shows all of them.
    OwnTraces(Vec<Trace>),
    /// The test's own output is used instead of the report, because the test prints no stack.
    OwnOutput(OutputFailure),
}

impl Expected {
    /// Derives the expected failure from a failed run at the bad revision. The error describes how the run differs from
    /// the report.
    pub(crate) fn establish(
        matcher: &FailureMatcher,
        bug: &Bug,
        check: &CheckResult,
        traces: &[Trace],
    ) -> Result<Expected, Comparison> {
        let compared =
            traces.iter().filter_map(|it| Some((matcher.compare_with_report(bug.report?, it)?, it)));
        let closest = compared.max_by_key(|(comparison, _)| comparison.level);
        match &closest {
            Some((Comparison { level: Match::Same, .. }, trace)) => {
                let others = traces.iter().filter(|it| it != trace && matcher.is_assertion(it));
                return Ok(Self::Reported { trace: (*trace).clone(), background: others.cloned().collect() });
            }
            Some((similar @ Comparison { level: Match::Similar, .. }, _)) => return Err(similar.clone()),
            _ => {}
        }
        let fault = bug.report.map(Trace::fault);
        let other = |trace| Comparison::unrelated(matcher.describe(bug.bad, trace));
        // A missing dependency makes every commit fail, starting with the commit that first used it.
        if let Some(line) = output::sign_of_broken_test(&check.log, bug.symptom, bug.report) {
            return Err(traces.first().map_or_else(|| Comparison::unrelated(line), other));
        }
        let Some(first) = traces.first() else {
            return match output::other_exception(&check.log, fault.as_ref()) {
                Some(line) => Err(Comparison::unrelated(line)),
                None => Ok(Self::OwnOutput(OutputFailure::of(check))),
            };
        };
        // If the report is one committed test's failure, the failure of another committed test does not reproduce it.
        if bug.report.is_some_and(|report| matcher.is_of_committed_test(report))
            && !traces.iter().any(|trace| matcher.is_in_added_file(trace))
        {
            return Err(other(first));
        }
        // If either side has no frame in the repository, only the kinds of fault can be compared.
        let has_no_location = |trace: &Trace| {
            closest.is_none() || (trace.format.is_native() && matcher.files_of(trace).is_empty())
        };
        let is_of_kind =
            |trace: &Trace| fault.as_ref().is_none_or(|it| *it == FaultKind::Unknown || *it == trace.fault());
        if traces
            .iter()
            .any(|trace| matcher.is_assertion(trace) || (has_no_location(trace) && is_of_kind(trace)))
        {
            Ok(Self::OwnTraces(traces.to_vec()))
        } else {
            Err(other(first))
        }
    }

    /// Compares a failed run at any commit with the expected failure.
    pub(crate) fn compare(
        &self,
        matcher: &FailureMatcher,
        commit: CommitId,
        check: &CheckResult,
        traces: &[Trace],
    ) -> Comparison {
        let closest = |expected| {
            let all = traces.iter().map(|found| matcher.compare_commits(expected, commit, found));
            all.max_by_key(|it| it.level).unwrap_or_else(|| Comparison::unrelated(output::describe(check)))
        };
        match (self, traces.first()) {
            (Self::OwnOutput(_), Some(trace)) => Comparison::unrelated(matcher.describe(commit, trace)),
            (Self::OwnOutput(expected), None) => expected.compare(check),
            _ => self.traces().iter().map(closest).min_by_key(|it| it.level).unwrap_or(Comparison::SAME),
        }
    }

    /// Whether a failed run shows only the failures that other tests also have at `bad`.
    pub(crate) fn is_background(&self, matcher: &FailureMatcher, commit: CommitId, traces: &[Trace]) -> bool {
        let Self::Reported { background, .. } = self else { return false };
        let is_known = |found| {
            background.iter().any(|it| matcher.compare_commits(it, commit, found).level == Match::Same)
        };
        // If the list of traces is full, the expected failure may have been dropped from it.
        (1..CheckResult::MAX_TRACES).contains(&traces.len()) && traces.iter().all(is_known)
    }

    pub(crate) fn traces(&self) -> &[Trace] {
        match self {
            Self::Reported { trace, .. } => std::slice::from_ref(trace),
            Self::OwnTraces(traces) => traces,
            Self::OwnOutput(_) => &[],
        }
    }
}
