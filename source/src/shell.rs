//! Reads the simple commands of a shell script, without running anything.

use std::collections::HashMap;

use tree_sitter::Node;

use crate::language::parse;
use crate::visit::visit;

/// The maximum length of a variable's value. A longer assignment is ignored, so that a script cannot make its words
/// grow without bound.
const MAX_VALUE_BYTES: usize = 4 << 10;
const MAX_WORD_BYTES: usize = 64 << 10;
const MAX_WORD_DEPTH: usize = 8;
const MAX_EXPORTED: usize = 8;

/// A command with its words expanded as the program would receive them. A variable that the script has not set stays as
/// `$name`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ShellCommand {
    /// The variables that are set for this command or were exported before it.
    pub env: Vec<(String, String)>,
    pub words: Vec<String>,
    pub input: ShellInput,
    /// The file that its standard output goes to.
    pub output: Option<String>,
}

/// Where a command's standard input comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ShellInput {
    #[default]
    Nothing,
    File(String),
    /// A here-document or a here-string.
    Text(String),
    /// The output of the command before it.
    Pipe,
}

struct Script<'a> {
    text: &'a str,
    variables: HashMap<String, String>,
    exported: Vec<(String, String)>,
}

/// Returns a script's commands in source order, whatever branch, loop or function they are in.
pub fn shell_commands(text: &str) -> Vec<ShellCommand> {
    let Some(tree) = parse(&tree_sitter_bash::LANGUAGE.into(), text.as_bytes()) else { return Vec::new() };
    let mut script = Script { text, variables: HashMap::new(), exported: Vec::new() };
    let (mut commands, mut parents, mut follows_pipe) = (Vec::new(), Vec::<Node>::new(), false);
    visit(&tree, |node, depth, _| {
        parents.truncate(depth);
        match (node.kind(), parents.last()) {
            ("|", _) => follows_pipe = true,
            ("command", _) => {
                commands.push(script.command(node, &parents, std::mem::take(&mut follows_pipe)))
            }
            ("variable_assignment", Some(parent)) if parent.kind() != "command" => {
                script.assign(node, *parent)
            }
            _ => {}
        }
        parents.push(node);
        true
    });
    commands
}

impl Script<'_> {
    fn source(&self, node: Node) -> &str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    fn assign(&mut self, node: Node, parent: Node) {
        let (name, value) = self.assignment(node);
        if value.len() > MAX_VALUE_BYTES {
            return;
        }
        if parent.kind() == "declaration_command" && self.source(parent).starts_with("export") {
            self.exported.retain(|(known, _)| *known != name);
            self.exported.truncate(MAX_EXPORTED - 1);
            self.exported.push((name.clone(), value.clone()));
        }
        self.variables.insert(name, value);
    }

    fn assignment(&self, node: Node) -> (String, String) {
        let [name, value] = ["name", "value"].map(|field| node.child_by_field_name(field));
        (
            name.map_or("", |it| self.source(it)).to_owned(),
            value.map(|it| self.word(it, 0)).unwrap_or_default(),
        )
    }

    fn command(&self, node: Node, parents: &[Node], follows_pipe: bool) -> ShellCommand {
        let input = if follows_pipe { ShellInput::Pipe } else { ShellInput::Nothing };
        let mut command = ShellCommand { env: self.exported.clone(), input, ..ShellCommand::default() };
        // The grammar attaches the redirections of the last command in a list or pipeline to the whole list or
        // pipeline.
        let ends_with_it =
            |it: &&Node| it.end_byte() == node.end_byte() && matches!(it.kind(), "list" | "pipeline");
        let around = parents
            .iter()
            .rev()
            .find(|it| !ends_with_it(it))
            .filter(|it| it.kind() == "redirected_statement");
        let outer =
            around.into_iter().flat_map(|it| children(*it)).filter(|it| it.kind().ends_with("_redirect"));
        for child in children(node).into_iter().chain(outer) {
            match child.kind() {
                "variable_assignment" => command.env.push(self.assignment(child)),
                kind if kind.ends_with("_redirect") => self.redirect(child, &mut command),
                _ => command.words.push(self.word(child, 0)),
            }
        }
        command
    }

    fn redirect(&self, node: Node, command: &mut ShellCommand) {
        let sign = self.source(node).trim_start_matches(['0', '1']);
        for (index, child) in
            children(node).into_iter().filter(|it| it.kind() != "file_descriptor").enumerate()
        {
            match (node.kind(), child.kind()) {
                (_, "heredoc_body") => command.input = ShellInput::Text(self.source(child).to_owned()),
                (_, "file_redirect") => self.redirect(child, command),
                ("herestring_redirect", _) => command.input = ShellInput::Text(self.word(child, 0) + "\n"),
                // Words after the file's name belong to the command.
                ("file_redirect", _) if index > 0 => command.words.push(self.word(child, 0)),
                ("file_redirect", _) if sign.starts_with('<') => {
                    command.input = ShellInput::File(self.word(child, 0))
                }
                ("file_redirect", _) if sign.starts_with('>') => command.output = Some(self.word(child, 0)),
                _ => {}
            }
        }
    }

    fn word(&self, node: Node, depth: usize) -> String {
        let source = self.source(node);
        match node.kind() {
            _ if depth == MAX_WORD_DEPTH => source.to_owned(),
            "raw_string" => source.trim_matches('\'').to_owned(),
            "word" => without_backslashes(source, |_| true),
            "simple_expansion" | "expansion" => {
                let parts = children(node);
                let name = parts.first().map_or("", |name| self.source(*name));
                let after_name = source.strip_prefix(&format!("${{{name}")).unwrap_or_default();
                let has_default = after_name.trim_start_matches(':').starts_with(['-', '=']);
                let default = || parts.get(1).filter(|_| has_default).map(|it| self.word(*it, depth + 1));
                self.variables.get(name).cloned().or_else(default).unwrap_or_else(|| format!("${name}"))
            }
            "string" | "concatenation" | "command_name" => {
                let quotes = usize::from(node.kind() == "string");
                let (mut word, mut at) = (String::new(), node.start_byte() + quotes);
                let plain = |range| {
                    without_backslashes(self.text.get(range).unwrap_or_default(), |it| "$`\"\\".contains(it))
                };
                for part in children(node).into_iter().filter(|part| part.kind() != "string_content") {
                    if word.len() < MAX_WORD_BYTES {
                        word += &(plain(at..part.start_byte()) + &self.word(part, depth + 1));
                    }
                    at = part.end_byte();
                }
                word + &plain(at..node.end_byte().saturating_sub(quotes))
            }
            _ => source.to_owned(),
        }
    }
}

fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).collect()
}

fn without_backslashes(text: &str, is_escapable: fn(char) -> bool) -> String {
    let (mut plain, mut letters) = (String::new(), text.chars().peekable());
    while let Some(letter) = letters.next() {
        plain.push(letters.next_if(|next| letter == '\\' && is_escapable(*next)).unwrap_or(letter));
    }
    plain
}
