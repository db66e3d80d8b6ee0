//! Parses the lines above a PHP trace: the exception's class, its message and the location that threw it.

use std::sync::LazyLock;

use regex::Regex;

use crate::reader::Parsed;
use crate::reader::lines::{lookup_phrase, value_after};
use crate::text::{field, pattern};
use crate::{Format, Frame, Trace};

const FATAL_KINDS: [(&str, &str); 6] = [
    ("Allowed memory size of", "out-of-memory"),
    ("Out of memory", "out-of-memory"),
    ("Maximum call stack size", "stack-overflow"),
    ("Maximum function nesting level", "stack-overflow"),
    ("detected a possible infinite loop", "stack-overflow"),
    ("Maximum execution time", "timeout"),
];

/// Matches the class in the headings of PHP, Monolog and PHP 5. `ANY_CLASS` is the fallback for any word that is named
/// like an exception.
static CLASS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?:Uncaught (?:PHP )?(?:Exception:? )?|^[ \t]*Next )([A-Z\\][A-Za-z0-9_\\]*)(?:: | in )",
        r"|\[object\] \(([A-Za-z0-9_\\]+)\(code: [^)]*\): ",
        r"|xception '([A-Za-z0-9_\\]+)'(?: with message)? ",
    ))
});
static ANY_CLASS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?:^|[ \t"(])((?:[A-Za-z_\\][A-Za-z0-9_\\]*)?(?:Exception|Error)): "#));
/// Matches the location as PHP, Monolog, Symfony, Drupal and MediaWiki write it.
static SITE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?:.*[ \t])?(?:(?:in|at|from) (?<file>(?:/|[A-Za-z]:[\\/]|phar:|\\/).*?|[^ ]+\.[a-z]+)(?::| on line | line |\()(?<line>[0-9]+)",
        r"|\(line (?<drupal_line>[0-9]+) of (?<drupal_file>[^)]+))",
    ))
});
static ERROR: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(PHP )?((?:[Ff]atal|Parse) error|Warning|Notice|Deprecated): +"));
static TAG: LazyLock<Regex> = LazyLock::new(|| pattern(r"</?b>|<br ?/?>|\*\*"));
/// The kind of a warning, a notice or a deprecation.
pub(crate) const WARNING: &str = "warning";

#[derive(Clone, Default)]
pub(super) struct Heading {
    pub(super) kind: String,
    pub(super) message: String,
    pub(super) site: Frame,
    /// Whether this is the copy of the error on the page. PHP first logs an error with the prefix `PHP`, and then
    /// displays it without the prefix.
    is_displayed: bool,
}

impl Heading {
    /// Finds the heading among the lines above a trace. Its message may have any number of lines.
    pub(super) fn among(lines: &[&str]) -> Heading {
        let lines: Vec<_> = lines.iter().map(|line| TAG.replace_all(line, "")).collect();
        let lines: Vec<&str> = lines.iter().map(AsRef::as_ref).collect();
        let named = |find: fn(&str) -> Option<Heading>| {
            lines.iter().enumerate().rev().find_map(|(at, line)| Some((at, find(line)?)))
        };
        let Some((start, mut heading)) =
            named(|line| Heading::of_exception(line).or_else(|| Heading::of_error(line)))
                .or_else(|| named(Heading::of_any_class))
        else {
            return Heading::of_fields(&lines);
        };
        heading.site =
            lines[start..].iter().rev().find_map(|line| site(line)).map_or(heading.site, |(_, site)| site);
        heading
    }

    /// Reads `PHP Fatal error:  message in file on line 3`.
    pub(super) fn of_error(line: &str) -> Option<Heading> {
        if !line.contains(" on line ") && !line.contains("Uncaught ") {
            return None;
        }
        let line = TAG.replace_all(line, "");
        let found = ERROR.captures(&line)?;
        let text = &line[found.get(0)?.end()..];
        site(text).filter(|(_, site)| {
            found.get(1).is_some() || site.file.contains(".ph") || site.file.ends_with(".inc")
        })?;
        let kind = match &found[2] {
            "Parse error" => "ParseError",
            "Fatal error" | "fatal error" => "fatal-error",
            _ => WARNING,
        };
        Heading::of_exception(&line).or_else(|| Some(Heading::new(kind, text, &line)))
    }

    fn of_exception(line: &str) -> Option<Heading> {
        let found = CLASS.captures(line)?;
        let class = found.iter().skip(1).flatten().next()?;
        Some(Heading::new(class.as_str(), &line[found.get(0)?.end()..], line))
    }

    fn of_any_class(line: &str) -> Option<Heading> {
        let found = ANY_CLASS.captures(line)?;
        Some(Heading::new(&found[1], &line[found.get(0)?.end()..], line))
    }

    /// Reads a heading with one field on each line, as Slim and other frameworks print it.
    fn of_fields(lines: &[&str]) -> Heading {
        let value = |prefix| value_after(lines, prefix).unwrap_or_default();
        let site =
            Frame { file: field(value("File: ")), line: value("Line: ").parse().ok(), ..Frame::default() };
        Heading {
            kind: unescaped(value("Type: ")),
            message: field(value("Message: ")),
            site,
            is_displayed: false,
        }
    }

    fn new(kind: &str, text: &str, line: &str) -> Heading {
        let (message, site) = site(text).unwrap_or((text, Frame::default()));
        let kind = unescaped(lookup_phrase(&FATAL_KINDS, message).unwrap_or(kind).trim_start_matches('\\'));
        let is_displayed = ERROR.captures(line).is_some_and(|found| found.get(1).is_none());
        let unquoted =
            ['\'', '"'].iter().find_map(|quote| message.strip_prefix(*quote)?.strip_suffix(*quote));
        Heading { kind, message: unescaped(unquoted.unwrap_or(message)), site, is_displayed }
    }

    pub(super) fn is_warning(&self) -> bool {
        self.kind == WARNING
    }

    pub(super) fn build_trace(&self, frames: Vec<Frame>, lines: usize) -> Parsed {
        let trace = Trace {
            format: Format::Php,
            kind: self.kind.clone(),
            message: self.message.clone(),
            frames,
            ..Trace::default()
        };
        Parsed { trace, lines, form_order: u8::from(self.is_displayed) }
    }
}

/// Reads the `thrown in file on line 3` that ends an uncaught exception.
pub(super) fn thrown_at(line: &str) -> Option<Frame> {
    line.trim_start()
        .starts_with("thrown in ")
        .then(|| site(&TAG.replace_all(line, "")).map(|(_, site)| site))?
}

/// Returns the text before the last location in a text, and that location.
fn site(text: &str) -> Option<(&str, Frame)> {
    let found = SITE.captures(text)?;
    let (file, line) = (
        found.name("file").or(found.name("drupal_file"))?,
        found.name("line").or(found.name("drupal_line"))?,
    );
    let head = text[..file.start().min(line.start())].trim_end();
    let head = head.rsplit_once(' ').map_or("", |(head, _)| head);
    Some((
        head,
        Frame { file: unescaped(file.as_str()), line: line.as_str().parse().ok(), ..Frame::default() },
    ))
}

/// Undoes escaping: logs double each backslash, and JSON may put a backslash before each slash.
pub(super) fn unescaped(text: &str) -> String {
    field(&text.replace("\\\\", "\\").replace("\\/", "/"))
}
