//! Combines the results of an investigation's stages into its verdict.

use inquest_proto::v1::{
    Investigation, Match, RankedElement, Suspect, Verdict, investigation::State, verification::Finding,
};

const SHORT_SHA_BYTES: usize = 10;

/// Sets the verdict, and the final state that goes with it.
pub(crate) fn set(investigation: &mut Investigation) {
    let verification = investigation.verification.as_ref().filter(|it| it.finding() == Finding::Culprit);
    let culprit = verification.and_then(|it| it.culprit.as_ref());
    let with_cause = investigation.cause_localization.as_ref().filter(|it| !it.lines.is_empty());
    let lines = with_cause.or(investigation.localization.as_ref()).map_or(Vec::new(), |it| it.lines.clone());
    let commits = commits(investigation);
    let state = match culprit {
        Some(_) => State::Verified,
        None if lines.is_empty() && commits.is_empty() => State::Inconclusive,
        None => State::Ranked,
    };
    let summary = summary(investigation, lines.first(), commits.first());
    investigation.verdict = Some(Verdict { summary, lines, commits });
    investigation.set_state(state);
}

/// Like [`set`], for an investigation that was cancelled. It stays cancelled, and its summary starts with `reason`.
pub(crate) fn set_cancelled(investigation: &mut Investigation, reason: &str) {
    set(investigation);
    investigation.set_state(State::Cancelled);
    if let Some(verdict) = &mut investigation.verdict {
        let has_findings = !verdict.lines.is_empty() || !verdict.commits.is_empty();
        verdict.summary =
            if has_findings { format!("{reason} {}", verdict.summary) } else { reason.to_owned() };
    }
}

fn commits(investigation: &Investigation) -> Vec<Suspect> {
    let mut commits = investigation.commit_ranking.as_ref().map_or(Vec::new(), |it| it.suspects.clone());
    investigation.latest_verification().iter().for_each(|verification| verification.apply_to(&mut commits));
    commits
}

fn summary(investigation: &Investigation, line: Option<&RankedElement>, commit: Option<&Suspect>) -> String {
    let verification = investigation.verification.clone().unwrap_or_default();
    let ranking = investigation.commit_ranking.as_ref();
    let good = ranking.map(|it| if it.good_label.is_empty() { short(&it.good) } else { &it.good_label });
    let good = Some(verification.earlier_good.as_str()).filter(|name| !name.is_empty()).or(good);
    let unproved = |cause: &str| Some(format!("No commit is verified, since {cause}"));
    let of_commits = match (verification.finding(), commit.map(|commit| short(&commit.sha))) {
        (Finding::Culprit, Some(sha)) => Some(match verification.follows_test {
            true => format!("Commit {sha} made the test fail"),
            false => format!("Commit {sha} introduced the bug"),
        }),
        (Finding::OlderThanGood, _) => {
            let generated = investigation.reproduction.as_ref().and_then(|it| it.tests.as_ref());
            let doubt = if verification.is_test_in_doubt() {
                ", or the test cannot work in the sandbox"
            } else if generated.is_some_and(|it| it.may_misuse()) {
                ", or the generated test only misuses the code"
            } else {
                ""
            };
            Some(format!("The bug is older than {}{doubt}", good.unwrap_or("the range")))
        }
        (Finding::NotRepeated, _) => Some("The crash does not repeat, so no commit is verified".to_owned()),
        (Finding::PassesAtBad, _) => unproved("the test passes at the bad revision"),
        (Finding::Flaky, _) => unproved("the failure is too flaky"),
        (Finding::Unbuildable, _) => unproved("the bad revision cannot be built"),
        (Finding::FailsDifferently, _) if verification.r#match() == Match::Similar => {
            unproved("only a similar failure was seen, and not the reported one")
        }
        (Finding::FailsDifferently, _) => unproved("the bad revision fails in another way than reported"),
        (Finding::Ambiguous, _) => unproved("the proof leaves several commits possible"),
        (_, Some(_)) if ranking.is_some_and(|it| it.guess) => {
            Some("The order of the commits is a guess".to_owned())
        }
        (_, Some(sha)) => commit.map(|first| match investigation.is_main_suspect(first) {
            true => format!("Commit {sha} is the main suspect, but is not verified"),
            false => format!(
                "Commit {sha} leads with a chance of {:.0}%, and is not verified",
                100.0 * first.score
            ),
        }),
        (_, None) => None,
    };
    match (of_commits, line) {
        (Some(commits), Some(line)) => format!("{commits}; the most suspicious line is {}.", line.name),
        (Some(commits), None) => format!("{commits}."),
        (None, Some(line)) => format!("The most suspicious line is {}; no commit is ranked.", line.name),
        (None, None) => "There is nothing to rank lines or commits by.".to_owned(),
    }
}

fn short(sha: &str) -> &str {
    &sha[..sha.floor_char_boundary(SHORT_SHA_BYTES)]
}
