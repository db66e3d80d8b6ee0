//! Which commits turned out to be faulty, by what later ones say and do.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use crate::Commit;
use crate::change::{Change, Role};
use crate::text::hash;

/// A larger commit does more than mend, so the lines that it removes accuse nobody.
const MAX_FIX_LINES: u32 = 100;
/// A shorter line is written by many commits.
const MIN_LINE_BYTES: usize = 10;
const MIN_ID_DIGITS: usize = 7;
/// How much of a message says what kind of commit it is.
const OPENING_BYTES: usize = 160;

static FIX: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i-u)\b(fix|bug|crash|regress|revert|leak|overflow|segfault|broken|incorrect|wrong|fails?\b|repair)";
    Regex::new(pattern).expect("the pattern is valid")
});

/// How a later commit shows that an earlier one was faulty, the weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FaultEvidence {
    /// A fix removed a line that it wrote, as in SZZ (Śliwerski, Zimmermann and Zeller, MSR 2005).
    LinesFixed,
    /// A fix names it.
    Cited,
    Reverted,
}

pub(crate) fn is_fix(commit: &Commit) -> bool {
    let message = &commit.message;
    FIX.is_match(&message[..message.floor_char_boundary(OPENING_BYTES)]) || message.contains("\nFixes: ")
}

/// For each commit, the strongest proof against it and the place of the commit that gives it. The newest comes first.
pub(crate) fn fault_evidence(commits: &[Commit], changes: &[Change]) -> Vec<Option<(FaultEvidence, usize)>> {
    let ids: Vec<String> = commits.iter().map(|commit| commit.id.to_string()).collect();
    let by_prefix: HashMap<&str, usize> = ids.iter().map(|id| &id[..MIN_ID_DIGITS]).zip(0..).collect();
    let mut fault_evidence = vec![None; commits.len()];
    // The lines that fixes removed, and whose authors are still to be found.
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
