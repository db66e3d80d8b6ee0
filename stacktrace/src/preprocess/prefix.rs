//! Removes the prefix that a log or a mail client adds to every line.
//!
//! There is no list of known log layouts. Any text before a frame is treated as a prefix if a nearby line starts in the
//! same way.

use std::collections::HashMap;

use crate::formats;
use crate::formats::python;

const MAX_PREFIX_BYTES: usize = 256;
/// The maximum number of consecutive lines without the prefix, such as the output of another process, inside a prefixed
/// block.
const MAX_FOREIGN_LINES: usize = 4;

/// Removes log prefixes from the lines in and around each trace.
pub(crate) fn strip(lines: &mut [&str]) {
    group_by_service(lines);
    // The lines before `stripped_until` have had their prefix removed, or have none.
    let (mut stripped_until, mut next) = (0, 0);
    while next < lines.len() {
        let line = lines[next];
        let Some(start) = formats::frame_start(line) else {
            next += 1;
            continue;
        };
        let prefix = line[..start].trim();
        let mut end = next + 1;
        if prefix.is_empty() {
            stripped_until = end;
        } else if prefix.len() <= MAX_PREFIX_BYTES && !python::pytest::is_margin(prefix, &lines[..next]) {
            let prefix_pattern = PrefixPattern::of(prefix);
            let (earlier, later) = lines.split_at_mut(next);
            let lines_before = prefix_pattern.strip_run(earlier[stripped_until..].iter_mut().rev());
            let lines_after = prefix_pattern.strip_run(later[1..].iter_mut());
            if lines_before + lines_after > 0 {
                lines[next] = &line[line[..start].trim_end().len()..];
                end += lines_after;
                stripped_until = end;
            }
        }
        next = end;
    }
}

/// Groups the lines of a Docker Compose log by service, keeping their order. Compose interleaves its services' output.
fn group_by_service(lines: &mut [&str]) {
    for log in lines.chunk_by_mut(|a, b| service(a).is_some() && service(b).is_some()) {
        let mut order = HashMap::new();
        log.sort_by_cached_key(|line| {
            let next = order.len();
            *order.entry(service(line)).or_insert(next)
        });
    }
}

/// Returns the service name in `name | text`.
fn service(line: &str) -> Option<&str> {
    let (name, rest) = line.split_once(' ')?;
    (name.starts_with(char::is_lowercase) && rest.trim_start().starts_with('|')).then_some(name)
}

/// A pattern for prefixes, derived from one example.
struct PrefixPattern<'a> {
    example: &'a str,
    /// Whether the words may differ from the example's. A prefix with digits and punctuation is a log stamp, whose
    /// month, level and thread change from line to line.
    words_vary: bool,
}

impl<'a> PrefixPattern<'a> {
    fn of(example: &'a str) -> PrefixPattern<'a> {
        let has_punctuation = example.contains(|character: char| character.is_ascii_punctuation());
        PrefixPattern {
            example,
            words_vary: has_punctuation && example.contains(|c: char| c.is_ascii_digit()),
        }
    }

    /// Strips the prefix from a run of lines. Returns the number of lines up to and including the last one stripped.
    fn strip_run<'l, 't: 'l>(&self, lines: impl Iterator<Item = &'l mut &'t str>) -> usize {
        let mut reach = 0;
        for (index, line) in lines.enumerate() {
            if index > reach + MAX_FOREIGN_LINES {
                break;
            }
            if let Some(rest) = self.remove_from(line) {
                *line = rest;
                reach = index + 1;
            }
        }
        reach
    }

    fn remove_from<'t>(&self, line: &'t str) -> Option<&'t str> {
        let (mut example, mut rest) = (self.example, line);
        while !example.is_empty() {
            let (wanted, found) = (take_token(&mut example), take_token(&mut rest));
            let alike = |class: fn(char) -> bool| wanted.starts_with(class) && found.starts_with(class);
            // On a page with numbered lines, the prefix is a different number on each line.
            let are_numbers = [wanted, found].iter().all(|word| word.parse::<u32>().is_ok());
            if wanted != found && !are_numbers && !(self.words_vary && alike(char::is_alphanumeric)) {
                return None;
            }
        }
        // A line that starts with a frame has no prefix.
        let is_bare_frame = formats::frame_start(line).is_some_and(|start| line[..start].trim().is_empty());
        (!is_bare_frame).then_some(rest)
    }
}

/// Takes the next word or punctuation mark, skipping whitespace. A name such as `pool-1` is one word.
fn take_token<'t>(text: &mut &'t str) -> &'t str {
    let rest = text.trim_start();
    let length = match rest.chars().next() {
        Some(first) if first.is_alphanumeric() => {
            rest.find(|c: char| !c.is_alphanumeric() && c != '-' && c != '_').unwrap_or(rest.len())
        }
        first => first.map_or(0, char::len_utf8),
    };
    *text = &rest[length..];
    &rest[..length]
}
