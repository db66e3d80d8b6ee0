//! Takes labels from standard input, one a line.

use std::{
    io::{self, BufRead, IsTerminal, Read},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use inquest_localize_engine::{Change, Label, Verdict};

use super::List;
use crate::{input, output::note};

/// Room for a command and the longest name of an element.
const MAX_LINE_BYTES: usize = 8192;
const COMMANDS: &str = "clean NAME, faulty NAME, undo [NAME] or quit";

pub(super) fn run(mut list: List) -> Result<()> {
    let prompt = || {
        if io::stdin().is_terminal() {
            note(format!("\nType {COMMANDS}. A row's rank can stand for its NAME."));
        }
    };
    prompt();
    let mut labels = input::open(Path::new("-"))?;
    while let Some(line) = next_line(&mut labels)? {
        let (command, name) = line.trim().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
        match command.to_lowercase().as_str() {
            "" => continue,
            "quit" => break,
            command => match obey(&mut list, command, name.trim()) {
                Ok(changes) => {
                    let described: Vec<_> =
                        changes.iter().map(|change| change.describe(list.talk.spectra())).collect();
                    list.show(&described)?;
                }
                Err(problem) => list.refuse(&problem.to_string())?,
            },
        }
        prompt();
    }
    Ok(())
}

fn obey(list: &mut List, command: &str, name: &str) -> Result<Vec<Change>> {
    let verdict = match (command, name) {
        ("undo", "") => {
            let latest = list.talk.labels().last().context("there is no label to take back")?;
            return Ok(list.talk.undo(latest.element)?);
        }
        ("undo", name) => return Ok(list.talk.undo(find(list, name)?)?),
        ("clean" | "faulty", "") => bail!("{command} needs the name of an element"),
        ("clean", _) => Verdict::Clean,
        ("faulty", _) => Verdict::Faulty,
        _ => bail!("there is no command {command:?}: type {COMMANDS}"),
    };
    Ok(list.talk.label(&[Label { element: find(list, name)?, verdict }])?)
}

/// The element of that name, or else the one at that rank of the printed list.
fn find(list: &List, name: &str) -> Result<u32> {
    let at_rank = || {
        let index = name.parse::<usize>().ok()?.checked_sub(1)?;
        list.talk.top(list.top).get(index).map(|row| row.element)
    };
    list.talk.spectra().find(name).or_else(at_rank).with_context(|| format!("no element is named {name:?}"))
}

fn next_line(reader: &mut impl BufRead) -> Result<Option<String>> {
    let mut line = Vec::new();
    reader
        .take(MAX_LINE_BYTES as u64 + 1)
        .read_until(b'\n', &mut line)
        .context("cannot read standard input")?;
    ensure!(line.len() <= MAX_LINE_BYTES, "a line of standard input is longer than {MAX_LINE_BYTES} bytes");
    Ok((!line.is_empty()).then(|| String::from_utf8_lossy(&line).into_owned()))
}
