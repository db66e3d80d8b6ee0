//! Matches review comments to the commits that they are about.

mod import;

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

pub use import::{ReviewError, parse_reviews};
use regex::Regex;

use crate::{Commit, CommitId};

/// Matches the text that GitHub, GitLab and `git cherry-pick -x` add to a message to show where a commit comes from.
static ORIGIN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?-u)\((#\d+)\)|^Merge pull request (#\d+)|See merge request [\w./-]*(!\d+)|cherry picked from commit ([0-9a-f]{40})";
    Regex::new(pattern).expect("the pattern is valid")
});

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comment {
    /// An id that stays the same when the comment is imported again.
    pub id: String,
    pub text: String,
    /// What the comment is about: full commit ids, `#12` for a pull request, or `!12` for a merge request.
    pub anchors: Vec<String>,
}

/// For each commit, the anchors that comments on it can have. In `commits`, children must come before their parents.
pub fn review_anchors(commits: &[Commit]) -> Vec<Vec<String>> {
    let own = |commit: &Commit| -> Vec<String> {
        let origins =
            ORIGIN.captures_iter(&commit.message).filter_map(|found| found.iter().skip(1).flatten().next());
        origins.map(|origin| origin.as_str().to_owned()).chain([commit.id.to_string()]).collect()
    };
    let mut anchors: Vec<Vec<String>> = commits.iter().map(own).collect();
    let positions: HashMap<CommitId, usize> = commits.iter().map(|commit| commit.id).zip(0..).collect();
    let position = |id: &CommitId| positions.get(id).copied();
    let first = (!commits.is_empty()).then_some(0);
    let mainline: Vec<usize> =
        std::iter::successors(first, |&at| commits[at].parents.first().and_then(position)).collect();
    // Comments on a merge also apply to the commits that it merged.
    let mut claimed: HashSet<usize> = mainline.iter().copied().collect();
    for &merge in mainline.iter().rev() {
        let (inherited, mut pending) = (anchors[merge].clone(), vec![merge]);
        while let Some(at) = pending.pop() {
            for parent in
                commits[at].parents.iter().filter_map(position).filter(|&parent| claimed.insert(parent))
            {
                anchors[parent].extend_from_slice(&inherited);
                pending.push(parent);
            }
        }
    }
    anchors
}

/// The texts of the comments on each commit.
pub(crate) fn comments_on<'a>(commits: &[Commit], comments: &'a [Comment]) -> Vec<Vec<&'a str>> {
    if comments.is_empty() {
        return vec![Vec::new(); commits.len()];
    }
    let mut by_anchor: HashMap<&str, Vec<&Comment>> = HashMap::new();
    for comment in comments {
        comment.anchors.iter().for_each(|anchor| by_anchor.entry(anchor).or_default().push(comment));
    }
    let texts = |anchors: Vec<String>| {
        let mut seen = HashSet::new();
        let found = anchors.iter().filter_map(|anchor| by_anchor.get(anchor.as_str())).flatten();
        found.filter(|comment| seen.insert(&comment.id)).map(|comment| comment.text.as_str()).collect()
    };
    review_anchors(commits).into_iter().map(texts).collect()
}
