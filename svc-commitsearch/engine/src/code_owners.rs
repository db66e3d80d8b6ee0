//! Parses a CODEOWNERS file, in the syntax of GitHub and GitLab.

use std::collections::BTreeMap;

use gix::bstr::ByteSlice;
use gix::glob::wildmatch;

use crate::error::Result;
use crate::{CommitId, Repository};

/// Where to look for the file. The first path that exists is used.
const LOCATIONS: [&str; 4] = [".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS"];
/// Limits on the total length of all paths and on the number of rules. Further files and rules are ignored.
const MAX_PATH_BYTES: usize = 4 << 20;
const MAX_RULES: usize = 5000;

/// The rules under one GitLab section heading. A file gets the owners of the last matching rule in each section.
#[derive(Default)]
struct Section {
    default_owners: Vec<String>,
    rules: Vec<Rule>,
}

struct Rule {
    /// The pattern's prefix before the first wildcard, which quickly rules out most files.
    start: String,
    /// Glob patterns that match the path itself, the files below it, or both.
    patterns: Vec<String>,
    owners: Vec<String>,
}

impl Repository {
    /// Groups a commit's files by their owners. Returns `None` if the commit has no CODEOWNERS file.
    pub fn files_by_owners(&self, commit: CommitId) -> Result<Option<BTreeMap<Vec<String>, Vec<String>>>> {
        let found =
            LOCATIONS.iter().find_map(|path| self.read_source(commit, path).transpose()).transpose()?;
        let Some(sections) = found.map(|bytes| sections(&inquest_text::decode(&bytes))) else {
            return Ok(None);
        };
        let (mut groups, mut bytes) = (BTreeMap::<_, Vec<String>>::new(), 0);
        for file in self.files(commit)? {
            bytes += file.len();
            if bytes > MAX_PATH_BYTES {
                break;
            }
            let mut owners: Vec<String> =
                sections.iter().flat_map(|it| it.owners_of(&file)).cloned().collect();
            owners.sort();
            owners.dedup();
            groups.entry(owners).or_default().push(file);
        }
        Ok(Some(groups))
    }
}

fn sections(text: &str) -> Vec<Section> {
    let mut sections = vec![Section::default()];
    let lines =
        text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    for line in lines.take(MAX_RULES) {
        let line = line.replace("\\ ", "\0");
        let words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
        let owners = || words.clone().skip(1).filter(|word| word.contains('@')).map(str::to_owned).collect();
        if line.trim_start_matches('^').starts_with('[') {
            sections.push(Section { default_owners: owners(), rules: Vec::new() });
        } else if let Some((section, pattern)) = sections.last_mut().zip(words.clone().next()) {
            section.rules.push(Rule::new(&pattern.replace('\0', " "), owners()));
        }
    }
    sections
}

impl Section {
    fn owners_of(&self, file: &str) -> &[String] {
        match self.rules.iter().rfind(|rule| rule.matches(file)) {
            Some(rule) if rule.owners.is_empty() => &self.default_owners,
            Some(rule) => &rule.owners,
            None => &[],
        }
    }
}

impl Rule {
    /// A pattern that has a slash anywhere but at its end is anchored at the root. Other patterns match at any depth.
    fn new(pattern: &str, owners: Vec<String>) -> Rule {
        let anywhere = if pattern.trim_end_matches('/').contains('/') { "" } else { "**/" };
        let path = format!("{anywhere}{}", pattern.trim_matches('/'));
        let patterns = match pattern {
            "/" => vec!["**".to_owned()],
            _ if pattern.ends_with('/') => vec![format!("{path}/**")],
            _ if pattern.ends_with("/*") => vec![path],
            _ => vec![format!("{path}/**"), path],
        };
        let start =
            patterns[patterns.len() - 1].split(['*', '?', '[', '\\']).next().unwrap_or_default().to_owned();
        Rule { start, patterns, owners }
    }

    fn matches(&self, file: &str) -> bool {
        let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
        file.starts_with(&self.start)
            && self
                .patterns
                .iter()
                .any(|it| wildmatch(it.as_bytes().as_bstr(), file.as_bytes().as_bstr(), mode))
    }
}
