//! Extracts the command lines with which a project's scripts and manual call its program, and the files that they name.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::LazyLock;

use inquest_manifest::{join, split};
use inquest_source::{ShellCommand, ShellInput, shell_commands};
use inquest_stacktrace::unescape;
use inquest_symex_search::{Input, extension};
use regex::Regex;

use crate::files::{Files, is_auxiliary, is_native_code, is_shell_script};

const MAX_COMMANDS: usize = 4000;
const MAX_INPUT_BYTES: usize = 32 << 10;
const MAX_SCRIPT_BYTES: usize = 2 << 20;
const MAX_OPTIONS: usize = 256;
/// The limit on lines that mention the program and are parsed, in files other than shell scripts.
const MAX_MENTIONS: usize = 3000;
const MAX_MENTION_BYTES: usize = 400;
/// Common names of the shell variable that holds the program under test.
const PROGRAM_VARIABLES: [&str; 8] = ["app", "bin", "binary", "cmd", "exe", "executable", "prog", "program"];
/// Commands that do not run their arguments, even if an argument is the program's name.
const NON_LAUNCHERS: [&str; 12] =
    ["[", "cat", "cd", "chmod", "cp", "echo", "grep", "install", "mv", "printf", "rm", "test"];

static OPTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"[\s\[|"'`(*](--?[A-Za-z][-A-Za-z0-9_]{0,40})"#).expect("the pattern is valid")
});
static ROFF: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)\\f[A-Z]|\\&|^\.(?:TH|Dt) .*|^\.[A-Za-z]+ ").expect("the pattern is valid")
});

/// Returns the content of the file that a word in a script names.
type Contents<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

struct Finder<'a> {
    files: &'a Files,
    /// The program's names, in lower case.
    names: HashSet<String>,
    paths_by_name: HashMap<&'a str, Vec<&'a str>>,
    found: Vec<Input>,
    seen: HashSet<Input>,
}

pub(crate) fn find(files: &Files, names: &[&str]) -> Vec<Input> {
    // An executable may be installed under another name, which is the name of its manual page.
    let manuals =
        files.all().filter(|(path, _)| is_manual_page(path)).filter_map(|it| split(it.0).1.split('.').next());
    let manuals: Vec<&str> = manuals.take(2).collect();
    let names =
        names.iter().chain(manuals.iter().filter(|_| manuals.len() == 1)).filter(|name| !name.is_empty());
    let mut finder = Finder {
        files,
        names: names.map(|name| name.to_lowercase()).collect(),
        paths_by_name: HashMap::new(),
        found: Vec::new(),
        seen: HashSet::new(),
    };
    files.all().for_each(|(path, _)| finder.paths_by_name.entry(split(path).1).or_default().push(path));
    let (mut script_bytes, mut mentions) = (0, 0);
    for (path, text) in files.texts().filter(|(path, _)| !is_native_code(path)) {
        if is_shell_script(path, &text) {
            // Scripts outside the tests and examples only build and install.
            if is_auxiliary(path) && script_bytes < MAX_SCRIPT_BYTES {
                script_bytes += text.len();
                finder.read(path, &text);
            }
            continue;
        }
        let text = if is_manual_page(path) { without_roff(&text) } else { text };
        for line in text.replace("\\\n", " ").lines().filter(|line| line.len() <= MAX_MENTION_BYTES) {
            // The command follows a shell prompt or make's `@`.
            let line = line.trim_start().trim_start_matches(['@', '`']).trim_end_matches('`');
            let line = ["$ ", "% ", "> "].iter().find_map(|it| line.strip_prefix(it)).unwrap_or(line);
            let mut starts = line.split(['|', ';']).filter_map(|part| part.split_whitespace().next());
            if mentions < MAX_MENTIONS && starts.any(|word| finder.is_program(word)) {
                mentions += 1;
                finder.read(path, line);
            }
        }
    }
    finder.found
}

/// The options that the commands use, that the manual pages describe and that the program's own help lists.
pub(crate) fn options(files: &Files, commands: &[Input]) -> Vec<Vec<u8>> {
    let args = commands.iter().flat_map(|command| &command.args).filter(|arg| arg.starts_with(b"-"));
    let mut texts: Vec<String> = args.map(|arg| format!(" {}", String::from_utf8_lossy(arg))).collect();
    for (path, text) in files.texts().filter(|(path, _)| !is_auxiliary(path)) {
        if is_manual_page(path) {
            texts.push(without_roff(&text));
        } else if is_native_code(path) && (text.contains("main(") || text.contains("main (")) {
            texts.extend(
                text.lines().filter_map(|line| Some(line[line.find('"')?..line.rfind('"')?].to_owned())),
            );
        }
    }
    let all =
        texts.iter().flat_map(|text| OPTION.captures_iter(text)).map(|found| found[1].as_bytes().to_vec());
    let mut seen = HashSet::new();
    all.filter(|option| seen.insert(option.clone())).take(MAX_OPTIONS).collect()
}

impl Finder<'_> {
    fn read(&mut self, path: &str, script: &str) {
        let (mut written, mut piped) = (BTreeMap::<String, Vec<u8>>::new(), None);
        for command in shell_commands(script) {
            let content_of = |name: &str| written.get(name).cloned().or_else(|| self.file_named(path, name));
            let stdin = match &command.input {
                ShellInput::Nothing => None,
                ShellInput::File(name) => content_of(name),
                ShellInput::Text(text) => Some(text.clone().into_bytes()),
                ShellInput::Pipe => piped.take(),
            };
            let input = self.input_of(&command, stdin.clone().unwrap_or_default(), &content_of);
            piped = output_of(&command.words, stdin, &content_of).filter(|it| it.len() <= MAX_INPUT_BYTES);
            if let Some((name, content)) = command.output.zip(piped.clone()) {
                written.insert(name, content);
            }
            let is_usable = |input: &Input| input.size() <= MAX_INPUT_BYTES && input.check().is_ok();
            if let Some(input) = input.filter(is_usable).filter(|_| self.found.len() < MAX_COMMANDS)
                && self.seen.insert(input.clone())
            {
                self.found.push(input);
            }
        }
    }

    /// Converts a command that runs the program into an input. The program may follow a launcher, such as `valgrind` or
    /// a test framework's command.
    fn input_of(&self, command: &ShellCommand, stdin: Vec<u8>, content_of: Contents) -> Option<Input> {
        command.words.first().filter(|first| !NON_LAUNCHERS.contains(&first.as_str()))?;
        let position = command.words.iter().position(|word| self.is_program(word))?;
        let mut input = Input { stdin, ..Input::default() };
        // Every file is placed directly in the working directory, so a directory argument becomes `.`.
        let add_file = |word: &str, input: &mut Input| match content_of(word) {
            Some(content) => {
                input.set_file(split(word).1, content);
                split(word).1.to_owned()
            }
            None if word.starts_with('$') && word.contains('/') && !word.contains(' ') => ".".to_owned(),
            None => word.to_owned(),
        };
        for word in &command.words[position + 1..] {
            let arg = match word.split_once('=').filter(|_| word.starts_with('-')) {
                Some((option, value)) => format!("{option}={}", add_file(value, &mut input)),
                None => add_file(word, &mut input),
            };
            input.args.push(arg.into_bytes());
        }
        for (name, value) in command.env.iter().filter(|(name, _)| name != "PATH" && !name.starts_with("LD_"))
        {
            let value = add_file(value, &mut input);
            input.set_variable(name, value.into_bytes());
        }
        Some(input)
    }

    fn is_program(&self, word: &str) -> bool {
        let name = split(word).1.to_lowercase();
        match name.strip_prefix('$').map(|variable| variable.trim_matches(['(', ')', '{', '}'])) {
            Some(variable) => {
                variable.split('_').any(|it| PROGRAM_VARIABLES.contains(&it) || self.names.contains(it))
            }
            None => self.names.contains(&name),
        }
    }

    /// Returns the content of the file that `word` names. Scripts often take the directory from a variable, so a file
    /// with the same name in any directory is accepted.
    fn file_named(&self, script: &str, word: &str) -> Option<Vec<u8>> {
        let directory = split(script).0;
        let same_name = self.paths_by_name.get(split(word).1).map_or(&[][..], Vec::as_slice);
        let anywhere = same_name.iter().find(|path| path.starts_with(directory)).or(same_name.first());
        let anywhere = anywhere.filter(|_| word.contains(['.', '/'])).and_then(|path| self.files.get(path));
        let content = self.files.get(&join(directory, word)).or(anywhere);
        content.filter(|content| content.len() <= MAX_INPUT_BYTES).map(<[u8]>::to_vec)
    }
}

/// The output of `echo`, `printf` or `cat`, with which scripts create their inputs.
fn output_of(words: &[String], stdin: Option<Vec<u8>>, content_of: Contents) -> Option<Vec<u8>> {
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    match words[..] {
        ["echo", "-n", ref rest @ ..] => Some(rest.join(" ").into()),
        ["echo", "-e", ref rest @ ..] => Some(unescape(&(rest.join(" ") + "\n"))),
        ["echo", ref rest @ ..] => Some((rest.join(" ") + "\n").into()),
        ["printf", format, ref values @ ..] => {
            let mut values = values.iter().chain(std::iter::repeat(&""));
            let filled =
                format.split("%s").flat_map(|piece| [piece, values.next().copied().unwrap_or_default()]);
            Some(unescape(&filled.collect::<String>()))
        }
        ["cat"] => stdin,
        ["cat", name] => content_of(name),
        _ => None,
    }
}

fn is_manual_page(path: &str) -> bool {
    extension(path.trim_end_matches(".in")) == Some("1") && !is_auxiliary(path)
}

fn without_roff(text: &str) -> String {
    ROFF.replace_all(&text.replace("\\-", "-").replace("Fl ", "Fl -"), " ").into_owned()
}
