//! Explains a ranking in words.

use super::candidate::Candidate;
use super::suspect::Suspect;
use crate::change::Change;
use crate::history::Scope;
use crate::risk::FaultEvidence;
use crate::text::{Field, Shared};
use crate::votes::{Vote, VoteKind};
use crate::{CommitId, SyntaxChange};

const MAX_VOTE_REASONS: usize = 3;
const MAX_REASON_TERMS: usize = 6;
const MAX_REASON_CHANGES: usize = 3;
/// A lower risk is not mentioned as a reason.
const NOTABLE_RISK: f64 = 0.4;
/// A top suspect with a lower probability is wrong much more often than right.
const LIKELY: f64 = 0.35;
/// Votes with a smaller total weight are too weak to rely on.
const FEW_VOTES: f64 = 0.2;

pub(super) fn reasons(candidate: &Candidate, shared: &[Shared], changes: &[SyntaxChange]) -> Vec<String> {
    let mut reasons = Vec::new();
    let groups: [fn(VoteKind) -> bool; 4] = [
        |it| it == VoteKind::Labels,
        |it| it == VoteKind::Lines,
        VoteKind::is_frame,
        |it| it > VoteKind::Frames && it != VoteKind::Files,
    ];
    for is_in_group in groups {
        let mut votes: Vec<&Vote> = candidate.votes.iter().filter(|vote| is_in_group(vote.kind)).collect();
        // A function collects the weight of all its lines, but a line is more useful to the reader, so list one first.
        if let Some(line) = votes.iter().position(|vote| matches!(vote.location, Some((Scope::Line, _)))) {
            votes[..=line].rotate_right(1);
        }
        reasons.extend(votes.iter().take(MAX_VOTE_REASONS).map(|vote| vote.reason.clone()));
    }
    if reasons.is_empty() {
        reasons.extend(candidate.votes.first().map(|vote| vote.reason.clone()));
    }
    reasons.extend(shared_words(shared));
    if reasons.is_empty() {
        reasons.push("it is in the range; nothing in the symptom points to it".to_owned());
    } else if !changes.is_empty() {
        let changes: Vec<String> = changes.iter().take(MAX_REASON_CHANGES).map(ToString::to_string).collect();
        reasons.push(format!("it {}", changes.join("; ")));
    }
    reasons.extend(match candidate.evidence {
        Some((FaultEvidence::Cited, fix)) => Some(format!("a later fix, {}, names it", fix.short())),
        Some((FaultEvidence::Reverted, revert)) => Some(format!("{} reverts it", revert.short())),
        Some((FaultEvidence::LinesFixed, _)) | None => None,
    });
    if candidate.risk.chance() >= NOTABLE_RISK {
        let (percent, cause) = (100.0 * candidate.risk.chance(), candidate.risk.cause);
        reasons.push(format!("its risk is {percent:.0}%, mostly for {cause}"));
    }
    if !candidate.duplicates.is_empty() {
        let duplicates: Vec<String> = candidate.duplicates.iter().map(CommitId::short).collect();
        reasons.push(format!("it is the same change as {}", duplicates.join(", ")));
    }
    reasons.extend(
        candidate.shipped_in.map(|build| format!("{build} had it already, which makes it less likely")),
    );
    reasons
}

fn shared_words(shared: &[Shared]) -> Vec<String> {
    let spelling = |text: &str| text.to_lowercase();
    let best = &shared[..shared.len().min(4 * MAX_REASON_TERMS)];
    let is_part = |term: &Shared| {
        best.iter().any(|whole| {
            whole.text.len() > term.text.len() + 1 && spelling(whole.text).contains(&spelling(term.text))
        })
    };
    let best: Vec<&Shared> = best.iter().filter(|term| !is_part(term)).take(MAX_REASON_TERMS).collect();
    let lead = |field| match field {
        Field::Subject | Field::Body => "its message shares",
        Field::Review => "its review comments share",
        Field::Context => "the code around its changes shares",
        _ => "its changes share",
    };
    let sentence = |opening: &str| {
        let terms: Vec<&str> =
            best.iter().filter(|term| lead(term.field) == opening).map(|term| term.text).collect();
        (!terms.is_empty()).then(|| format!("{opening} words with the symptom: {}", terms.join(", ")))
    };
    [Field::Subject, Field::Review, Field::Added, Field::Context]
        .map(lead)
        .into_iter()
        .filter_map(sentence)
        .collect()
}

/// Explains why the order of the suspects is only a guess. Returns `None` if it is not a guess.
pub(super) fn guess_reason(first: &Suspect, votes: &[Vote], shared: &[Shared]) -> Option<String> {
    let reason = if !first.is_supported {
        "nothing in the symptom points to the first commit, so the riskiest come first"
    } else if shared.len() < 2 && votes.iter().map(|vote| vote.weight).sum::<f64>() < FEW_VOTES {
        "the first commit shares only one word with the symptom"
    } else if first.score < LIKELY {
        "several commits fit about equally well"
    } else {
        return None;
    };
    Some(format!("This order is only a guess: {reason}."))
}

pub(super) fn notes(candidates: &[Candidate], changes: &[Change]) -> Vec<String> {
    let shipped: Vec<&str> = candidates.iter().filter_map(|candidate| candidate.shipped_in).collect();
    let partial = changes.iter().filter(|change| change.is_partial).count();
    let late = shipped.first().map(|build| {
        format!("A bug can surface late, so the search includes {} of the commits that {build} already had, with less weight.", shipped.len())
    });
    let lacking = (partial > 0).then(|| {
        format!("This partial clone lacks files of {partial} of the commits. Only their paths were searched.")
    });
    late.into_iter().chain(lacking).collect()
}
