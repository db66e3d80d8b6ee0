//! Votes that need no file's history, since each commit's change says what it touched.

use std::collections::{HashMap, HashSet};

use inquest_stacktrace::Frame;

use super::mentions::plain;
use super::{DECAY, Electorate, MAX_VOTING_FRAMES, Vote};
use crate::change::{Change, ChangedFile, Edit};
use crate::history::{Place, Scope};
use crate::lockfile::Whereabouts;

/// A string of this length is certain to be the one in the log. A shorter one counts less.
const CERTAIN_MESSAGE_BYTES: usize = 24;

/// A function that is known only by its name.
pub(super) struct NameVoter {
    pub(super) electorate: Electorate,
    /// As [`plain`] spells it.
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
    for (change, votes) in suspects(changes, votes) {
        let mut seen = HashSet::new();
        for (file, edit) in
            change.files.iter().flat_map(|file| file.edits.iter().map(move |edit| (file, edit)))
        {
            for function in edit.functions.iter().filter(|function| seen.insert(&function.name)) {
                let Some((voter, weight)) = voters.get_mut(&*plain(&function.name)) else { continue };
                let reason = format!("changed {}, {}", function.name, voter.description);
                votes.push(Vote {
                    electorate: voter.electorate,
                    weight: *weight,
                    reason,
                    place: at(file, edit),
                });
                *weight *= DECAY;
            }
        }
    }
}

/// Votes for changes to the functions that print a part of the symptom.
pub(super) fn vote_by_message(symptom: &str, changes: &[Change], votes: &mut [Vec<Vote>]) {
    let mut strengths: HashMap<&str, f64> = HashMap::new();
    for (change, votes) in suspects(changes, votes) {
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
                electorate: Electorate::Functions,
                weight: *weight,
                reason: format!("changed {}, which prints {text:?}", message.function),
                place: edit.and_then(|edit| at(file, edit)),
            });
            *weight *= DECAY;
        }
    }
}

/// Votes for changes to the lockfile entries of the packages that frames are in.
pub(super) fn vote_by_package(
    frames: &[Frame],
    weight: f64,
    label: &str,
    changes: &[Change],
    votes: &mut [Vec<Vote>],
) {
    let frames: Vec<Whereabouts> = frames.iter().take(MAX_VOTING_FRAMES).map(Whereabouts::of).collect();
    let mut strengths: HashMap<&str, f64> = HashMap::new();
    for (change, votes) in suspects(changes, votes).filter(|_| !frames.is_empty()) {
        let mut seen = HashSet::new();
        for (file, package) in
            change.files.iter().flat_map(|file| file.packages.iter().map(move |it| (file, it)))
        {
            let Some(number) = frames.iter().position(|frame| package.holds(frame)) else { continue };
            if seen.insert(&package.name) {
                let weight = strengths.entry(&package.name).or_insert(weight / (number + 1) as f64);
                let edit = file.edits.iter().find(|edit| edit.added.contains(&package.after));
                votes.push(Vote {
                    electorate: Electorate::Frames,
                    weight: *weight,
                    reason: format!("{package}, the package of frame {} of {label}", number + 1),
                    place: edit.and_then(|edit| at(file, edit)),
                });
                *weight *= DECAY;
            }
        }
    }
}

/// Newest first.
fn suspects<'a, 'b>(
    changes: &'a [Change],
    votes: &'b mut [Vec<Vote>],
) -> impl Iterator<Item = (&'a Change, &'b mut Vec<Vote>)> {
    changes.iter().zip(votes).filter(|(change, _)| change.set_aside.is_none())
}

fn at(file: &ChangedFile, edit: &Edit) -> Option<(Scope, Place)> {
    Some((Scope::Line, Place { path: file.path.clone(), line: edit.new.start }))
}
