//! Generates the patches to try: reverts of parts of the culprit, and repairs of the most suspicious lines.

use inquest_commitsearch_engine::{CommitHunks, CommitId, Edits, Error, Repository};
use inquest_proto::v1::{Narrowing, RankedElement};
use inquest_source::Language;
use inquest_stacktrace::Trace;

use super::masking::indentation;
use super::repairs;
use crate::present::counted;

const MAX_REVERTED_ALONE: usize = 4;
const MAX_REPAIRED_LINES: usize = 5;
const MAX_REMOVED_CHECKS: usize = 2;
const MAX_REPAIRS_OF_A_LINE: usize = 8;
/// The least share of words that a line of the culprit must have in common with a removed line to count as its
/// replacement.
const MIN_SIMILARITY: f64 = 0.4;

pub(super) struct Candidate {
    pub(super) edits: Edits,
    /// What the patch does, as a phrase that can follow "it".
    pub(super) description: String,
    /// A sentence about what the patch undoes. It is empty unless the patch reverts part of the culprit.
    pub(super) gives_up: String,
}

pub(super) struct Candidates<'a> {
    pub(super) repository: &'a Repository,
    pub(super) bad: CommitId,
    pub(super) hunks: &'a CommitHunks<'a>,
    pub(super) narrowing: &'a Narrowing,
    /// The first line of the culprit's message.
    pub(super) subject: &'a str,
}

impl Candidates<'_> {
    pub(super) fn all(&self, lines: &[RankedElement], failure: &Trace) -> Result<Vec<Candidate>, Error> {
        let is_known = |hunk: &usize| self.hunks.positions().contains(hunk);
        let decisive =
            self.narrowing.hunks.iter().filter(|hunk| hunk.decisive).map(|hunk| hunk.position as usize);
        let decisive: Vec<usize> = decisive.filter(is_known).collect();
        let needed: Vec<usize> =
            self.narrowing.positions.iter().map(|hunk| *hunk as usize).filter(is_known).collect();
        let in_product: Vec<usize> =
            self.hunks.positions().filter(|hunk| self.hunks.is_in_product(*hunk)).collect();
        let is_beside =
            |hunk: &usize| needed.iter().any(|own| self.hunks.path(*own) == self.hunks.path(*hunk));
        let in_same_files = in_product.iter().copied().filter(is_beside).collect();

        let alone = decisive.iter().take(MAX_REVERTED_ALONE).map(|hunk| vec![*hunk]);
        let mut candidates = self.reverts(alone.chain([decisive.clone(), needed.clone()]))?;
        for line in lines.iter().take(MAX_REPAIRED_LINES) {
            candidates.extend(self.repairs(line, &needed, failure)?);
        }
        candidates.extend(self.reverts([in_same_files, in_product].into_iter())?);
        Ok(candidates)
    }

    fn reverts(&self, sets: impl Iterator<Item = Vec<usize>>) -> Result<Vec<Candidate>, Error> {
        let mut candidates = Vec::new();
        for set in sets.filter(|set| !set.is_empty()).map(|set| self.hunks.with_removed_names(&set)) {
            let Some(edits) = self.hunks.revert(&set, self.bad)? else { continue };
            let mut locations: Vec<String> = set
                .iter()
                .map(|hunk| self.hunks.shown(*hunk))
                .map(|it| location(&it.function, &it.file))
                .collect();
            locations.dedup();
            let more = if locations.len() > MAX_REVERTED_ALONE { " and more" } else { "" };
            locations.truncate(MAX_REVERTED_ALONE);
            let description =
                format!("reverts {} of {}", counted(set.len(), "hunk"), self.hunks.commit.short());
            candidates.push(Candidate {
                edits,
                description,
                gives_up: self.gives_up(&(locations.join(", ") + more)),
            });
        }
        Ok(candidates)
    }

    fn repairs(
        &self,
        line: &RankedElement,
        cause: &[usize],
        failure: &Trace,
    ) -> Result<Vec<Candidate>, Error> {
        let text = self.repository.text_at(self.bad, &line.file)?.unwrap_or_default();
        let (lines, at) =
            (text.split_inclusive('\n').collect::<Vec<_>>(), (line.line as usize).saturating_sub(1));
        let Some(language) = Language::of(&line.file, text.as_bytes()).filter(|_| at < lines.len()) else {
            return Ok(Vec::new());
        };
        let bare = |at: usize| lines[at].trim_end_matches(['\r', '\n']);
        let candidate = |at: usize, new: String, description, gives_up| {
            let ending = &lines[at][bare(at).len()..];
            let new = new.replace('\n', if ending.is_empty() { "\n" } else { ending }) + ending;
            let text = [lines[..at].concat(), new, lines[at + 1..].concat()].concat();
            Candidate {
                edits: Edits::from([(line.file.clone(), Some(text.into_bytes()))]),
                description,
                gives_up,
            }
        };
        let (own, culprit) = (bare(at), self.hunks.commit.short());
        let restored = self.earlier_form(own, cause).map(|old| {
            let description = format!("restores {} to what it was before {culprit}", line.name);
            candidate(at, format!("{}{old}", indentation(own)), description, self.gives_up(&line.name))
        });
        let checks = self.removed_checks(cause, indentation(own)).into_iter().map(|check| {
            let description = format!("puts a check that {culprit} removed above {}", line.name);
            candidate(at, check + own, description, String::new())
        });
        let repair =
            |at: usize, new| candidate(at, new, format!("repairs {}:{}", line.file, at + 1), String::new());
        let repairs = repairs::of_line(language, own, failure).into_iter().take(MAX_REPAIRS_OF_A_LINE);
        let is_outside = |above: &usize| {
            !bare(*above).trim().is_empty() && indentation(bare(*above)).len() < indentation(own).len()
        };
        let of_branch = (0..at).rfind(is_outside).into_iter().flat_map(|above| {
            repairs::of_branch(language, bare(above), own, failure)
                .into_iter()
                .map(move |new| repair(above, new))
        });
        Ok(restored
            .into_iter()
            .chain(checks)
            .chain(repairs.map(|new| repair(at, new)))
            .chain(of_branch)
            .collect())
    }

    /// The `if` statements that the hunks removed, each indented by `margin`.
    fn removed_checks(&self, cause: &[usize], margin: &str) -> Vec<String> {
        let mut checks = Vec::new();
        for (old, new) in cause.iter().map(|hunk| self.hunks.texts(*hunk)) {
            let (old, new) = (String::from_utf8_lossy(old), String::from_utf8_lossy(new));
            let lines: Vec<&str> = old.lines().collect();
            let is_gone = |line: &str| line.trim_start().starts_with("if ") && !new.contains(line.trim());
            for (at, first) in lines.iter().enumerate().filter(|(_, line)| is_gone(line)) {
                let depth = indentation(first).len();
                let body = lines[at + 1..].iter().take_while(|line| indentation(line).len() > depth).count();
                let closes =
                    lines.get(at + body + 1).is_some_and(|line| line.trim() == "}" && first.ends_with('{'));
                let statement = &lines[at..=at + body + usize::from(closes)];
                checks.push(
                    statement
                        .iter()
                        .map(|line| format!("{margin}{}\n", line.get(depth..).unwrap_or(line)))
                        .collect(),
                );
            }
        }
        checks.truncate(MAX_REMOVED_CHECKS);
        checks
    }

    /// The old line that one of the hunks replaced with `line`.
    fn earlier_form(&self, line: &str, cause: &[usize]) -> Option<String> {
        let texts = cause.iter().map(|hunk| self.hunks.texts(*hunk));
        let mut texts = texts.map(|(old, new)| (String::from_utf8_lossy(old), String::from_utf8_lossy(new)));
        let (old, _) = texts.find(|(_, new)| new.lines().any(|it| it.trim() == line.trim()))?;
        let words = |text: &str| -> Vec<String> {
            text.split(|it: char| !it.is_alphanumeric() && it != '_')
                .filter(|it| !it.is_empty())
                .map(str::to_owned)
                .collect()
        };
        let own = words(line);
        let similarity = |other: &str| {
            let other = words(other);
            other.iter().filter(|word| own.contains(word)).count() as f64
                / other.len().max(own.len()).max(1) as f64
        };
        let best = old.lines().max_by(|a, b| similarity(a).total_cmp(&similarity(b)))?;
        (similarity(best) >= MIN_SIMILARITY).then(|| best.trim().to_owned())
    }

    fn gives_up(&self, locations: &str) -> String {
        format!("It gives up what {} ({:?}) changed in {locations}.", self.hunks.commit.short(), self.subject)
    }
}

fn location(function: &str, file: &str) -> String {
    if function.is_empty() { file.to_owned() } else { format!("`{function}` of {file}") }
}
