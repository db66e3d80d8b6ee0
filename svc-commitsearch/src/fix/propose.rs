//! Tries candidate patches in order, and proposes the first that passes the checks.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use inquest_commitsearch_engine::{Edits, Error};
use inquest_proto::v1::stage_outcome::Status;
use inquest_proto::v1::{FixCheck, FixProposal, Investigation, StageOutcome, fix_check};

use super::candidates::{Candidate, Candidates};
use super::{Checker, Scope};
use crate::present::{counted, truncated};
use crate::proof::{Bug, Expected, JobRunner, last_exception};

/// The time limit for trying candidates: a multiple of test generation's budget, its minimum and its maximum.
const TIME: (u32, Duration, Duration) = (2, Duration::from_secs(30), Duration::from_secs(600));
/// The most candidates that reach the project's tests. Their checks do not count against the time limit.
const MAX_FINALISTS: usize = 3;
/// The size limit for a proposed patch, which is sent in the investigation's events.
const MAX_PATCH_BYTES: usize = 192 << 10;
const MAX_EXPLAINED: usize = 4;

/// Searches for a patch. The investigation must have a verified culprit that is narrowed to hunks.
pub(crate) fn propose(
    bug: Bug,
    investigation: &Investigation,
    runner: &mut dyn JobRunner,
) -> Result<FixProposal, Error> {
    let from_outcome = |outcome| FixProposal { outcome: Some(outcome), ..FixProposal::default() };
    let (repository, bad, verification) =
        (bug.repository, bug.bad, investigation.verification.clone().unwrap_or_default());
    let culprit = verification.culprit.unwrap_or_default();
    let Some(hunks) = repository.hunks(repository.resolve(&culprit.sha)?)? else {
        return Ok(from_outcome(StageOutcome::skipped("the culprit has no parent")));
    };
    let mut checker = Checker::new(bug, investigation, runner);
    let reproduced = checker.tester.expected.iter().flat_map(Expected::traces).next().cloned();
    let failure =
        last_exception(&reproduced.or(verification.failure.as_ref().map(Into::into)).unwrap_or_default());
    let lines = investigation
        .cause_localization
        .iter()
        .chain(&investigation.localization)
        .find(|it| !it.lines.is_empty());
    let narrowing = &verification.narrowing.unwrap_or_default();
    let candidates = Candidates { repository, bad, hunks: &hunks, narrowing, subject: &culprit.subject };

    let (started, (factor, least, most)) = (Instant::now(), TIME);
    let mut time = (checker.budget * factor).clamp(least, most);
    let (mut tried, mut rejections) = (HashSet::from([repository.draft(bad, &Edits::new())?]), Vec::new());
    // The fallback: the first patch that passes, but returns some output to what it was before the culprit.
    let (mut second_best, mut finalists) = (None, 0);
    for candidate in candidates.all(lines.map_or(&[], |it| &it.lines), &failure)? {
        // Unlike a revert, a repair is new code. So it needs output to compare, or a test that checks the result.
        let needs_output = candidate.gives_up.is_empty() && !verification.follows_test;
        let is_checkable = !needs_output || checker.has_output();
        let draft = repository.draft(bad, &candidate.edits)?;
        if !is_checkable || started.elapsed() > time || finalists == MAX_FINALISTS || !tried.insert(draft) {
            continue;
        }
        let begun = Instant::now();
        let check = checker.check(
            draft,
            Scope::Candidate { needs_output, may_restore_output: second_best.is_none() },
            &mut |_| {},
        );
        if check.steps.last().is_some_and(|step| step.name == "tests") {
            (finalists, time) = (finalists + 1, time + begun.elapsed());
        }
        match check.result() {
            fix_check::Result::Accepted => match checker.patch(&candidate)? {
                Some(patch) => match offer(candidate, patch, FixCheck { commit: bad.to_string(), ..check }) {
                    (proposal, true) => second_best = Some(proposal),
                    (proposal, false) => return Ok(proposal),
                },
                None => rejections.push((
                    usize::MAX,
                    candidate.description,
                    "it is too large, or is not text".to_owned(),
                )),
            },
            fix_check::Result::Rejected => {
                let last = check.steps.last().and_then(|step| step.outcome.clone()).unwrap_or_default();
                rejections.push((check.steps.len(), candidate.description, last.summary));
            }
            _ => return Ok(second_best.unwrap_or_else(|| from_outcome(StageOutcome::failed(check.summary)))),
        }
    }
    if let Some(proposal) = second_best {
        return Ok(proposal);
    }
    let summary = match rejections.len() {
        0 => "the cause cannot be reverted any more, and no repair applies".to_owned(),
        count => format!("no patch passes the checks ({} tried)", counted(count, "candidate")),
    };
    rejections.sort_by_key(|(passed, ..)| std::cmp::Reverse(*passed));
    let explain = |(_, description, reason): &(usize, String, String)| {
        truncated(&format!("A patch that {description}: {reason}."))
    };
    let detail = rejections.iter().take(MAX_EXPLAINED).map(explain).collect::<Vec<_>>().join("\n");
    Ok(from_outcome(StageOutcome { detail, ..StageOutcome::partial(summary) }))
}

/// Builds the proposal. Also returns whether the patch changes the output of passing tests, which is then mentioned in
/// `gives_up`.
fn offer(
    Candidate { description, gives_up, .. }: Candidate,
    patch: String,
    check: FixCheck,
) -> (FixProposal, bool) {
    let partial =
        check.steps.iter().filter_map(|step| step.outcome.as_ref()).find(|it| it.status() == Status::Partial);
    let restored_output = partial.map(|it| format!("With it, {}.", it.summary));
    let proposal = FixProposal {
        outcome: Some(StageOutcome::succeeded(format!("a patch that {description} passes the checks"))),
        patch,
        description: format!("The patch {description}."),
        gives_up: format!("{gives_up} {}", restored_output.as_deref().unwrap_or_default()).trim().to_owned(),
        check: Some(check),
    };
    (proposal, restored_output.is_some())
}

impl Checker<'_, '_> {
    /// The candidate as a patch, including the regression test. Returns `None` if the patch is too large or not text.
    fn patch(&self, candidate: &Candidate) -> Result<Option<String>, Error> {
        let Bug { repository, bad, test, .. } = &self.tester.bug;
        let mut edits = candidate.edits.clone();
        for file in self.baseline.iter().flat_map(|it| &it.regression_files) {
            let old = edits.get(&file.path).cloned().flatten();
            let old =
                old.or(repository.text_at(*bad, &file.path)?.map(String::into_bytes)).unwrap_or_default();
            edits.insert(file.path.clone(), Some([&old, file.text.as_bytes()].concat()));
        }
        edits.extend(
            test.iter()
                .flat_map(|test| &test.files)
                .map(|(path, content)| (path.clone(), Some(content.clone()))),
        );
        let patch = repository.patch_between(*bad, repository.draft(*bad, &edits)?)?;
        Ok(patch.filter(|patch| patch.len() <= MAX_PATCH_BYTES))
    }
}
