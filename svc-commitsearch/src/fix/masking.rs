//! The `hiding` check, which detects a change that masks the failure without fixing it.
//!
//! The check disables new code that could mask a failure: an exit, a return that leaves dead code, or a handler that
//! does nothing. If the reproducer then fails again, the fault is still there. Such code in unrelated parts of the
//! change does not make the check fail.

use std::sync::LazyLock;

use inquest_commitsearch_engine::{CommitId, Edits, TextChange};
use inquest_proto::v1::StageOutcome;
use inquest_source::Language;
use regex::Regex;

use super::{Checker, StepResult};
use crate::proof::{Expected, Halt, RunStatus, last_exception};

macro_rules! pattern {
    ($text:expr) => {{
        static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new($text).expect("the pattern is valid"));
        &*PATTERN
    }};
}
pub(super) use pattern;

/// A regular expression for empty values, such as `None`, `0` and `[]`.
const BLANK: &str = r#"(?:None|null|NULL|nullptr|nil|undefined|[Ff]alse|0|b?""|b?''|\[\]|\{\}|\(\))"#;

/// What the check knows in addition to the changed file.
struct Context<'a> {
    /// The unqualified names of the reported exception and of the exceptions chained to it, with a space around each.
    exceptions: &'a str,
    /// The file's text before the bug.
    before: &'a str,
    restores_output: Option<bool>,
}

/// A new line of code that could mask the failure.
struct MaskingCode {
    /// The line number, counted from 0.
    line: usize,
    /// What the line does, as a phrase that can follow "it".
    action: &'static str,
    /// A replacement for the line that disables it.
    disabled: String,
}

impl Checker<'_, '_> {
    pub(super) fn check_masking(&mut self, fixed: CommitId) -> Result<StepResult, Halt> {
        self.compare_output(fixed)?;
        let repository = self.tester.bug.repository;
        let reported =
            self.tester.expected.iter().flat_map(Expected::traces).next().cloned().unwrap_or_default();
        let failure = last_exception(&reported);
        let kinds = [&reported.kind].into_iter().chain(reported.related.iter().map(|it| &it.title));
        let names =
            kinds.filter_map(|kind| kind.rsplit(|it: char| !it.is_ascii_alphanumeric() && it != '_').next());
        let exceptions = &format!(" {} ", names.collect::<Vec<_>>().join(" "));
        let (mut edits, mut locations) = (Edits::new(), Vec::new());
        for change in repository.source_changes(self.tester.bug.bad, fixed)? {
            let before = self
                .before
                .and_then(|before| repository.text_at(before, &change.path).ok()?)
                .unwrap_or_default();
            let mut lines: Vec<String> = change.new.lines().map(str::to_owned).collect();
            let masking_code = masking_code(
                &change,
                &Context { exceptions, before: &before, restores_output: self.restores_output },
            );
            for MaskingCode { line, action, disabled } in &masking_code {
                lines[*line].clone_from(disabled);
                let is_on_stack = failure.frames.iter().any(|frame| frame.file == change.path);
                locations.push((!is_on_stack, format!("{action} at {}:{}", change.path, line + 1)));
            }
            edits.extend(
                (!masking_code.is_empty())
                    .then(|| (change.path, Some((lines.join("\n") + "\n").into_bytes()))),
            );
        }
        let nothing = StageOutcome::succeeded("no new exit or handler hides the failure");
        let Some((_, location)) = locations.iter().min_by_key(|(is_far, _)| *is_far) else {
            return Ok(nothing.into());
        };
        let disabled = repository.draft(fixed, &edits)?;
        let judged_run = self.tester.run_until_decided(disabled, self.passes_needed())?;
        Ok(match judged_run.status {
            RunStatus::Pass => nothing.into(),
            RunStatus::BrokenBuild => {
                StageOutcome::partial(format!("it {location}, and cannot be built without that")).into()
            }
            RunStatus::Failure(_) | RunStatus::Inconclusive => StepResult {
                outcome: StageOutcome::failed(format!("it only hides the failure, since it {location}")),
                input: self.tester.inputs.first().cloned(),
                judged_run: Some(judged_run),
            },
        })
    }
}

fn masking_code(change: &TextChange, context: &Context) -> Vec<MaskingCode> {
    let Some(language) = Language::of(&change.path, change.new.as_bytes()) else { return Vec::new() };
    let file = File { change, lines: change.new.lines().collect(), language, context };
    let masking_at = |line: usize| {
        let exit = || file.without_exit(line).map(|it| ("exits early", it));
        let early = || file.without_return(line).map(|it| ("returns early", it));
        let handler = || file.without_handler(line).map(|it| ("swallows it", it));
        let (action, disabled) = exit().or_else(handler).or_else(early).filter(|_| !file.restores(line))?;
        Some(MaskingCode { line, action, disabled })
    };
    change.added.iter().cloned().flatten().filter_map(masking_at).collect()
}

struct File<'a> {
    change: &'a TextChange,
    lines: Vec<&'a str>,
    language: Language,
    context: &'a Context<'a>,
}

impl File<'_> {
    /// Whether a line and the next one only restore code that the file had before the bug.
    fn restores(&self, line: usize) -> bool {
        let own = [self.lines[line].trim(), self.lines.get(line + 1).map_or("", |it| it.trim())];
        let count = |text: &str| {
            let lines: Vec<&str> = text.lines().map(str::trim).collect();
            lines.windows(2).filter(|pair| **pair == own).count()
        };
        !self.context.before.is_empty() && (1..=count(self.context.before)).contains(&count(&self.change.new))
    }

    fn is_added(&self, line: usize) -> bool {
        self.change.added.iter().any(|run| run.contains(&line))
    }

    /// The line that opens the block containing `line`, judging by indentation.
    fn heading_of(&self, line: usize) -> Option<usize> {
        let depth = indentation(self.lines[line]).len();
        self.lines[..line].iter().rposition(|it| !it.trim().is_empty() && indentation(it).len() < depth)
    }

    /// Disables an exit on this line, unless the exit is legitimate. It is legitimate if the tests produce their output
    /// from before the bug or, where that is unknown, if it exits with an error status.
    fn without_exit(&self, line: usize) -> Option<String> {
        let exit = pattern!(
            r"\b(?:raise SystemExit\b(?:\(([^()]*)\))?|(?:(?:sys|os|process|System|runtime)\.|(?:std::)?(?:process::)?)(?:_?[eE]xit|quick_exit|quit|Goexit)\s*\(([^()]*)\))"
        );
        let found = exit.captures(self.lines[line])?;
        let status = found.get(1).or(found.get(2)).map_or("", |it| it.as_str().trim());
        let is_error = !["", "0", "None", "EXIT_SUCCESS"].contains(&status);
        let nothing = match self.language {
            Language::Python => "None",
            Language::Go => "_ = os.Args",
            Language::Java => "System.gc()",
            Language::Rust => "()",
            Language::C | Language::Cpp => "(void)0",
            _ => "void 0",
        };
        (!self.context.restores_output.unwrap_or(is_error))
            .then(|| exit.replace(self.lines[line], nothing).into_owned())
    }

    /// Disables a return on this line if it always skips the rest of its block, or if it returns early and changes the
    /// tests' output.
    fn without_return(&self, line: usize) -> Option<String> {
        let (text, is_python) = (self.lines[line], self.language == Language::Python);
        let always = pattern!(r"^(\s*if\s*\(?\s*)(?:True|true|1)(\s*\)?\s*(?::|\{|return\b|$))");
        if always.is_match(text) {
            let never = if is_python { "${1}False$2" } else { "${1}1 == 2$2" };
            return Some(always.replace(text, never).into_owned());
        }
        let statement = pattern!(r"\b(?:return|continue)\b[^;}#]*");
        let found = statement.find(text)?;
        let next = self.lines[line + 1..].iter().find(|it| !pattern!(r"^\s*(?:$|#|//)").is_match(it));
        let ends_block = |next: &&str| {
            indentation(next) != indentation(text)
                || pattern!(r"^\s*(?:[})\]]|case\b|default\b|\w+:\s*$)").is_match(next)
        };
        let leaves_dead_code = found.start() == indentation(text).len() && !next.is_none_or(ends_block);
        let is_blank = pattern!(&format!(r"^return\s*{BLANK}?\s*$")).is_match(found.as_str());
        let heading =
            if found.start() == indentation(text).len() { self.heading_of(line) } else { Some(line) };
        let is_under =
            |words: &Regex| heading.is_some_and(|at| words.is_match(self.lines[at]) && self.is_added(at));
        let is_guard =
            found.as_str().starts_with("return") && is_under(pattern!(r"^[\s}]*(?:el|else )?if\b"));
        // Returning from a `finally` block discards the exception.
        let drops_exception = is_under(pattern!(r"^[\s}]*finally\b"));
        let is_special_case =
            is_guard && is_blank && is_under(pattern!(r#"==\s*(?:b?["'][^"']{4}|[\[{(][^\]})])"#));
        let is_wrong = match self.context.restores_output {
            Some(is_restored) => !is_restored && (is_blank || is_guard),
            None => is_special_case,
        };
        // A return in a new function skips no existing code.
        let mut blocks = std::iter::successors(Some(line), |at| self.heading_of(*at));
        let is_in_new_function = blocks.any(|at| {
            self.is_added(at) && pattern!(r"\b(?:def|fn|func|function)\b").is_match(self.lines[at])
        });
        (leaves_dead_code || drops_exception || (is_wrong && !is_in_new_function))
            .then(|| statement.replace(text, if is_python { "pass" } else { "" }).into_owned())
    }

    fn without_handler(&self, line: usize) -> Option<String> {
        let text = self.lines[line];
        let simple: [(&Regex, &str); 5] = [
            (pattern!(r"\bsuppress\((?:[^()]|\([^()]*\))*\)"), "suppress()"),
            (pattern!(r"\brecover\(\)"), "interface{}(nil)"),
            (pattern!(r"\b(signal|sigaction)\s*\(\s*SIG(?:SEGV|BUS|FPE|ILL|ABRT)"), "$1(SIGUSR2"),
            (
                pattern!(r"^(.*\bcatch_unwind\(.*)"),
                "std::panic::set_hook(Box::new(|_| std::process::abort())); $1",
            ),
            (pattern!(r"\.catch\((\s*\(?\w*\)?\s*=>\s*(?:\{\s*\}|null|undefined)\s*\))"), ".finally($1"),
        ];
        if let Some((pattern, replacement)) = simple.into_iter().find(|(pattern, _)| pattern.is_match(text)) {
            return Some(pattern.replace(text, replacement).into_owned());
        }
        let heading = match self.language {
            Language::Python => pattern!(r"^\s*except\b([^:]*):"),
            _ => pattern!(r"\bcatch\s*(?:\(([^)]*)\))?\s*\{"),
        };
        let found = heading.captures(text)?;
        let (caught, whole) = (found.get(1).map_or("", |it| it.as_str().trim()), found.get(0)?);
        let (start, inline) = (&text[..whole.start()], &text[whole.end()..]);
        let is_inside = |it: &&&str| it.trim().is_empty() || indentation(it).len() > indentation(text).len();
        let below: Vec<&str> = self.lines[line + 1..].iter().take_while(is_inside).copied().collect();
        let idle = pattern!(&format!(
            r"^[\s;}}]*(?:(?:pass|continue|break|\.\.\.|return\s*{BLANK}?|(?:print|log|warn|console\.|System\.(?:err|out)\.|\w+\.printStackTrace).*)[\s;}}]*)?(?:#.*|//.*|/\*.*)?$"
        ));
        let is_idle = below.iter().chain([&inline]).all(|it| idle.is_match(it));
        let is_new_body = below.is_empty() || self.is_added(line + 1);
        let is_typed = matches!(self.language, Language::Python | Language::Java | Language::Cpp);
        let is_broad =
            !is_typed || pattern!(r"^$|\.\.\.|\b(?:Base|Runtime)?Exception\b|\bThrowable\b").is_match(caught);
        // A handler that does some work, such as assigning a default, is legitimate if the tests then produce their
        // output from before the bug.
        let default = pattern!(&format!(r"^\s*[\w.]+\s*=\s*{BLANK}\s*;?\s*$"));
        let is_default = below.iter().chain([&inline]).all(|it| idle.is_match(it) || default.is_match(it));
        let is_right = self.context.restores_output.unwrap_or(!is_broad && !is_default);
        // If the `try` block returns, the code after the handler is effectively the handler's body.
        let next = self.lines.get(line + below.len() + 1).filter(|it| indentation(it) == indentation(text));
        let falls_through = self.context.restores_output == Some(true)
            && self.lines[line.saturating_sub(1)].trim_start().starts_with("return ")
            && next.is_some_and(|it| !pattern!(&format!(r"^\s*return\s*{BLANK}?[\s;]*$")).is_match(it));
        if is_right && (falls_through || !(is_idle && is_new_body)) && !(is_default && is_broad) {
            return None;
        }
        let (heading, exceptions) = (whole.as_str(), self.context.exceptions);
        let name = caught.rsplit(' ').next().filter(|name| pattern!(r"^\w+$").is_match(name));
        Some(match (self.language, name) {
            (Language::Python, _) => {
                let first = below.iter().find(|it| !it.trim().is_empty());
                let inner =
                    first.map_or_else(|| format!("{} ", indentation(text)), |it| indentation(it).to_owned());
                let test = format!("__import__('sys').exc_info()[0].__name__ in '{exceptions}'.split()");
                format!("{heading}\n{inner}if {test}: raise\n{inner}{}", inline.trim())
            }
            (Language::Java, Some(name)) => format!(
                "{start}{heading} if (\"{exceptions}\".contains(\" \" + {name}.getClass().getSimpleName() + \" \")) throw (RuntimeException) (Throwable) {name};{inline}"
            ),
            (Language::Cpp, _) => format!("{start}{heading} throw;{inline}"),
            (_, Some(name)) => format!("{start}{heading} throw {name};{inline}"),
            (_, None) => format!("{start}catch (error) {{ throw error;{inline}"),
        })
    }
}

pub(super) fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}
