//! Narrows a verified commit to a minimal set of hunks that makes its parent show the failure.

use std::time::{Duration, Instant};

use inquest_commitsearch_engine::{ChangedLine, CommitHunks, CommitId, minimize};
use inquest_proto::v1::{CauseHunk, CauseLine, Narrowing};

use super::{Halt, Proof, RunStatus};
use crate::present;

/// Limits on the sets of hunks to test: the minimum number, the maximum number, and a time limit that applies after the
/// minimum.
const SETS: (usize, usize, Duration) = (8, 96, Duration::from_secs(90));
const MAX_SHOWN_HUNKS: usize = 20;
const MAX_LINES: usize = 300;

impl Proof<'_, '_> {
    /// Narrows the culprit. Returns `None` if it has no hunks or cannot be read.
    pub(super) fn narrow(&mut self, culprit: CommitId) -> Option<Narrowing> {
        let repository = self.tester.bug.repository;
        let all = repository.hunks(culprit).ok()?.filter(|all| !all.positions().is_empty())?;
        let (set, minimal) = self.smallest_set(&all).ok()?;
        // Minimisation has already tested these subsets, so this needs no new runs.
        let passes_without = |hunk: &usize| {
            let rest: Vec<usize> = set.iter().copied().filter(|other| other != hunk).collect();
            let status = || self.tester.history.closest(all.apply(&rest).ok()?).map(|it| it.status);
            rest.is_empty() || (minimal && status() == Some(RunStatus::Pass))
        };
        let (mut shown, others): (Vec<usize>, Vec<usize>) = set.iter().copied().partition(passes_without);
        // If no hunk is decisive alone, all of them count as decisive.
        let decisive = if shown.is_empty() { others.len() } else { shown.len() };
        shown.extend(others);
        shown.truncate(MAX_SHOWN_HUNKS);

        let mut narrowing = Narrowing {
            positions: set.iter().map(|hunk| *hunk as u32).collect(),
            commit_hunk_count: all.positions().len() as u32,
            minimal,
            ..Narrowing::default()
        };
        for (at, (hunk, lines)) in
            shown.iter().zip(repository.lines_of_hunks(&self.range, &all, &shown).ok()?).enumerate()
        {
            let file = lines.first().map(|first| first.file.clone()).unwrap_or_default();
            let numbers = || lines.iter().filter(|line| line.file == file).map(|line| line.line);
            let (first_line, last_line) =
                (numbers().min().unwrap_or_default(), numbers().max().unwrap_or_default());
            let (position, decisive, hunk) =
                (*hunk as u32, at < decisive, Some(present::hunk(&all.shown(*hunk))));
            narrowing.hunks.push(CauseHunk { hunk, position, decisive, file, first_line, last_line });
            let line = |ChangedLine { file, line, beside_removal }| CauseLine {
                file,
                line,
                decisive,
                beside_removal,
            };
            narrowing.lines.extend(lines.into_iter().map(line));
        }
        narrowing.lines.truncate(MAX_LINES);
        Some(narrowing)
    }

    /// Returns the smallest failing set that was found, and whether each of its hunks is known to be needed.
    fn smallest_set(&mut self, all: &CommitHunks) -> Result<(Vec<usize>, bool), Halt> {
        let (files, passes, started) = (self.failing_files(), self.passes_for_search(), Instant::now());
        let ((least, most, time), earlier) = (SETS, self.tester.history.commit_count());
        let mut fails = |set: &[usize]| {
            let draft = all.apply(set)?;
            let tried = self.tester.history.commit_count() - earlier;
            let has_room = tried < least || (tried < most && started.elapsed() < time);
            // An error only ends the narrowing. The commit stays verified.
            let judged_run = (has_room || self.tester.history.has_tried(draft))
                .then(|| self.tester.run_until_decided(draft, passes));
            Ok(judged_run.and_then(Result::ok).map(|judged_run| judged_run.shows_bug()))
        };
        let mut set: Vec<usize> = all.positions().collect();
        let in_product: Vec<usize> = set.iter().copied().filter(|hunk| all.is_in_product(*hunk)).collect();
        let in_failing_files =
            in_product.iter().copied().filter(|hunk| files.iter().any(|it| it == all.path(*hunk))).collect();
        for guess in [in_failing_files, in_product] {
            if (1..set.len()).contains(&guess.len()) && fails(&guess)? == Some(true) {
                set = guess;
            }
        }
        minimize(set, fails)
    }
}
