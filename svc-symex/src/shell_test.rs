//! Writes one test as a POSIX shell script.

use std::fmt::{self, Write};
use std::time::Duration;

use inquest_stacktrace::Trace;
use inquest_symex_search::Input;

/// The comment that distinguishes an exported script from the user's own scripts.
pub const SHELL_TEST_MARK: &str = "# Written by `inquest export`.";
/// Defines `$work`, `run` and `fail`.
const HARNESS: &str = include_str!("shell_test.sh");
const MAX_LINE_BYTES: usize = 80;
const SHOWN_FRAMES: usize = 5;

/// A test that `Display` writes as a shell script.
pub struct ShellTest {
    pub input: Input,
    pub expected: Expected,
    pub timeout: Duration,
}

/// What a test checks.
pub enum Expected {
    /// The program may exit with any status, but must not crash or hang. The trace is the crash that the input once
    /// caused.
    NoCrash(Option<Trace>),
    /// The program must exit with this status and output. A stream that is `None` is not checked. `name` is the name to
    /// run the program under, since it may print it, and needs no shell quoting.
    Exit { name: String, status: i32, stdout: Option<Vec<u8>>, stderr: Option<Vec<u8>> },
}

impl Expected {
    /// Keeps only the expectations that a second run, `again`, also meets.
    pub fn intersect(&mut self, again: Expected) {
        match (&mut *self, again) {
            (
                Self::Exit { status, stdout, stderr, .. },
                Self::Exit { status: same, stdout: out, stderr: err, .. },
            ) if *status == same => {
                stdout.take_if(|it| Some(&*it) != out.as_ref());
                stderr.take_if(|it| Some(&*it) != err.as_ref());
            }
            (_, Self::NoCrash(crash)) => *self = Self::NoCrash(crash),
            _ => *self = Self::NoCrash(None),
        }
    }
}

impl fmt::Display for ShellTest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_header(f)?;
        writeln!(f, "{HARNESS}\n# The input.\nset --")?;
        for arg in &self.input.args {
            if arg.iter().all(|byte| is_literal(*byte)) && arg.len() <= MAX_LINE_BYTES {
                writeln!(f, "set -- \"$@\" '{}'", String::from_utf8_lossy(arg))?;
            } else {
                // The dot stops the shell from dropping trailing newlines.
                write_file(f, "arg", arg)?;
                writeln!(f, "arg=$(cat \"$work/arg\" && echo .)\nset -- \"$@\" \"${{arg%.}}\"")?;
            }
        }
        for (name, value) in &self.input.env {
            // Input validation has ensured that a name has only letters, digits and underscores.
            write_file(f, &format!("env/{name}"), value)?;
        }
        write_file(f, "stdin", &self.input.stdin)?;
        self.input.file.iter().try_for_each(|file| write_file(f, "run/A", file))?;
        for (path, content) in &self.input.named_files {
            // The path is the user's text, so it reaches the shell only as the content of a file.
            write_file(f, "path", path.as_bytes())?;
            write_file(f, "file", content)?;
            writeln!(f, "path=$work/run/$(cat \"$work/path\" && echo .)")?;
            writeln!(f, "mkdir -p \"${{path%/*}}\" && mv \"$work/file\" \"${{path%.}}\"")?;
        }
        let seconds = self.timeout.as_secs_f64().ceil();
        let Expected::Exit { name, status, stdout, stderr } = &self.expected else {
            return writeln!(f, "\nrun {seconds} 0 \"${{program##*/}}\" \"$@\"");
        };
        writeln!(f, "\nrun {seconds} {status} '{name}' \"$@\"")?;
        writeln!(f, "\n# What the program did when the test was written.")?;
        writeln!(f, "[ \"$status\" -eq {status} ] || fail \"the exit status is $status, and was {status}\"")?;
        for (name, title, bytes) in
            [("stdout", "standard output", stdout), ("stderr", "standard error", stderr)]
        {
            let Some(bytes) = bytes else { continue };
            write_file(f, "expected", bytes)?;
            writeln!(f, "diff -u \"$work/expected\" \"$work/{name}\" >&2 || fail '{title} has changed'")?;
        }
        Ok(())
    }
}

impl ShellTest {
    fn write_header(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "#!/bin/sh\n{SHELL_TEST_MARK} A regression test: it exits with 0 if it passes.")?;
        writeln!(f, "# Usage: sh THIS-FILE PROGRAM\n#")?;
        if let Expected::NoCrash(Some(crash)) = &self.expected {
            writeln!(
                f,
                "# The program must neither crash nor hang. This input once caused {}",
                comment(if crash.kind.is_empty() { "a crash" } else { &crash.kind })
            )?;
            for frame in crash.frames.iter().take(SHOWN_FRAMES) {
                writeln!(f, "#     in {}", comment(&frame.to_string()))?;
            }
            if crash.fault().needs_sanitizer() {
                writeln!(f, "# Only a build with -fsanitize=address is sure to show that error.")?;
            }
            writeln!(f, "#")?;
        }
        writeln!(f, "# It runs the program in bubblewrap's sandbox, unless INQUEST_NO_SANDBOX=1 is set.")
    }
}

/// Writes the commands that create a file below `$work`.
fn write_file(out: &mut impl Write, name: &str, bytes: &[u8]) -> fmt::Result {
    let lines = printf_formats(bytes);
    match &lines[..] {
        [] => write!(out, ":")?,
        [line] => write!(out, "printf '{line}'")?,
        _ => {
            writeln!(out, "{{")?;
            lines.iter().try_for_each(|line| writeln!(out, "    printf '{line}'"))?;
            write!(out, "}}")?;
        }
    }
    writeln!(out, " >\"$work/{name}\"")
}

/// Returns `printf` formats that together print these bytes. The formats are printable ASCII without quotes.
fn printf_formats(bytes: &[u8]) -> Vec<String> {
    let (mut lines, mut line) = (Vec::new(), String::new());
    for byte in bytes {
        match byte {
            b'\n' => line.push_str("\\n"),
            b'%' => line.push_str("%%"),
            // A leading `-` would be parsed as an option.
            byte if is_literal(*byte) && !(*byte == b'-' && line.is_empty()) => line.push(char::from(*byte)),
            byte => line += &format!("\\{byte:03o}"),
        }
        if *byte == b'\n' || line.len() >= MAX_LINE_BYTES {
            lines.push(std::mem::take(&mut line));
        }
    }
    lines.extend((!line.is_empty()).then_some(line));
    lines
}

/// Whether a byte is written unescaped. Between single quotes only `'` is special, but the other excluded characters
/// would look like mistakes.
fn is_literal(byte: u8) -> bool {
    matches!(byte, b' '..=b'~') && !b"'\\$`~".contains(&byte)
}

/// Makes text from a trace safe for a one-line comment.
fn comment(text: &str) -> String {
    text.chars().map(|it| if matches!(it, ' '..='~') { it } else { '?' }).take(200).collect()
}
