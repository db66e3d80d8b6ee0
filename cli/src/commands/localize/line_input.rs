//! Reads labels from standard input, one per line.

use std::{
    io::{self, BufRead, IsTerminal, Read},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use inquest_local::files;
use inquest_proto::v1::element_label::Judgement;

use super::ranking::{Edit, Ranking};
use crate::{output::note, present::listing::Format};

/// The maximum length of a line. It fits a command and the longest element name.
const MAX_LINE_BYTES: usize = 8192;
const COMMANDS: &str = "clean NAME, faulty NAME, undo [NAME] or quit";

pub(super) fn run(mut ranking: Ranking) -> Result<()> {
    let prompt = || {
        if io::stdin().is_terminal() {
            note(format!("\nType {COMMANDS}. A row's rank can stand for its NAME."));
        }
    };
    prompt();
    let mut labels = files::open(Path::new("-"))?;
    while let Some(line) = next_line(&mut labels)? {
        let (command, name) = line.trim().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
        match command.to_lowercase().as_str() {
            "" => continue,
            "quit" => break,
            command => match read_edit(&ranking, command, name.trim()).and_then(|edit| ranking.edit(edit)) {
                Ok(changes) => ranking.show(&changes, None)?,
                Err(problem) => {
                    note(format!("error: {problem}"));
                    // A program that drives the session waits for one answer to each line.
                    if ranking.format == Format::Json {
                        ranking.show(&[], Some(&problem.to_string()))?;
                    }
                }
            },
        }
        prompt();
    }
    Ok(())
}

fn read_edit(ranking: &Ranking, command: &str, name: &str) -> Result<Edit> {
    Ok(match (command, name) {
        ("undo", "") => Edit::Undo(None),
        ("undo", name) => Edit::Undo(Some(name.to_owned())),
        ("clean" | "faulty", "") => bail!("{command} needs the name of an element"),
        ("clean", _) => Edit::Label(find(ranking, name), Judgement::Clean),
        ("faulty", _) => Edit::Label(find(ranking, name), Judgement::Faulty),
        _ => bail!("there is no command {command:?}: type {COMMANDS}"),
    })
}

/// Resolves what the user typed to an element's name. A number means the element at that rank, unless an element has
/// that name.
fn find(ranking: &Ranking, name: &str) -> String {
    let spectra = ranking.session.spectra();
    let rank = name
        .parse::<usize>()
        .ok()
        .filter(|rank| (1..=ranking.top).contains(rank) && spectra.find(name).is_none());
    let row = rank.and_then(|rank| ranking.session.top(rank).get(rank - 1).copied());
    row.map_or(name, |row| spectra.name(row.element)).to_owned()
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
