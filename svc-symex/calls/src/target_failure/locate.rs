//! Finds a report's frames in the repository's files.

use std::collections::{HashMap, HashSet};

use inquest_manifest::Tree;
use inquest_source::ParsedFile;
use inquest_stacktrace::{Frame, PathIndex, Trace};

use super::{Exception, TargetFailure, is_scrubbed};
use crate::{Dialect, message};

/// A source line of this length may be truncated: reports cut lines at 512 bytes, including the indentation.
const MAX_WHOLE_LINE_BYTES: usize = 400;

impl TargetFailure {
    /// Matches a report to the repository's files. Returns `None` if no frame of the report is in the repository.
    pub fn new(report: &Trace, tree: &impl Tree, dialect: &dyn Dialect) -> Option<Self> {
        let index = PathIndex::new(tree.paths().iter().filter(|path| !dialect.is_test(path)));
        let mut files = SourceFiles { read: &|path| tree.read(path), dialect, parsed: HashMap::new() };
        let mut exceptions = Vec::new();
        for (stack, trace) in report.exceptions() {
            let locate = |(depth, frame): (usize, &Frame)| {
                let source = report.context.of_frame(stack, depth).map_or("", |context| &context.source);
                index
                    .resolve(frame)
                    .candidates()
                    .into_iter()
                    .find_map(|path| files.locate(frame, source, path))
            };
            let mut own: Vec<_> = trace.frames.iter().enumerate().map(locate).collect();
            // A test may call `main` directly, so a top-level line that only calls `main` is not part of the failure.
            if let [_, .., outermost] = &mut own.iter_mut().filter(|it| it.is_some()).collect::<Vec<_>>()[..]
            {
                outermost.take_if(|frame| {
                    frame.function == dialect.top_level() && dialect.is_launch(files.code_of(frame))
                });
            }
            exceptions.extend(own.iter().any(Option::is_some).then_some(Exception { stack, trace, own }));
        }
        let mut seen = HashSet::new();
        let frames =
            exceptions.last()?.own.iter().flatten().filter(|it| seen.insert((&it.file, &it.function)));
        let constants = frames.flat_map(|frame| files.constants_of(frame)).collect();
        let attributes = files.attributes_of(exceptions.last()?.own.iter().flatten().next()?);
        Some(Self { report: report.clone(), exceptions, constants, attributes })
    }
}

struct SourceFiles<'t> {
    read: &'t dyn Fn(&str) -> Option<String>,
    dialect: &'t dyn Dialect,
    parsed: HashMap<String, (String, ParsedFile)>,
}

impl SourceFiles<'_> {
    fn get(&mut self, path: &str) -> &(String, ParsedFile) {
        self.parsed.entry(path.to_owned()).or_insert_with(|| {
            let text = (self.read)(path).unwrap_or_default();
            let parsed = ParsedFile::new(path, &text);
            (text, parsed)
        })
    }

    /// Returns the frame with this file's path and line, if the file contains the frame's code. A matching file name is
    /// not enough: an application's `app.py` is often not the repository's `app.py`.
    fn locate(&mut self, frame: &Frame, source: &str, path: &str) -> Option<Frame> {
        let dialect = self.dialect;
        let (text, parsed) = self.get(path);
        let is_named = |name: &str| name == frame.function;
        // The code of a module, class body, lambda or comprehension is not inside a function with the frame's name.
        let is_defined = parsed.functions().iter().any(|function| is_named(&function.name));
        let is_nameless = dialect.is_nameless(&frame.function, text);
        let is_inside = |line: usize| match frame.function == dialect.top_level() {
            true => parsed.functions_at(line).all(|function| function.lines.start == line),
            false => (is_nameless && !is_defined) || parsed.functions_at(line).any(|it| is_named(&it.name)),
        };
        let (source, reported) =
            (source.lines().next().unwrap_or_default().trim(), frame.line.unwrap_or(0) as usize);
        // If the source line was scrubbed or truncated, only its number can be compared.
        let is_changed = source.len() >= MAX_WHOLE_LINE_BYTES || is_scrubbed(source);
        let has_source = !source.is_empty() && !is_changed;
        let fits = |(index, code): &(usize, &str)| {
            let is_same = if has_source {
                code.trim() == source
            } else {
                index + 1 == reported && !code.trim().is_empty()
            };
            is_same && is_inside(*index)
        };
        let line = text
            .lines()
            .enumerate()
            .filter(fits)
            .map(|(index, _)| index + 1)
            .min_by_key(|it| it.abs_diff(reported));
        let shares_directory =
            path.rsplit('/').zip(frame.file.rsplit(['/', '\\'])).take_while(|(a, b)| a == b).count() > 1;
        (line.is_some() || (is_defined && (shares_directory || frame.line.is_none()))).then(|| Frame {
            file: path.to_owned(),
            line: line.map(|it| it as u32),
            ..frame.clone()
        })
    }

    fn code_of(&mut self, frame: &Frame) -> &str {
        let (text, _) = self.get(&frame.file);
        frame.line.and_then(|line| text.lines().nth(line as usize - 1)).unwrap_or_default()
    }

    fn attributes_of(&mut self, frame: &Frame) -> Vec<String> {
        let names =
            self.code_of(frame).split('.').skip(1).filter_map(|rest| message::words(rest).first().copied());
        names.filter(|name| !name.starts_with(char::is_numeric)).map(str::to_owned).collect()
    }

    fn constants_of(&mut self, frame: &Frame) -> Vec<String> {
        const MAX_BYTES: usize = 60;
        let (_, parsed) = self.get(&frame.file);
        let function = frame.line.and_then(|line| parsed.functions_at(line as usize - 1).last());
        let literals = function.into_iter().flat_map(|function| parsed.literals(function.lines.clone()));
        literals
            .filter(|it| it.text.len() <= MAX_BYTES && !it.text.contains('\n'))
            .map(|it| it.text.to_owned())
            .collect()
    }
}
