//! Votes that are found by looking up names in each commit's change, without following lines through the history.

use std::collections::{HashMap, HashSet};

use inquest_source::is_word;
use inquest_stacktrace::Frame;

use super::mentions::normalize_name;
use super::vote::{DECAY, MAX_VOTING_FRAMES, Vote, VoteKind};
use crate::change::{Change, ChangedFile, Edit, Role};
use crate::history::{Location, Scope};
use crate::lockfile::FrameOrigin;

/// A string literal of this length that occurs in the symptom gets a full vote. A shorter one may match by chance, and
/// gets less.
const CERTAIN_MESSAGE_BYTES: usize = 24;

/// A function that is known only by its name.
pub(super) struct NameVoter {
    pub(super) kind: VoteKind,
    /// The name, after [`normalize_name`].
    pub(super) name: String,
    pub(super) weight: f64,
    pub(super) description: String,
}

pub(super) fn vote_by_name(voters: &[NameVoter], changes: &[Change], votes: &mut [Vec<Vote>]) {
    if voters.is_empty() {
        return;
    }
    let mut voters: HashMap<&str, (&NameVoter, f64)> =
        voters.iter().map(|it| (&*it.name, (it, it.weight))).collect();
    for (change, votes) in ranked_changes(changes, votes) {
        let mut seen = HashSet::new();
        for (file, edit) in
            change.files.iter().flat_map(|file| file.edits.iter().map(move |edit| (file, edit)))
        {
            for function in edit.functions.iter().filter(|function| seen.insert(&function.name)) {
                let Some((voter, weight)) = voters.get_mut(&*normalize_name(&function.name)) else {
                    continue;
                };
                let reason = format!("changed {}, {}", function.name, voter.description);
                votes.push(Vote { kind: voter.kind, weight: *weight, reason, location: at(file, edit) });
                *weight *= DECAY;
            }
        }
    }
}

/// Votes for changes to the functions that print a part of the symptom.
pub(super) fn vote_by_message(symptom: &str, changes: &[Change], votes: &mut [Vec<Vote>]) {
    let mut strengths: HashMap<&str, f64> = HashMap::new();
    for (change, votes) in ranked_changes(changes, votes) {
        let mut seen = HashSet::new();
        for (file, message) in
            change.files.iter().flat_map(|file| file.messages.iter().map(move |it| (file, it)))
        {
            let text = message.text.as_str();
            if !symptom.contains(text) || !seen.insert(text) {
                continue;
            }
            let certainty = (text.len() as f64 / CERTAIN_MESSAGE_BYTES as f64).min(1.0);
            let weight = strengths.entry(text).or_insert(certainty);
            let edit =
                file.edits.iter().find(|edit| edit.functions.iter().any(|it| it.name == message.function));
            votes.push(Vote {
                kind: VoteKind::Functions,
                weight: *weight,
                reason: format!("changed {}, which prints {text:?}", message.function),
                location: edit.and_then(|edit| at(file, edit)),
            });
            *weight *= DECAY;
        }
    }
}

/// Votes for changes to the lockfile entries of the packages that contain the frames.
pub(super) fn vote_by_package(
    frames: &[Frame],
    weight: f64,
    title: &str,
    changes: &[Change],
    votes: &mut [Vec<Vote>],
) {
    let frames: Vec<FrameOrigin> = frames.iter().take(MAX_VOTING_FRAMES).map(FrameOrigin::of).collect();
    let mut strengths: HashMap<&str, f64> = HashMap::new();
    for (change, votes) in ranked_changes(changes, votes).filter(|_| !frames.is_empty()) {
        let mut seen = HashSet::new();
        for (file, package) in
            change.files.iter().flat_map(|file| file.packages.iter().map(move |it| (file, it)))
        {
            let Some(number) = frames.iter().position(|frame| package.holds(frame)) else { continue };
            if seen.insert(&package.name) {
                let weight = strengths.entry(&package.name).or_insert(weight / (number + 1) as f64);
                let edit = file.edits.iter().find(|edit| edit.added.contains(&package.after));
                votes.push(Vote {
                    kind: VoteKind::Frames,
                    weight: *weight,
                    reason: format!("{package}, the package of frame {} of {title}", number + 1),
                    location: edit.and_then(|edit| at(file, edit)),
                });
                *weight *= DECAY;
            }
        }
    }
}

/// Votes for commits that add or remove a use of a name. Each name has one vote, which those commits share.
pub(super) fn vote_by_use(
    kind: VoteKind,
    names: &[String],
    holder: &str,
    changes: &[Change],
    votes: &mut [Vec<Vote>],
) {
    for name in names {
        let count = |text: &str| {
            let is_edge = |byte: Option<&u8>| byte.is_none_or(|byte| !is_word(*byte));
            let is_whole = |at: &usize| {
                is_edge(text.as_bytes()[..*at].last()) && is_edge(text.as_bytes().get(at + name.len()))
            };
            text.match_indices(name.as_str()).map(|(at, _)| at).filter(is_whole).count()
        };
        let mut users = Vec::new();
        for (change, votes) in ranked_changes(changes, votes) {
            let code = change.files.iter().filter(|file| file.role == Role::Code && !file.is_cosmetic);
            let mut edits = code.flat_map(|file| file.edits.iter().map(move |edit| (file, edit)));
            users.extend(
                edits.find(|(_, edit)| count(&edit.added) != count(&edit.removed)).map(|it| (it, votes)),
            );
        }
        let weight = 1.0 / users.len() as f64;
        for ((file, edit), votes) in users {
            let reason = format!("added or removed a use of {name}, which {holder} has");
            votes.push(Vote { kind, weight, reason, location: at(file, edit) });
        }
    }
}

/// Votes for changes to the frames' files. Each file is passed with its weight.
pub(super) fn vote_by_file(files: &[(String, f64)], changes: &[Change], votes: &mut [Vec<Vote>]) {
    for (change, votes) in ranked_changes(changes, votes) {
        let is_changed = |path: &str| change.files.iter().any(|file| file.path == path && !file.is_cosmetic);
        votes.extend(files.iter().find(|(path, _)| is_changed(path)).map(|(path, weight)| Vote {
            kind: VoteKind::Files,
            weight: *weight,
            reason: format!("changed {path}, which the trace passes through"),
            location: None,
        }));
    }
}

/// Pairs each change that is not excluded with its votes, newest first.
fn ranked_changes<'a, 'b>(
    changes: &'a [Change],
    votes: &'b mut [Vec<Vote>],
) -> impl Iterator<Item = (&'a Change, &'b mut Vec<Vote>)> {
    changes.iter().zip(votes).filter(|(change, _)| change.excluded.is_none())
}

fn at(file: &ChangedFile, edit: &Edit) -> Option<(Scope, Location)> {
    Some((Scope::Line, Location { path: file.path.clone(), line: edit.new.start }))
}
