//! Rule 1: which failure counts as the bug.

use inquest_commitsearch_engine::{CommitId, FailureMatcher};
use inquest_proto::v1::CheckResult;
use inquest_stacktrace::{Comparison, FaultKind, Match, Trace};

use super::bug::Bug;
use super::output::{self, OutputFailure};

/// The failure that was seen at the bad revision. Earlier commits are compared with it and not with the report,
/// since they run the same test with the same tools.
pub(crate) enum Expected {
    /// It is the report's failure.
    Reported {
        trace: Trace,
        /// The assertions of other tests in the same suite that also fail at `bad`.
        background: Vec<Trace>,
    },
    /// The test's own failures take the report's place. A commit has the bug if it shows all of them.
    OwnTraces(Vec<Trace>),
    /// The same, for a test that prints no stack.
    OwnOutput(OutputFailure),
}

impl Expected {
    /// Judges a failed run at the bad revision. The error says how it differs from the report.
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
        // A missing dependency makes every commit fail from the one that began to use it.
        if let Some(line) = output::sign_of_broken_test(&check.log, bug.symptom, bug.report) {
            return Err(traces.first().map_or_else(|| Comparison::unrelated(line), other));
        }
        let Some(first) = traces.first() else {
            return match output::other_exception(&check.log, fault.as_ref()) {
                Some(line) => Err(Comparison::unrelated(line)),
                None => Ok(Self::OwnOutput(OutputFailure::of(check))),
            };
        };
        // A report of one test's failure is not shown by the failure of another test in the repository.
        if bug.report.is_some_and(|report| matcher.is_of_committed_test(report))
            && !traces.iter().any(|trace| matcher.is_in_added_file(trace))
        {
            return Err(other(first));
        }
        // Without a frame of the repository on one of the two sides, only the kinds can be compared.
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

    /// Judges a failed run at any commit.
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

    /// Whether a failed run shows nothing but the failures that other tests also have at `bad`.
    pub(crate) fn is_background(&self, matcher: &FailureMatcher, commit: CommitId, traces: &[Trace]) -> bool {
        let Self::Reported { background, .. } = self else { return false };
        let is_known = |found| {
            background.iter().any(|it| matcher.compare_commits(it, commit, found).level == Match::Same)
        };
        // A list that is full may have lost the very failure that is looked for.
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
