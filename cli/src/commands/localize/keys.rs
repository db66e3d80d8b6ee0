//! Takes labels in a terminal: the list, the source around the chosen row, and one key for each label.

use std::io::{self, IsTerminal};

use anyhow::Result;
use console::{Key, Term, style, truncate_str};
use inquest_localize_engine::Checkout;
use inquest_proto::v1::{RankedElement, element_label::Judgement};

use super::ranking;
use crate::output::{explain, plain, print};

const LIST_ROWS: usize = 6;
/// Lines of the screen beside the list and the source.
const OTHER_LINES: usize = 13;
const SHOWN_CHANGES: usize = 3;
const HELP: &str = "c clean   f faulty   u undo   ↑↓ or k j choose   q quit";

pub(crate) enum Edit {
    Label(String, Judgement),
    /// By default, of the latest label.
    Undo(Option<String>),
}

/// A session as one round shows it.
pub(crate) struct Round {
    pub(crate) heading: String,
    pub(crate) changes: Vec<String>,
    /// The elements that are labelled faulty.
    pub(crate) faults: Vec<String>,
    pub(crate) elements: Vec<RankedElement>,
}

pub(crate) fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

pub(crate) async fn run(
    mut round: Round,
    checkout: &Checkout,
    mut apply: impl AsyncFnMut(Edit) -> Result<Round>,
) -> Result<()> {
    let (terminal, mut chosen) = (Term::stdout(), 0);
    loop {
        let (height, width) = terminal.size();
        terminal.clear_screen()?;
        for line in screen(&round, chosen, checkout, height.into()) {
            terminal.write_line(&truncate_str(&line, width.into(), "…"))?;
        }
        let label =
            |judgement| round.elements.get(chosen).map(|row| Edit::Label(row.name.clone(), judgement));
        let edit = match terminal.read_key_raw()? {
            Key::Char('c') => label(Judgement::Clean),
            Key::Char('f') => label(Judgement::Faulty),
            Key::Char('u') => Some(Edit::Undo(None)),
            Key::Char('q' | '\u{4}') | Key::Escape | Key::CtrlC => break,
            Key::Char('j') | Key::ArrowDown => {
                chosen = (chosen + 1).min(round.elements.len().saturating_sub(1));
                None
            }
            Key::Char('k') | Key::ArrowUp => {
                chosen = chosen.saturating_sub(1);
                None
            }
            _ => None,
        };
        let Some(edit) = edit else { continue };
        match apply(edit).await {
            Ok(next) => (round, chosen) = (next, 0),
            Err(error) => round.changes = vec![format!("error: {}", explain(&error))],
        }
    }
    match round.faults.join(", ") {
        faults if faults.is_empty() => print("Nothing is labelled faulty."),
        faults => print(&format!("Labelled faulty: {}", plain(&faults))),
    }
}

fn screen(round: &Round, chosen: usize, checkout: &Checkout, height: usize) -> Vec<String> {
    let mut lines = vec![style(plain(&round.heading)).bold().to_string()];
    let changes = &round.changes[round.changes.len().saturating_sub(SHOWN_CHANGES)..];
    lines.extend(changes.iter().map(|change| plain(change).into_owned()));
    lines.push(String::new());

    let first = (chosen + 1).saturating_sub(LIST_ROWS);
    let table = ranking::rows(&round.elements);
    lines.extend(table.lines().take(1).map(|header| format!("  {header}")));
    for (position, row) in table.lines().skip(1).enumerate().skip(first).take(LIST_ROWS) {
        lines.push(if position == chosen {
            style(format!("> {row}")).reverse().to_string()
        } else {
            format!("  {row}")
        });
    }
    lines.push(String::new());
    if let Some(row) = round.elements.get(chosen) {
        let reach = height.saturating_sub(OTHER_LINES + LIST_ROWS).clamp(2, 20) / 2;
        lines.extend(source(row, checkout, reach as u32));
        lines.push(String::new());
        lines.extend(ranking::remarks(row).map(|remark| plain(&remark).into_owned()));
    }
    lines.push(style(HELP).dim().to_string());
    lines
}

fn source(row: &RankedElement, checkout: &Checkout, reach: u32) -> Vec<String> {
    let Some(text) = checkout.read(&row.file) else {
        let missing = "The source is not here; name its directory with --source.";
        return vec![plain(if row.source.is_empty() { missing } else { &row.source }).into_owned()];
    };
    let near = (1u32..).zip(text.lines()).filter(|(number, _)| number.abs_diff(row.line) <= reach);
    let shown = near.map(|(number, line)| {
        let line = format!("{number:>5}  {}", plain(&line.replace('\t', "    ")));
        if number == row.line {
            style(format!(">{line}")).yellow().bold().to_string()
        } else {
            format!(" {line}")
        }
    });
    shown.collect()
}
