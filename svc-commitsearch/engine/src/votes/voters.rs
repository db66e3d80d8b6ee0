//! Collects the voters, and finds their locations in the bad revision.

use std::collections::HashSet;

use inquest_source::is_word;
use inquest_stacktrace::{Frame, PathIndex, file_name, short_name};

use super::mentions::{Mentions, normalize_name};
use super::named::NameVoter;
use super::vote::{MAX_VOTING_FRAMES, VoteKind};
use crate::change::Role;
use crate::error::Result;
use crate::history::{File, Location, Scope, Tracer};
use crate::{Label, PathFilter, Range, Repository, SuspiciousLine};

/// Only this many of the most suspicious lines vote.
const MAX_VOTING_LINES: usize = 100;
/// A frame whose path matches more files than this is too ambiguous to vote.
const MAX_FILES_PER_FRAME: usize = 8;
/// The weight of a change anywhere in a frame's function, relative to a change to the frame's own line.
const FUNCTION_WEIGHT: f64 = 0.5;
/// The weight of a change anywhere in a suspicious line's function. It is lower than for a frame, because the
/// function's other lines cast their own votes.
const LINE_FUNCTION_WEIGHT: f64 = 0.1;
/// The weight of a change to a function that a frame's line calls, and the most such functions that vote.
const CALLEE_WEIGHT: f64 = 0.25;
const MAX_CALLEES: usize = 8;
/// The most lines before a frame's line that vote, and the most names that are read from one line.
const MAX_PRECEDING_LINES: u32 = 6;
const MAX_NAMES_ON_A_LINE: usize = 12;
/// The weight of a change to the function that a test is named after.
const TESTED_WEIGHT: f64 = 0.5;
/// The most files that are searched for a test, and the most functions called by the test that vote.
const MAX_TEST_FILES: usize = 12;
const MAX_TEST_CALLEES: usize = 20;

pub(super) struct Voter {
    pub(super) kind: VoteKind,
    pub(super) scope: Scope,
    pub(super) location: Location,
    pub(super) weight: f64,
    /// A description of the voter, for use after a verb such as "changed".
    pub(super) description: String,
}

pub(super) struct VoterSet<'a> {
    repository: &'a Repository,
    range: &'a Range,
    filter: &'a PathFilter,
    /// The files of the bad revision. They are listed only when needed, because listing a large tree is slow.
    files: Option<(Vec<String>, PathIndex)>,
    pub(super) tracer: Tracer<'a>,
    pub(super) voters: Vec<Voter>,
    pub(super) by_name: Vec<NameVoter>,
    /// The names on the line of the innermost frame in the repository.
    pub(super) top_names: Vec<String>,
    /// The files of the frames with their weights, innermost first.
    pub(super) frame_files: Vec<(String, f64)>,
}

impl<'a> VoterSet<'a> {
    pub(super) fn new(repository: &'a Repository, range: &'a Range, filter: &'a PathFilter) -> VoterSet<'a> {
        let tracer = Tracer::new(repository);
        let (voters, by_name, top_names, frame_files) = Default::default();
        VoterSet { repository, range, filter, files: None, tracer, voters, by_name, top_names, frame_files }
    }

    pub(super) fn add_lines(&mut self, lines: &[SuspiciousLine]) -> Result<()> {
        let mut lines: Vec<&SuspiciousLine> =
            lines.iter().filter(|line| line.score > 0.0 && line.line > 0).collect();
        lines.sort_by(|a, b| b.score.total_cmp(&a.score));
        let mut first = 1;
        let mut ranked = Vec::new();
        for tie in lines.chunk_by(|a, b| a.score == b.score) {
            // Lines with equal scores share the weight of their ranks, so that their order does not matter.
            let weight =
                (first..first + tie.len()).map(|rank| 1.0 / rank as f64).sum::<f64>() / tie.len() as f64;
            ranked.extend(tie.iter().map(|line| (*line, first, weight)));
            first += tie.len();
        }
        for (line, rank, weight) in ranked.into_iter().take(MAX_VOTING_LINES) {
            let Some(path) = self.files()?.1.resolve_path(&line.file).unique().map(str::to_owned) else {
                continue;
            };
            let Some(file) = self.tracer.file(self.range.bad, &path)? else { continue };
            let location = Location { path, line: line.line as usize - 1 };
            let title = format!("line {rank} of the ranking before verification");
            if let Some(function) = file.source.function_at(location.line) {
                let start = Location { line: function.lines.start, ..location.clone() };
                let description = format!("{}, which holds {title}", function.name);
                self.add(VoteKind::Lines, Scope::Function, start, weight * LINE_FUNCTION_WEIGHT, description);
            }
            if location.line < file.source.line_count() {
                let description = format!("{}:{}, {title}", location.path, line.line);
                self.add(VoteKind::Lines, Scope::Line, location, weight, description);
            }
        }
        Ok(())
    }

    /// Applies the user's labels. A faulty line always votes. A clean line never votes, even if it is on the stack.
    pub(super) fn apply_labels(&mut self, lines: &[SuspiciousLine]) -> Result<()> {
        for line in lines.iter().filter(|line| line.label.is_some() && line.line > 0) {
            let Some(path) = self.files()?.1.resolve_path(&line.file).unique().map(str::to_owned) else {
                continue;
            };
            let location = Location { path, line: line.line as usize - 1 };
            self.voters.retain(|voter| voter.scope != Scope::Line || voter.location != location);
            let file = self.tracer.file(self.range.bad, &location.path)?;
            if line.label == Some(Label::Faulty)
                && file.is_some_and(|it| location.line < it.source.line_count())
            {
                let description = format!("{}:{}, which is labelled faulty", location.path, line.line);
                self.add(VoteKind::Labels, Scope::Line, location, 1.0, description);
            }
        }
        Ok(())
    }

    /// Adds voters for the frames. If `is_stack` is false, the frames are only locations that the symptom mentions.
    pub(super) fn add_frames(
        &mut self,
        frames: &[Frame],
        stack_weight: f64,
        title: &str,
        is_stack: bool,
    ) -> Result<()> {
        let on_stack: HashSet<&str> = frames.iter().map(|frame| short_name(&frame.function)).collect();
        let mut seen = HashSet::new();
        // Frames in third-party code do not count towards the rank. Frames without a file may be in the repository.
        let (mut rank, mut fileless) = (0, 0);
        for (number, frame) in frames.iter().enumerate() {
            // Repeated frames of a recursion vote only once.
            if rank.max(fileless) == MAX_VOTING_FRAMES
                || !seen.insert((&frame.function, &frame.file, frame.line))
            {
                continue;
            }
            let name = short_name(&frame.function);
            if frame.file.is_empty() {
                fileless += 1;
                let weight = stack_weight * FUNCTION_WEIGHT / (rank + fileless) as f64;
                self.add_name(VoteKind::Frames, name, weight, "which the trace names".to_owned());
                continue;
            }
            let files = self.files_of(frame, name)?;
            rank += usize::from(!files.is_empty());
            let title = format!("{} {} of {title}", if is_stack { "frame" } else { "location" }, number + 1);
            for file in &files {
                let weight = stack_weight / rank as f64 / files.len() as f64;
                let is_top = is_stack && rank == 1 && stack_weight == 1.0;
                self.frame_files.extend(is_stack.then(|| (file.path.clone(), weight)));
                let Some(line) = self.add_frame(file, frame, (weight, is_top), &title) else { continue };
                if is_stack {
                    self.add_preceding_lines(file, line, weight, &title);
                }
                if is_top {
                    self.top_names.extend(names_on(file, line).into_iter().map(str::to_owned));
                }
                // A function that has already returned is not on the stack, but its result may have caused the failure.
                let callees = file.source.calls_on(line).filter(|callee| !on_stack.contains(callee));
                for callee in callees.take(MAX_CALLEES) {
                    self.add_name(
                        VoteKind::Frames,
                        callee,
                        weight * CALLEE_WEIGHT,
                        format!("which is called at {title}"),
                    );
                }
            }
        }
        Ok(())
    }

    /// Adds voters for a frame's function and line. Returns the line number if it can be trusted.
    fn add_frame(
        &mut self,
        file: &File,
        frame: &Frame,
        (weight, is_top): (f64, bool),
        title: &str,
    ) -> Option<usize> {
        let of_line = if is_top { VoteKind::TopLine } else { VoteKind::Frames };
        let name = short_name(&frame.function);
        let line = frame.line.and_then(|line| (line as usize).checked_sub(1));
        let line = line.filter(|&line| line < file.source.line_count());
        let enclosing = line.and_then(|line| file.source.function_at(line));
        // A report from another version has stale line numbers, but its function names are still valid.
        let named = file.source.function_named(name).filter(|_| enclosing.is_none_or(|f| f.name != name));
        let at = |line| Location { path: file.path.clone(), line };
        if let Some(function) = named.or(enclosing) {
            let (start, description) = (at(function.lines.start), format!("{}, {title}", function.name));
            self.add(VoteKind::Frames, Scope::Function, start, weight * FUNCTION_WEIGHT, description);
        }
        let line = line.filter(|_| named.is_none())?;
        self.add(of_line, Scope::Line, at(line), weight, format!("{}:{}, {title}", file.path, line + 1));
        Some(line)
    }

    /// Adds voters for the nearest lines above `line` that use one of its names. Those lines may have set or checked
    /// the value that caused the failure.
    fn add_preceding_lines(&mut self, file: &File, line: usize, weight: f64, title: &str) {
        let (names, start) =
            (names_on(file, line), file.source.function_at(line).map_or(line, |it| it.lines.start));
        let shares_name = |above: &usize| names_on(file, *above).iter().any(|name| names.contains(name));
        for (rank, above) in (1..=MAX_PRECEDING_LINES).zip((start..line).rev().filter(shares_name)) {
            let description = format!("{}:{}, which leads up to {title}", file.path, above + 1);
            let location = Location { path: file.path.clone(), line: above };
            self.add(
                VoteKind::PrecedingLines,
                Scope::Line,
                location,
                weight / f64::from(rank).sqrt(),
                description,
            );
        }
    }

    pub(super) fn add_mentions(&mut self, mentions: &Mentions) -> Result<()> {
        for name in &mentions.identifiers {
            self.add_name(VoteKind::Functions, name, 1.0, "which the symptom names".to_owned());
        }
        for (test, subject) in &mentions.tests {
            self.add_name(VoteKind::Functions, subject, TESTED_WEIGHT, format!("which {test} is named for"));
            for callee in self.callees_of_test(test, mentions)? {
                self.add_name(VoteKind::Functions, &callee, CALLEE_WEIGHT, format!("which {test} calls"));
            }
        }
        Ok(())
    }

    /// The functions that a test calls. The test is searched for in the files whose paths share the most words with the
    /// symptom.
    fn callees_of_test(&mut self, test: &str, mentions: &Mentions) -> Result<Vec<String>> {
        let text = normalize_name(&mentions.text);
        let likeness = |path: &String| {
            let stem = file_name(path).split('.').next().unwrap_or_default();
            let words = path.split('/').chain(stem.split('_')).chain([stem]).map(normalize_name);
            words.filter(|word| word.len() > 2 && text.contains(word)).map(|word| word.len()).sum::<usize>()
        };
        let is_test = |path: &&String| Role::of(path) == Role::Test && inquest_source::has_functions(path);
        let mut paths: Vec<String> = self.files()?.0.iter().filter(is_test).cloned().collect();
        paths.sort_by_cached_key(|path| std::cmp::Reverse(likeness(path)));
        for path in paths.iter().take(MAX_TEST_FILES) {
            let Some(File { source, .. }) = self.tracer.file(self.range.bad, path)? else { continue };
            if let Some(function) = source.function_named(test) {
                let callees = function.lines.clone().skip(1).flat_map(|line| source.calls_on(line));
                let mut seen = HashSet::new();
                return Ok(callees
                    .filter(|it| seen.insert(*it))
                    .take(MAX_TEST_CALLEES)
                    .map(str::to_owned)
                    .collect());
            }
        }
        Ok(Vec::new())
    }

    fn files(&mut self) -> Result<&(Vec<String>, PathIndex)> {
        let files = match self.files.take() {
            Some(files) => files,
            None => {
                let mut paths = self.repository.files(self.range.bad)?;
                paths.retain(|path| self.filter.accepts(path));
                let index = PathIndex::new(&paths);
                (paths, index)
            }
        };
        Ok(self.files.insert(files))
    }

    fn add_name(&mut self, kind: VoteKind, name: &str, weight: f64, description: String) {
        let name = normalize_name(name);
        if !self.by_name.iter().any(|voter| voter.name == name) {
            self.by_name.push(NameVoter { kind, name, weight, description });
        }
    }

    /// The files that best match a frame's path. Files that define the frame's function are preferred, and then files
    /// in the opened directory.
    fn files_of(&mut self, frame: &Frame, name: &str) -> Result<Vec<File>> {
        let mut files = Vec::new();
        let paths = self.files()?.1.resolve(frame).candidates().into_iter().take(4 * MAX_FILES_PER_FRAME);
        for path in &paths.map(str::to_owned).collect::<Vec<_>>() {
            files.extend(self.tracer.file(self.range.bad, path)?);
        }
        let fit = |file: &File| {
            (
                file.source.function_named(name).is_some(),
                std::path::Path::new(&file.path).starts_with(self.repository.subdirectory()),
            )
        };
        let best = files.iter().map(fit).max();
        files.retain(|file| Some(fit(file)) == best);
        Ok(if files.len() > MAX_FILES_PER_FRAME { Vec::new() } else { files })
    }

    /// Adds a voter. Voters of one kind for the same location are merged, and keep the first description.
    fn add(&mut self, kind: VoteKind, scope: Scope, location: Location, weight: f64, description: String) {
        let same =
            |voter: &&mut Voter| (voter.kind, voter.scope) == (kind, scope) && voter.location == location;
        match self.voters.iter_mut().find(same) {
            Some(voter) => voter.weight += weight,
            None => self.voters.push(Voter { kind, scope, location, weight, description }),
        }
    }
}

/// The names on a line, without common keywords.
fn names_on(file: &File, line: usize) -> Vec<&str> {
    const COMMON: &str = "self this return if else elif for while in is not and or None null nil NULL true false True False \
        let const var new int len raise throw";
    let words =
        file.source.line(line).split(|byte| !is_word(*byte)).filter_map(|word| str::from_utf8(word).ok());
    let is_name = |word: &&str| {
        word.starts_with(|it: char| !it.is_ascii_digit()) && !COMMON.split(' ').any(|it| it == *word)
    };
    let mut seen = HashSet::new();
    words.filter(is_name).filter(|name| seen.insert(*name)).take(MAX_NAMES_ON_A_LINE).collect()
}
