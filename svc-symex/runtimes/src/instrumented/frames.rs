//! Finds a report's frames in a commit, and renames their functions as in the source.
//!
//! A language runtime may name a function by how it was called, as in `module.exports [as parse]`, so only names from
//! the source can be compared.

use std::collections::{HashMap, HashSet};

use inquest_manifest::Tree;
use inquest_source::{Definition, ParsedFile};
use inquest_stacktrace::{Format, Frame, Package, PathIndex, Trace, short_name};

use super::Toolchain;
use crate::{Artifact, Source};

/// A cache of parsed files, for finding the function at a line.
#[derive(Default)]
pub(super) struct Functions(HashMap<String, ParsedFile>);

/// How well a frame's function name and line match a file, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum NameMatch {
    /// The file has no function with that name, or the frame has no name.
    Unnamed,
    /// The function is at other lines, so the report comes from another version.
    Moved,
    Exact,
}

impl Functions {
    fn of(&mut self, source: &Source, path: &str) -> &ParsedFile {
        self.0
            .entry(path.to_owned())
            .or_insert_with(|| ParsedFile::new(path, &source.read(path).unwrap_or_default()))
    }

    /// The innermost named function that contains a line.
    fn around(&mut self, source: &Source, path: &str, line: u32) -> Option<&Definition> {
        self.of(source, path).functions_at(line.saturating_sub(1) as usize).find(|it| !it.name.is_empty())
    }

    pub(super) fn name_at(&mut self, source: &Source, path: &str, line: u32) -> String {
        self.around(source, path, line).map(|it| it.name.clone()).unwrap_or_default()
    }

    pub(super) fn qualified_name_at(&mut self, source: &Source, path: &str, line: u32) -> String {
        self.around(source, path, line).map(Definition::qualified_name).unwrap_or_default()
    }

    fn fit(&mut self, source: &Source, path: &str, frame: &Frame) -> NameMatch {
        let (parsed, own) = (self.of(source, path), short_name(&frame.function));
        let alias = frame.function.split_once("[as ").map_or(own, |(_, alias)| alias.trim_end_matches(']'));
        let mut around =
            frame.line.into_iter().flat_map(|line| parsed.functions_at(line.saturating_sub(1) as usize));
        let is_outside = frame
            .line
            .is_some_and(|line| parsed.functions_at(line.saturating_sub(1) as usize).next().is_none());
        match own {
            // Every program has a `main`.
            "" | "main" => NameMatch::Unnamed,
            _ if around.any(|it| [own, alias].contains(&&*it.name)) => NameMatch::Exact,
            // A Rust function's body may come from a macro, which is defined outside all functions.
            _ if path.ends_with(".rs") && is_outside => NameMatch::Unnamed,
            _ if parsed.functions().iter().any(|it| it.name == own) => NameMatch::Moved,
            _ => NameMatch::Unnamed,
        }
    }
}

/// Returns the report with repository paths and with function names from the source. Frames outside the production code
/// get an empty file.
pub(super) fn in_commit(
    report: &Trace,
    artifact: &mut Artifact,
    toolchain: &mut impl Toolchain,
    functions: &mut Functions,
) -> Trace {
    let source = &artifact.workspace.source;
    let packages = Package::all(source.paths(), |path| source.read(path));
    let index = PathIndex::new(source.paths().iter().filter(|path| toolchain.is_production_code(path)))
        .with_packages(packages);
    let mut report = report.clone();
    // Sentry's SDK for Go names a panic by the type of its value.
    if report.format == Format::Go && regex!(r"^\*?(runtime|reflect)\.").is_match(&report.kind) {
        report.kind = "panic".to_owned();
    }
    let stacks = report.related.iter_mut().map(|it| &mut it.frames).chain([&mut report.frames]);
    let mut frames: Vec<&mut Frame> = stacks.flat_map(from_first_panic).collect();
    // If the repository was installed as a package, all other frames belong to the application that used it.
    let is_installed = |frame: &Frame| {
        index
            .in_own_package(&frame.file)
            .is_some_and(|it| source.has(&it) || frame.file.contains("node_modules"))
    };
    if frames.iter().any(|frame| is_installed(frame)) {
        frames.iter_mut().filter(|frame| !is_installed(frame)).for_each(|frame| frame.file.clear());
    }
    toolchain.map_to_sources(artifact, frames.iter_mut().map(|it| &mut **it).collect(), &|path| {
        index.in_own_package(path)
    });

    let source = &artifact.workspace.source;
    let mut best = |frame: &Frame| {
        let candidates = index.resolve(frame).candidates().into_iter();
        candidates.map(|path| (functions.fit(source, path, frame), path)).max_by_key(|(fit, _)| *fit)
    };
    let found: Vec<_> = frames.iter().map(|frame| best(frame)).collect();
    // An application's `main.go` or `index.js` is often not the repository's file. Accept a frame only if it has the
    // same root directory as a frame that matched exactly.
    let sure = frames
        .iter()
        .zip(&found)
        .filter_map(|(frame, found)| Some((frame, found.filter(|it| it.0 == NameMatch::Exact)?.1)));
    let roots: HashSet<_> = sure.map(|(frame, path)| roots_of(&frame.file, path)).collect();
    for (frame, found) in frames.into_iter().zip(found) {
        let is_own = |&(fit, path): &(NameMatch, &str)| {
            let own = roots_of(&frame.file, path);
            let is_installed = index.in_own_package(&frame.file).is_some();
            roots.contains(&own)
                || is_installed
                || (roots.is_empty() && (own.1.is_empty() || fit == NameMatch::Moved))
        };
        match (found.filter(is_own), frame.line) {
            (None, _) => frame.file.clear(),
            (Some((NameMatch::Moved, path)), _) | (Some((_, path)), None) => {
                (frame.function, frame.file, frame.line) =
                    (short_name(&frame.function).to_owned(), path.to_owned(), None)
            }
            (Some((_, path)), Some(line)) => {
                (frame.function, frame.file) = (functions.name_at(source, path, line), path.to_owned())
            }
        }
    }
    report
}

/// Clears the files of the frames above Go's first panic. A deferred function that recovers and panics again adds such
/// frames, but only the first panic shows where the fault is.
pub(super) fn from_first_panic(frames: &mut Vec<Frame>) -> &mut Vec<Frame> {
    let is_panic = |frame: &Frame| {
        ["panic", "runtime.gopanic"].contains(&&*frame.function) && frame.file.ends_with("panic.go")
    };
    let first = frames.iter().rposition(is_panic).unwrap_or(0);
    frames[..first].iter_mut().for_each(|frame| frame.file.clear());
    frames
}

/// Removes the common suffix of a reported path and a repository path, and returns the remaining directories of each.
fn roots_of(reported: &str, own: &str) -> (Vec<String>, Vec<String>) {
    let parts = |path: &str| path.split(['/', '\\']).map(str::to_owned).collect::<Vec<_>>();
    let (mut reported, mut own) = (parts(reported), parts(own));
    while !own.is_empty() && reported.last() == own.last() {
        reported.pop();
        own.pop();
    }
    (reported, own)
}
