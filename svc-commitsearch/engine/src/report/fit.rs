//! Checks whether the line numbers of a trace match a commit.
//!
//! A false alarm would make the user look for another revision. So any difference that a compiler or a runtime could
//! explain counts as a match.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::fmt;

use gix::ObjectId;
use inquest_source::{Definition, Function, Language, Lexed, ParsedFile};
use inquest_stacktrace::{Frame, short_name};
use inquest_text::decode;

use super::ownership::Tree;
use super::{Report, quotes};
use crate::error::Result;
use crate::limits::MAX_TEXT_FILE_BYTES;
use crate::{CommitId, Repository};

/// The most distinct frames that are checked, starting with the innermost.
const MAX_FRAMES: usize = 32;
/// The most tags, and the most bytes of source, that are read when searching for a matching tag.
const MAX_TAGS: usize = 300;
const MAX_SEARCHED_BYTES: usize = 8 << 20;
const MAX_SHOWN_BYTES: usize = 80;
/// The most functions that are visited when checking whether a function may have been inlined.
const MAX_CALLEES: usize = 200;

/// How the lines of a trace contradict a commit.
#[derive(Clone, Debug)]
pub struct LineMismatch {
    /// One description for each frame that does not match, innermost first. There is at least one.
    pub problems: Vec<String>,
    /// How many frames were checked.
    pub frame_count: usize,
    /// The tags that all checked frames match, highest version first. Not every tag is tried.
    pub fitting_tags: Vec<String>,
}

impl LineMismatch {
    /// Describes the mismatch in sentences. `bad` is the user's name for the commit.
    pub fn describe(&self, bad: &str) -> impl fmt::Display {
        let more = match self.problems.len() - 1 {
            0 => String::new(),
            count => {
                format!(" ({} of the {} frames in the repository do not fit)", count + 1, self.frame_count)
            }
        };
        let advice = match &self.fitting_tags[..] {
            [] => "The report may come from another revision.".to_owned(),
            [tag] => format!("They fit the tag {tag}."),
            [newest, oldest] => format!("They fit the tags {oldest} and {newest}."),
            [newest, .., oldest] => {
                format!("They fit {} tags from {oldest} to {newest}.", self.fitting_tags.len())
            }
        };
        format!("The trace's lines do not fit {bad}: {}{more}. {advice}", self.problems[0])
    }
}

/// A frame in the repository's own code.
struct Site<'a> {
    frame: &'a Frame,
    /// The path of the frame's file, in the commit in which the frame was located.
    path: String,
    /// The line number, counted from 0.
    line: usize,
    quote: Option<&'a str>,
}

/// Checks sites against several commits, reading each version of a file only once.
struct Checker<'a> {
    repository: &'a Repository,
    files: HashMap<ObjectId, File>,
    read_bytes: usize,
}

struct File {
    path: String,
    text: String,
    lexed: OnceCell<Vec<Function>>,
    parsed: OnceCell<ParsedFile>,
}

impl Repository {
    /// Checks whether the report's lines contradict the commit: a line is past the end of its file or outside its
    /// function, or the trace quotes different source code. Only frames in this repository are checked.
    pub fn line_mismatch(&self, report: Report, commit: CommitId) -> Result<Option<LineMismatch>> {
        let (sites, mut checker) = (self.sites(report, commit)?, Checker::new(self));
        let problems = checker.problems(&sites, commit)?;
        if problems.is_empty() {
            return Ok(None);
        }
        let mut fitting_tags = Vec::new();
        for tag in self.tag_names()?.into_iter().take(MAX_TAGS) {
            if checker.read_bytes > MAX_SEARCHED_BYTES {
                break;
            }
            // A partial clone may lack the files of an old tag. The mismatch is still reported.
            if self.tag_commit(&tag).is_some_and(|tagged| checker.fits(&sites, tagged).unwrap_or(false)) {
                fitting_tags.push(tag);
            }
        }
        Ok(Some(LineMismatch { problems, frame_count: sites.len(), fitting_tags }))
    }

    /// Whether a frame's line number matches the file `path` of the commit.
    pub(crate) fn fits_frame(&self, frame: &Frame, path: &str, commit: CommitId) -> Result<bool> {
        let Some(line) = frame.line.filter(|line| *line > 0) else { return Ok(true) };
        let site = Site { frame, path: path.to_owned(), line: line as usize - 1, quote: None };
        Ok(Checker::new(self).problems(&[site], commit)?.is_empty())
    }

    /// Whether the report's lines contradict `other`, and all of them match `commit`.
    pub(super) fn fits_rather_than(&self, report: Report, commit: CommitId, other: CommitId) -> Result<bool> {
        let (sites, mut checker) = (self.sites(report, other)?, Checker::new(self));
        Ok(!checker.problems(&sites, other)?.is_empty() && checker.fits(&sites, commit)?)
    }

    fn sites<'a>(&self, report: Report<'a>, commit: CommitId) -> Result<Vec<Site<'a>>> {
        let mut seen = HashSet::new();
        let frames = report.trace.iter().flat_map(|trace| &trace.frames);
        let frames = frames.filter_map(|frame| Some((frame, frame.line.filter(|line| *line > 0)?)));
        let frames: Vec<_> = frames
            .filter(|(frame, line)| !frame.file.is_empty() && seen.insert((&frame.file, *line)))
            .collect();
        if frames.is_empty() {
            return Ok(Vec::new());
        }
        let (tree, quotes, mut sites) = (Tree::new(self, commit)?, quotes::find(report.text), Vec::new());
        for (frame, line) in frames {
            let quote = quotes.get(&(&frame.file, line)).copied();
            sites.extend(tree.locate(frame)?.map(|path| Site {
                frame,
                path,
                line: line as usize - 1,
                quote,
            }));
            if sites.len() == MAX_FRAMES {
                break;
            }
        }
        Ok(sites)
    }
}

impl<'a> Checker<'a> {
    fn new(repository: &'a Repository) -> Self {
        Checker { repository, files: HashMap::new(), read_bytes: 0 }
    }

    fn problems(&mut self, sites: &[Site], commit: CommitId) -> Result<Vec<String>> {
        let (tree, mut problems) = (self.repository.commit(commit)?.tree, Vec::new());
        for site in sites {
            problems.extend(self.file(tree, site)?.and_then(|file| file.problem(site)));
        }
        Ok(problems)
    }

    /// Whether the commit has the file and the function of every site, and contradicts none of them.
    fn fits(&mut self, sites: &[Site], commit: CommitId) -> Result<bool> {
        let tree = self.repository.commit(commit)?.tree;
        for site in sites {
            let is_fit = |file: &File| file.problem(site).is_none() && !file.lacks_function(site);
            if !self.file(tree, site)?.is_some_and(is_fit) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Reads the site's file from a tree. Projects move their code into and out of `src`, so both paths are tried.
    fn file(&mut self, tree: ObjectId, site: &Site) -> Result<Option<&File>> {
        let moved = site.path.split_once('/').map_or(&*site.path, |(_, rest)| rest);
        for path in [&site.path, moved, &format!("src/{}", site.path)] {
            let Some(blob) = self.repository.find_file(tree, path)? else { continue };
            if !self.files.contains_key(&blob) {
                if self.repository.size(blob)? > MAX_TEXT_FILE_BYTES {
                    return Ok(None);
                }
                let text = decode(&self.repository.blob(blob)?).into_owned();
                self.read_bytes += text.len();
                self.files.insert(
                    blob,
                    File { path: path.to_owned(), text, lexed: OnceCell::new(), parsed: OnceCell::new() },
                );
            }
            return Ok(self.files.get(&blob));
        }
        Ok(None)
    }
}

impl File {
    fn problem(&self, site: &Site) -> Option<String> {
        let (path, number) = (&self.path, site.line + 1);
        let Some(line) = self.text.lines().nth(site.line) else {
            let count = self.text.lines().count();
            // Kotlin gives inlined code line numbers past the end of the file. A file whose lines end in carriage
            // returns is counted here as a single line.
            let is_explained = path.ends_with(".kt") || count <= 1;
            return (!is_explained)
                .then(|| format!("{path} has {count} lines, but the trace is at line {number}"));
        };
        if let Some(quote) = site.quote {
            let shown = |text: &str| match text.trim() {
                "" => "empty".to_owned(),
                code => format!("`{}`", &code[..code.floor_char_boundary(MAX_SHOWN_BYTES)]),
            };
            let differs =
                || format!("{path}:{number} is {}, but the trace quotes {}", shown(line), shown(quote));
            return (!quotes::agrees(quote, line)).then(differs);
        }
        let name = short_name(&site.frame.function);
        let language = Language::of(path, self.text.as_bytes()).filter(|_| !name.is_empty())?;
        // The lexer confirms nearly every matching frame, so few files need to be parsed.
        let lexed = self.lexed.get_or_init(|| Lexed::new(path, self.text.as_bytes()).functions());
        let holds_line = |function: &Function| function.name == name && function.lines.contains(&site.line);
        if lexed.iter().any(holds_line) || !self.text.contains(name) {
            return None;
        }
        let parsed = self.parsed.get_or_init(|| ParsedFile::new(path, &self.text));
        // If the function has overloads, the message names the nearest one.
        let overloads = parsed.functions().iter().filter(|function| function.name == name);
        let named = overloads.min_by_key(|function| function.lines.start.abs_diff(site.line))?;
        let fits = parsed.functions_at(site.line).any(|function| function.name == name)
            || self.may_be_attributed(language, parsed, named, site.line, line.trim());
        let (first, last) = (named.lines.start + 1, named.lines.end);
        (!fits)
            .then(|| format!("{path}:{number} is not inside `{name}`, which is at lines {first} to {last}"))
    }

    /// Whether a frame can legitimately have the name of `named` although its line is outside that function.
    fn may_be_attributed(
        &self,
        language: Language,
        file: &ParsedFile,
        named: &Definition,
        line: usize,
        code: &str,
    ) -> bool {
        let around = file.functions_at(line).next();
        let is_constructor =
            named.scope.rsplit('.').next() == Some(&named.name) || named.name == "constructor";
        match language {
            // Field initialisers run in the constructor, and Go's variable initialisers run in `init`.
            _ if is_constructor || named.name == "init" => around.is_none_or(|it| it.name.is_empty()),
            // The bridge method for a generic method has the line number of its class.
            Language::Java => {
                code.starts_with('@')
                    || ["class ", "new ", "enum ", "interface "].iter().any(|word| code.contains(word))
            }
            // A function is named after the property through which it was called.
            Language::JavaScript | Language::TypeScript | Language::Tsx => {
                around.is_some_and(|it| it.name.is_empty())
            }
            Language::C | Language::Cpp | Language::Rust => {
                match file.functions_at(line).find(|it| !it.name.is_empty()) {
                    // Symbols without inlining information report the callee's line under the caller's name.
                    Some(callee) => is_called_by(file, &callee.name, named),
                    // Code that a macro or a derive expands to has the line number of the macro.
                    None => {
                        code.starts_with('#')
                            || language == Language::Rust && self.text.contains("macro_rules!")
                    }
                }
            }
            // The parser does not list properties, accessors or methods that are defined at run time.
            Language::CSharp | Language::Ruby => around.is_none(),
            _ => false,
        }
    }

    /// Whether the frame names a function that does not occur in the file at all.
    fn lacks_function(&self, site: &Site) -> bool {
        let name = short_name(&site.frame.function);
        name.bytes().all(inquest_source::is_word) && !self.text.contains(name)
    }
}

/// Whether `caller` calls `callee`, directly or through other functions of the file.
fn is_called_by(file: &ParsedFile, callee: &str, caller: &Definition) -> bool {
    let (mut pending, mut seen) = (vec![caller.name.as_str()], HashSet::new());
    while let Some(name) = pending.pop().filter(|_| seen.len() < MAX_CALLEES) {
        let mut bodies = file.functions().iter().filter(|function| function.name == name).peekable();
        if bodies.peek().is_some() && seen.insert(name) {
            pending
                .extend(bodies.flat_map(|it| it.lines.clone()).flat_map(|line| file.statement(line).calls));
        }
        if name == callee {
            return true;
        }
    }
    false
}
