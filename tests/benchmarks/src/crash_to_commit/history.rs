//! Generates a case's git history: commits of harmless edits, one of which also introduces the fault.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{BufWriter, Seek, Write};
use std::path::Path;

use anyhow::ensure;

use super::c_text::splice;
use super::mutate::{Change, Mutant};
use super::rewrite::Rewrite;
use super::subject::{Location, SourceFile};
use super::tools;

pub(super) const GOOD: &str = "v1.0";
const COMMITS: usize = 50;
/// The fault counts as one of the culprit's changes, so that the culprit is not larger than the other commits.
const CHANGES_PER_COMMIT: usize = 4;

const FIRST_COMMIT_TIME: usize = 1_735_725_600;
const SECONDS_BETWEEN_COMMITS: usize = 24 * 60 * 60;

pub(super) type Edits = BTreeMap<Location, Rewrite>;

pub(super) struct History<'a> {
    files: &'a [SourceFile],
    fault: &'a Mutant,
    commits: Vec<Edits>,
    /// The culprit's index in `commits`.
    culprit: usize,
}

impl<'a> History<'a> {
    /// Plans a history. It picks one edit in each function on the crash's `stack`, and the remaining edits uniformly
    /// from `possible`.
    pub(super) fn plan<F: PartialEq>(
        files: &'a [SourceFile],
        fault: &'a Mutant,
        possible: &Edits,
        stack: &[Location],
        function: impl Fn(Location) -> F,
        random: &mut fastrand::Rng,
    ) -> anyhow::Result<Self> {
        let wanted = COMMITS * CHANGES_PER_COMMIT - 1;
        let mut locations: Vec<_> = possible.keys().copied().collect();
        ensure!(
            locations.len() >= wanted,
            "only {} lines can be edited, and a history needs {wanted}",
            locations.len()
        );
        random.shuffle(&mut locations);
        let on_stack: BTreeSet<_> = stack
            .iter()
            .filter_map(|&frame| {
                locations.iter().copied().find(|&location| function(location) == function(frame))
            })
            .collect();
        locations.sort_by_key(|location| !on_stack.contains(location));
        locations.truncate(wanted);
        random.shuffle(&mut locations);

        let elsewhere = locations.extract_if(.., |location| function(*location) != function(fault.location));
        let beside_fault: Vec<_> = elsewhere.take(CHANGES_PER_COMMIT - 1).collect();
        let edits = |locations: &[Location]| {
            locations.iter().map(|location| (*location, possible[location])).collect()
        };
        let mut commits: Vec<Edits> = locations.chunks(CHANGES_PER_COMMIT).map(edits).collect();
        let culprit = random.usize(..=commits.len());
        commits.insert(culprit, edits(&beside_fault));
        Ok(Self { files, fault, commits, culprit })
    }

    /// Returns the text of each file at `HEAD`.
    pub(super) fn head(&self) -> impl Iterator<Item = String> {
        (0..self.files.len()).map(|file| self.lines_after(self.commits.len(), file).concat())
    }

    /// Returns the line number at `HEAD` of a line of `v1.0` that has not been removed.
    pub(super) fn line_at_head(&self, location: Location) -> usize {
        let lines = self.lines_after(self.commits.len(), location.file);
        let above = lines[..location.line].concat().matches('\n').count();
        // A line that gained braces is the middle one of three.
        above + lines[location.line].matches('\n').count().div_ceil(2)
    }

    /// Creates the repository, checks out `HEAD`, and returns the culprit's id.
    pub(super) fn write(&self, repository: &Path) -> anyhow::Result<String> {
        fs::create_dir_all(repository)?;
        let git = || tools::command("git", repository);
        let mut stream = BufWriter::new(tempfile::tempfile()?);
        self.export(&mut stream)?;
        let mut stream: File = stream.into_inner()?;
        stream.rewind()?;
        tools::output(git().args(["init", "--quiet", "--template=", "--initial-branch=main"]))?;
        tools::output(git().args(["fast-import", "--quiet"]).stdin(stream))?;
        tools::output(git().args(["checkout", "--quiet", "--force", "main"]))?;
        let culprit = format!("main~{}", self.commits.len() - 1 - self.culprit);
        Ok(tools::output(git().args(["rev-parse", &culprit]))?.trim().to_owned())
    }

    /// Writes the history for `git fast-import`.
    fn export(&self, stream: &mut impl Write) -> std::io::Result<()> {
        let mut changed = vec![Vec::new(); self.commits.len() + 1];
        let mut mark = 0;
        // All versions of a file are written together, because the importer stores each blob as a delta against the
        // previous blob.
        for (file, source) in self.files.iter().enumerate() {
            for count in (0..=self.commits.len()).filter(|&count| self.changes(count, file)) {
                let text = self.lines_after(count, file).concat();
                mark += 1;
                write!(stream, "blob\nmark :{mark}\ndata {}\n{text}\n", text.len())?;
                changed[count].push(format!("M 100644 :{mark} {}\n", source.path));
            }
        }
        for (count, files) in changed.iter().enumerate() {
            let time = FIRST_COMMIT_TIME + count * SECONDS_BETWEEN_COMMITS;
            let message =
                if count == 0 { "Release 1.0\n".into() } else { format!("Tidy up, part {count}\n") };
            writeln!(
                stream,
                "commit refs/heads/main\ncommitter Library team <team@library.example> {time} +0000"
            )?;
            write!(stream, "data {}\n{message}{}\n", message.len(), files.concat())?;
            if count == 0 {
                writeln!(stream, "reset refs/tags/{GOOD}\nfrom refs/heads/main\n")?;
            }
        }
        Ok(())
    }

    /// Whether the commit with this number writes the file. Number 0 is `v1.0`.
    fn changes(&self, number: usize, file: usize) -> bool {
        number.checked_sub(1).is_none_or(|index| {
            self.commits[index].keys().any(|location| location.file == file)
                || (index == self.culprit && self.fault.location.file == file)
        })
    }

    fn lines_after(&self, commits: usize, file: usize) -> Vec<String> {
        let edits = self.commits[..commits].iter().flatten().map(|(&location, &rewrite)| (location, rewrite));
        render(self.files, file, &edits.collect(), (commits > self.culprit).then_some(self.fault))
    }
}

/// Applies the edits and the fault to a file. Returns the new text of each original line: zero or more lines, each with
/// its newline.
pub(super) fn render(
    files: &[SourceFile],
    file: usize,
    edits: &Edits,
    fault: Option<&Mutant>,
) -> Vec<String> {
    let source = &files[file];
    let mut lines: Vec<_> = source.lines.iter().map(|line| format!("{line}\n")).collect();
    if let Some(Mutant { location, site, change, .. }) = fault.filter(|fault| fault.location.file == file) {
        match change {
            Change::Replace(text) => {
                lines[location.line] = splice(&lines[location.line], site.span.clone(), text)
            }
            Change::Remove(count) => lines[location.line..][..*count].fill(String::new()),
        }
    }
    for (location, rewrite) in edits.iter().filter(|(location, _)| location.file == file) {
        if let Some(text) =
            rewrite.apply(lines[location.line].trim_end_matches('\n'), source.previous_code(location.line))
        {
            lines[location.line] = text + "\n";
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::super::mutate::{Operator, mutants};
    use super::*;

    #[test]
    fn only_the_culprit_introduces_the_fault_and_its_line_is_tracked_to_the_head() {
        let body: String = (0..300).map(|n| format!("if (a)\n  p->x = {n} + k;\n")).collect();
        let files = [SourceFile::new("a.c", &body)];
        let at = |line| Location { file: 0, line };
        let fault =
            mutants(&files[0], at(401)).into_iter().find(|m| m.operator == Operator::Inversion).unwrap();
        let possible = (0..300).map(|n| (at(2 * n + 1), Rewrite::AddBraces)).collect();
        let function = |location: Location| location.line / 2;
        // The faulty line is the only line of a function on the stack, so an innocent commit edits it too.
        let mut random = fastrand::Rng::with_seed(1);
        let history = History::plan(&files, &fault, &possible, &[at(401)], function, &mut random).unwrap();

        let directory = tempfile::tempdir().unwrap();
        let culprit = history.write(directory.path()).unwrap();
        let git = |args: &[&str]| tools::output(tools::command("git", directory.path()).args(args)).unwrap();
        assert_eq!(git(&["rev-list", "v1.0..HEAD"]).lines().count(), COMMITS);
        assert_eq!(git(&["log", "--format=%H", "-S200 - k"]).trim(), culprit);
        let head = fs::read_to_string(directory.path().join("a.c")).unwrap();
        let around: Vec<_> = head.lines().skip(history.line_at_head(at(401)) - 2).take(3).collect();
        assert_eq!(around, ["{", "  p->x = 200 - k;", "}"]);
    }
}
