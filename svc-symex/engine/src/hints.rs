//! Extracts hints about the crashing input from a report and from the code around its frames.

use std::collections::BTreeSet;

use inquest_stacktrace::{Trace, short_name};
use inquest_symex_runner::{Block, Callee, Input, Program};
use inquest_symex_search::{Dictionary, Document, Examples};

use crate::direction::Direction;

/// The family of the documents that come from the report.
pub(crate) const REPORT_FAMILY: u32 = u32::MAX;
const MAX_TOKEN_BYTES: usize = 64;
/// The function names of this many innermost frames of each stack are matched against the program's strings.
const NAMING_FRAMES: usize = 6;
/// A block with more strings than this probably uses a whole table, so its strings are not useful hints.
const MAX_BLOCK_TOKENS: usize = 8;
const MAX_CODE_TOKENS: usize = 32;
const MAX_CALLEE_BLOCKS: usize = 16;
/// The weight of a string from the report or from a frame's name, relative to a string from nearby code.
const NAME_WEIGHT: usize = 3;
const SIZES: std::ops::Range<usize> = 16..1 << 20;

/// Makes the dictionary prefer the words and sizes that are related to the crash.
pub(crate) fn add_to_dictionary(
    dictionary: &mut Dictionary,
    program: &Program,
    report: &Trace,
    direction: &Direction,
) {
    let mut names: BTreeSet<&[u8]> = BTreeSet::new();
    for value in &report.values {
        match number(&value.content) {
            Some(size) if SIZES.contains(&size) => dictionary.add_size(size),
            Some(_) => {}
            None => names.extend(Some(&value.content[..]).filter(|text| text.len() <= MAX_TOKEN_BYTES)),
        }
    }
    // An interpreter usually implements a built-in such as `rep` in a function with a name such as `str_rep`.
    let stacks = [&report.frames].into_iter().chain(report.related.iter().map(|stack| &stack.frames));
    let frames = stacks.flat_map(|frames| frames.iter().filter(|it| direction.owns(it)).take(NAMING_FRAMES));
    let words: BTreeSet<Vec<u8>> = frames.flat_map(|frame| words_of(short_name(&frame.function))).collect();
    let is_named = |token: &&Vec<u8>| {
        let last_part = token.rsplit(|byte| b"./".contains(byte)).next().unwrap_or_default();
        words.contains(&letters(last_part))
    };
    names.extend(program.tokens.iter().filter(is_named).map(Vec::as_slice));
    names.iter().cycle().take(NAME_WEIGHT * names.len()).for_each(|name| dictionary.prefer(name));

    let nearby: Vec<&Block> =
        direction.blocks_nearby().map(|block| &program.blocks[block as usize]).collect();
    // A short function that the nearby code calls, such as one that gets a length, may contain the relevant name.
    let callees = nearby.iter().filter_map(|block| match block.call {
        Some(Callee::Function(callee)) => Some(program.functions[callee as usize].blocks.clone()),
        _ => None,
    });
    let in_callees = callees.filter(|blocks| blocks.len() <= MAX_CALLEE_BLOCKS).flatten();
    let blocks = nearby
        .iter()
        .copied()
        .chain(in_callees.map(|block| &program.blocks[block as usize]))
        .map(|it| &it.tokens);
    let mut seen = BTreeSet::new();
    let tokens =
        blocks.filter(|tokens| tokens.len() <= MAX_BLOCK_TOKENS).flatten().filter(|it| seen.insert(**it));
    tokens.take(MAX_CODE_TOKENS).for_each(|token| dictionary.prefer(&program.tokens[*token]));
}

/// Turns the report's command line and strings into examples, which are tried before the repository's examples.
pub(crate) fn examples_of(report: &Trace) -> Examples {
    let words: Vec<&str> = report.command_line.split(' ').skip(1).collect();
    // The command line has lost its quotes, so several consecutive words may have been one argument.
    let joined = (0..words.len()).flat_map(|start| [words.len(), words.len() - 1].map(|end| start..end));
    let command = |run: std::ops::Range<usize>| {
        let (before, after) = (words[..run.start].iter(), words[run.end..].iter());
        let args = before
            .map(|it| it.to_string())
            .chain([words[run].join(" ")])
            .chain(after.map(|it| it.to_string()));
        Input { args: args.map(String::into_bytes).collect(), ..Input::default() }
    };
    let mut commands: Vec<Input> = joined.rev().filter(|run| !run.is_empty()).map(command).collect();
    commands.retain(|command| command.check().is_ok());
    let texts = report.values.iter().filter(|value| number(&value.content).is_none());
    let document = |content| Document { name: "input".to_owned(), family: REPORT_FAMILY, content };
    Examples {
        commands,
        documents: texts.map(|it| document(it.content.clone())).collect(),
        options: Vec::new(),
    }
}

fn number(text: &[u8]) -> Option<usize> {
    str::from_utf8(text).ok()?.parse::<isize>().ok().map(isize::unsigned_abs)
}

/// Splits a name such as `luaB_rawGet` into lower-case words. The result also has each suffix that starts at a word.
fn words_of(name: &str) -> Vec<Vec<u8>> {
    const MIN_BYTES: usize = 2;
    let name = name.as_bytes();
    let starts_word = |at: &usize| {
        *at == 0
            || name[at - 1] == b'_'
            || (name[*at].is_ascii_uppercase() && name[at - 1].is_ascii_lowercase())
    };
    let starts: Vec<usize> = (0..name.len()).filter(starts_word).chain([name.len()]).collect();
    let words = starts.windows(2).flat_map(|word| [&name[word[0]..word[1]], &name[word[0]..]]);
    words.map(letters).filter(|word| word.len() >= MIN_BYTES).collect()
}

fn letters(text: &[u8]) -> Vec<u8> {
    text.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_line_is_tried_with_and_without_its_lost_quotes() {
        let report = Trace { command_line: "./calc -e 1 + 2 data".into(), ..Trace::default() };
        let commands = examples_of(&report).commands;
        for wanted in [&["-e", "1", "+", "2", "data"][..], &["-e", "1 + 2", "data"], &["-e", "1 + 2 data"]] {
            let args: Vec<Vec<u8>> = wanted.iter().map(|arg| arg.as_bytes().to_vec()).collect();
            assert!(commands.iter().any(|command| command.args == args), "{wanted:?}");
        }
    }
}
