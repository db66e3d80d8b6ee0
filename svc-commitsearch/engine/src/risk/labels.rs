//! Labels the commits that turned out to be faulty, using the messages and changes of later commits.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use crate::Commit;
use crate::change::{Change, Role};
use crate::text::hash;

/// A commit that removes more lines is not a pure fix, so the authors of those lines are not blamed.
const MAX_FIX_LINES: u32 = 100;
/// Shorter lines are ignored, because many commits write the same short line.
const MIN_LINE_BYTES: usize = 10;
const MIN_ID_DIGITS: usize = 7;
/// How many bytes at the start of a message are searched for words that indicate a fix.
const OPENING_BYTES: usize = 160;

static FIX: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i-u)\b(fix|bug|crash|regress|revert|leak|overflow|segfault|broken|incorrect|wrong|fails?\b|repair)";
    Regex::new(pattern).expect("the pattern is valid")
});

/// How a later commit shows that an earlier one was faulty. The variants are ordered from weakest to strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FaultEvidence {
    /// A fix removed a line that the commit wrote, as in SZZ (Śliwerski, Zimmermann and Zeller, MSR 2005).
    LinesFixed,
    /// A fix's message contains the commit's id.
    Cited,
    Reverted,
}

pub(crate) fn is_fix(commit: &Commit) -> bool {
    let message = &commit.message;
    FIX.is_match(&message[..message.floor_char_boundary(OPENING_BYTES)]) || message.contains("\nFixes: ")
}

/// For each commit, the strongest evidence that it was faulty, and the index of the commit that provides the evidence.
/// `commits` must be ordered newest first.
pub(crate) fn fault_evidence(commits: &[Commit], changes: &[Change]) -> Vec<Option<(FaultEvidence, usize)>> {
    let ids: Vec<String> = commits.iter().map(|commit| commit.id.to_string()).collect();
    let by_prefix: HashMap<&str, usize> = ids.iter().map(|id| &id[..MIN_ID_DIGITS]).zip(0..).collect();
    let mut fault_evidence = vec![None; commits.len()];
    // The lines that fixes removed and that have not yet been traced to a commit, and the files of those fixes.
    let (mut removed, mut fixed_files) = (HashMap::new(), HashSet::new());
    for (at, (commit, change)) in
        commits.iter().zip(changes).enumerate().filter(|(_, it)| it.1.excluded.is_none())
    {
        let code = || change.files.iter().filter(|file| file.role == Role::Code);
        for file in code().filter(|file| fixed_files.contains(&file.path)) {
            for line in file.edits.iter().flat_map(|edit| lines(&file.path, &edit.added)) {
                fault_evidence[at] =
                    fault_evidence[at].max(removed.remove(&line).map(|fix| (FaultEvidence::LinesFixed, fix)));
            }
        }
        if !is_fix(commit) {
            continue;
        }
        for word in commit.message.split(|letter: char| !letter.is_ascii_alphanumeric()) {
            let cited = word.get(..MIN_ID_DIGITS).and_then(|prefix| by_prefix.get(prefix));
            if let Some(&cited) = cited.filter(|&&cited| cited > at && ids[cited].starts_with(word))
                && !commit.message.contains(&format!("cherry picked from commit {word}"))
            {
                let is_revert = commit.message.contains(&format!("reverts commit {word}"));
                fault_evidence[cited] = fault_evidence[cited]
                    .max(Some((if is_revert { FaultEvidence::Reverted } else { FaultEvidence::Cited }, at)));
            }
        }
        for file in code().filter(|_| change.removed_lines(Role::Code) <= MAX_FIX_LINES) {
            fixed_files.insert(&file.path);
            removed.extend(
                file.edits.iter().flat_map(|edit| lines(&file.path, &edit.removed)).map(|line| (line, at)),
            );
        }
    }
    fault_evidence
}

fn lines(path: &str, text: &str) -> impl Iterator<Item = u64> {
    let path = hash(path.as_bytes());
    let is_code = |line: &&str| {
        line.len() >= MIN_LINE_BYTES && !["//", "/*", "* ", "# "].iter().any(|it| line.starts_with(it))
    };
    text.lines().map(str::trim).filter(is_code).map(move |line| path ^ hash(line.as_bytes()))
}
