//! Computes the risk model's features, from what was known about a commit's author and files at the time of the commit.

use std::collections::HashMap;

use inquest_source::Construct;
use serde::{Deserialize, Serialize};

use super::labels::is_fix;
use crate::Commit;
use crate::change::{Change, Role};
use crate::text::hash;

/// The description of each feature, in the order of [`RiskFeatures`].
pub(super) const RISK_FEATURE_NAMES: [&str; 14] = [
    "the code that it adds",
    "the code that it removes",
    "the number of files",
    "the number of hunks",
    "the conditions and loops that it changes",
    "its new files",
    "its tests",
    "its settings and scripts",
    "the kind of commit (a fix or not)",
    "its review comments",
    "its author's experience",
    "its author's share of these files",
    "how many people change these files",
    "how often these files need fixes",
];
pub(super) type RiskFeatures = [f32; RISK_FEATURE_NAMES.len()];

/// Statistics about the commits added so far. Authors and paths are stored as hashes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct HistoryStats {
    commits: u32,
    authors: HashMap<u32, u32>,
    files: HashMap<u32, FileRecord>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct FileRecord {
    fixes: u32,
    /// How often each author changed the file.
    authors: Vec<(u32, u32)>,
}

impl HistoryStats {
    /// Computes a commit's features and adds the commit to the statistics. Counts that grow over time are turned into
    /// ratios, so that old and new commits are comparable.
    pub(super) fn add_commit(&mut self, commit: &Commit, change: &Change, comments: usize) -> RiskFeatures {
        let (author, is_fix) = (key(&commit.author), is_fix(commit));
        let files = || change.files.iter().filter(|file| file.role <= Role::Other && !file.is_cosmetic);
        let (mut own, mut all, mut owners, mut fixes) = (0, 0, 0, 0);
        for file in files() {
            let record = self.files.entry(key(&file.path)).or_default();
            all += record.authors.iter().map(|(_, count)| count).sum::<u32>();
            (owners, fixes) = (owners.max(record.authors.len()), fixes + record.fixes);
            record.fixes += u32::from(is_fix);
            match record.authors.iter_mut().find(|(known, _)| *known == author) {
                Some((_, count)) => (own, *count) = (own + *count, *count + 1),
                None => record.authors.push((author, 1)),
            }
        }
        let logic = files()
            .flat_map(|file| &file.syntax)
            .filter(|it| matches!(it.construct, Construct::Condition | Construct::Loop));
        let (people, experience) = (self.authors.len() + 1, self.authors.entry(author).or_default());
        (*experience, self.commits) = (*experience + 1, self.commits + 1);
        [
            change.added_lines(Role::Code) as f32,
            change.removed_lines(Role::Code) as f32,
            files().count() as f32,
            files().map(|file| file.edits.len()).sum::<usize>() as f32,
            logic.count() as f32,
            files().filter(|file| file.is_new).count() as f32,
            change.added_lines(Role::Test) as f32,
            change.added_lines(Role::Other) as f32,
            f32::from(is_fix),
            comments as f32,
            (*experience - 1) as f32 / self.commits as f32,
            own as f32 / all.max(1) as f32,
            owners as f32 / people as f32,
            fixes as f32 / self.commits as f32 / files().count().max(1) as f32,
        ]
    }
}

fn key(text: &str) -> u32 {
    (hash(text.as_bytes()) >> 16) as u32
}
