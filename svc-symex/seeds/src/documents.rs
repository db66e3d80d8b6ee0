//! Collects texts that a program may accept: a repository's small files, parts of larger files, and the strings in its
//! tests.

use std::collections::{HashMap, HashSet};

use inquest_manifest::split;
use inquest_source::{Language, ShellInput, shell_commands};
use inquest_symex_search::{Document, extension, outer_statements};

use crate::files::{Files, is_auxiliary, is_native_code, is_shell_script, text_of};
use crate::literals;

const DOCUMENT_BYTES: std::ops::RangeInclusive<usize> = 3..=16 << 10;
/// A shorter file is not split into parts.
const MIN_DIVIDED_BYTES: usize = 256;
const MAX_PART_BYTES: usize = 2 << 10;
/// The limit on documents in one `Family`, so that no family crowds out the others.
const MAX_IN_FAMILY: usize = 4000;
const MAX_DOCUMENTS: usize = 40_000;
const MAX_BYTES: usize = 24 << 20;
/// Parsing is slow, so strings are taken from this much code at most.
const MAX_PARSED_BYTES: usize = 3 << 20;
/// Short texts in common syntaxes, separated by lines of `%%`.
const BUILTIN_TEXTS: &str = include_str!("builtin.txt");
/// The file name for a document that does not come from a file of its own.
const NAME_OF_STRING: &str = "input";

/// How a document was obtained.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Origin {
    Whole,
    Paragraph,
    Section,
    String,
    Builtin,
}

#[derive(Default)]
struct Collection<'a> {
    documents: Vec<Document>,
    seen: HashSet<Vec<u8>>,
    /// The id and document count of each family.
    families: HashMap<Family<'a>, (u32, usize)>,
    bytes: usize,
}

/// The key of a group of similar documents: their top-level directory, extension and origin.
type Family<'a> = (&'a str, Option<&'a str>, Origin);

pub(crate) fn find(files: &Files) -> Vec<Document> {
    let (mut found, mut parsed_bytes) = (Collection::default(), 0);
    for (path, content) in files.all().filter(|(path, _)| is_auxiliary(path) || !is_native_code(path)) {
        found.add(path, Origin::Whole, content);
        let Some(text) = text_of(content).filter(|_| !found.is_full()) else { continue };
        let is_script = is_shell_script(path, &text);
        if is_auxiliary(path) && (is_script || is_test_code(path)) && parsed_bytes < MAX_PARSED_BYTES {
            parsed_bytes += text.len();
            let strings = if is_script { strings_of_script(&text) } else { literals::strings(path, &text) };
            strings.iter().for_each(|string| found.add(path, Origin::String, string));
        }
        if text.len() >= MIN_DIVIDED_BYTES && !is_script {
            sections(&text).into_iter().for_each(|it| found.add(path, Origin::Section, it.as_bytes()));
            paragraphs(&text).into_iter().for_each(|it| found.add(path, Origin::Paragraph, it.as_bytes()));
        }
    }
    // Some projects have no example of their input language. Most languages resemble one of the built-in texts.
    BUILTIN_TEXTS.split("%%\n").for_each(|text| found.add(NAME_OF_STRING, Origin::Builtin, text.as_bytes()));
    found.documents
}

impl<'a> Collection<'a> {
    fn is_full(&self) -> bool {
        self.documents.len() >= MAX_DOCUMENTS || self.bytes >= MAX_BYTES
    }

    fn add(&mut self, path: &'a str, origin: Origin, content: &[u8]) {
        if self.is_full() || !DOCUMENT_BYTES.contains(&content.len()) || self.seen.contains(content) {
            return;
        }
        let (directory, name) = split(path);
        // In a name such as `t.split`, the suffix is not a real extension, and would create a family with one member.
        let kind = extension(name).filter(|_| name.find('.').is_some_and(|dot| dot > 2));
        let key = (directory.split('/').next().unwrap_or_default(), kind, origin);
        let next = self.families.len() as u32;
        let (family, count) = self.families.entry(key).or_insert((next, 0));
        if *count < MAX_IN_FAMILY {
            *count += 1;
            self.bytes += content.len();
            self.seen.insert(content.to_vec());
            let name = if origin == Origin::String { NAME_OF_STRING } else { name }.to_owned();
            self.documents.push(Document { name, family: *family, content: content.to_vec() });
        }
    }
}

fn is_test_code(path: &str) -> bool {
    matches!(Language::of(path, b""), Some(Language::C | Language::Cpp | Language::Python | Language::Ruby))
}

/// The here-documents of a shell script, and its arguments that are more than a simple word.
fn strings_of_script(text: &str) -> Vec<Vec<u8>> {
    let mut strings = Vec::new();
    for command in shell_commands(text) {
        strings.extend(command.words.into_iter().filter(|word| word.contains([' ', '\n', '(', '{', '['])));
        if let ShellInput::Text(text) = command.input {
            strings.push(text);
        }
    }
    strings.into_iter().map(String::into_bytes).collect()
}

/// Splits a text at code fences and horizontal rules, which separate the cases in manuals and test suites.
fn sections(text: &str) -> Vec<&str> {
    let is_rule = |line: &str| {
        let is_drawn = |mark: char| line.len() >= 3 && line.chars().all(|it| it == mark);
        line == "." || line.starts_with("```") || line.starts_with("~~~") || "-=%#".chars().any(is_drawn)
    };
    let (mut sections, mut start, mut at) = (Vec::new(), 0, 0);
    for line in text.split_inclusive('\n') {
        if is_rule(line.trim()) {
            sections.push(&text[start..at]);
            start = at + line.len();
        }
        at += line.len();
    }
    sections.push(&text[start..]);
    sections.retain(|section| section.len() <= MAX_PART_BYTES);
    sections
}

/// Splits a text at blank lines, except those inside brackets or an indented block.
fn paragraphs(text: &str) -> Vec<&str> {
    let mut runs = outer_statements(text.as_bytes());
    runs.dedup_by(|next, run| {
        let joins =
            !text.as_bytes()[run.end..next.start].contains(&b'\n') && next.end - run.start <= MAX_PART_BYTES;
        if joins {
            run.end = next.end;
        }
        joins
    });
    let mut paragraphs = Vec::new();
    for run in runs.into_iter().filter_map(|run| text.get(run)) {
        match run.len() <= MAX_PART_BYTES {
            true => paragraphs.push(run),
            false => paragraphs.extend(run.split_inclusive("\n\n").filter(|it| it.len() <= MAX_PART_BYTES)),
        }
    }
    paragraphs
}
