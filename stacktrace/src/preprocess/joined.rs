//! Splits a line that contains several frames. Mail programs, chats and web pages often drop the line breaks.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::pattern;

static JAVA: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"[ \t](?:at [^ \t(]+\.[^ \t(]+\([^()]*\)|Caused by: |Suppressed: |\.\.\. [0-9]+ more)")
});
static NODE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"[ \t]at (?:async |new )?(?:[^ ()]+ (?:\[as [^ ]+ )?\((?:[^()]+:[0-9]+|<anonymous>|native)\)",
        r"|(?:/|[a-z-]+:)[^ ()]+:[0-9]+:[0-9]+|[^ ()]+\.js:[0-9]+)",
    ))
});
static PHP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r" (?:#[0-9]+ (?:[^ ]+\([0-9]+\): |\[internal function\]|\{main\})|Stack trace:|thrown in |Next [A-Z\\])",
    )
});
static GO: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"goroutine [0-9]+ \[[^\]]+\]: |[ \t][^ \t]+\.(?:go|s):[0-9]+(?: \+0x[0-9a-f]+)?")
});

/// Splits `line` into the original lines. `next` is the line that follows it.
pub(crate) fn split<'t>(line: &'t str, next: Option<&str>) -> impl Iterator<Item = &'t str> {
    let mut from = 0;
    let ends = breaks(line, next).into_iter().chain([line.len()]);
    ends.map(move |to| &line[std::mem::replace(&mut from, to)..to])
}

/// Returns the offsets at which line breaks were lost.
fn breaks(line: &str, next: Option<&str>) -> Vec<usize> {
    let starts = |form: &Regex| form.find_iter(line).map(|found| found.start() + 1).collect();
    let is_frame = |line: &str| line.trim_start().starts_with("at ");
    let has_several = |form: &Regex| {
        let mut frames = form.find_iter(line).filter(|found| is_frame(found.as_str()));
        frames.nth(usize::from(!line.starts_with("at "))).is_some()
    };
    if !line.contains('(') {
        return Vec::new();
    }
    // If the next line is a frame, frames inside this line are only part of the exception's message.
    if line.trim_start().contains(" at ") || line.contains(")\tat ") {
        let is_text = !is_frame(line) && next.is_some_and(is_frame);
        if !is_text && has_several(&JAVA) {
            return starts(&JAVA);
        } else if !is_text && !line.contains("eval at ") && has_several(&NODE) {
            return starts(&NODE);
        }
    }
    if line.contains(" #1 ") && line.contains("#0 ") && line.contains(".php") {
        starts(&PHP)
    } else if line.contains(" [running]: ") && line.contains(".go:") {
        GO.find_iter(line).flat_map(|found| [found.start(), found.end()]).collect()
    } else {
        Vec::new()
    }
}
