//! The full-screen interface for labelling. It shows the ranking and the source around the selected row, and takes one
//! key press for each label.

use std::io::{self, IsTerminal};

use anyhow::Result;
use console::{Key, Term, style, truncate_str};
use inquest_client::explain;
use inquest_localize_engine::Checkout;
use inquest_proto::v1::{RankedElement, element_label::Judgement};

use super::ranking::{Edit, Round};
use crate::{
    output::{plain, print},
    present::ranking_table,
};

const LIST_ROWS: usize = 6;
/// The number of screen lines that are used by everything except the list and the source.
const OTHER_LINES: usize = 13;
const SHOWN_CHANGES: usize = 3;
const HELP: &str = "c clean   f faulty   u undo   ↑↓ or k j choose   q quit";

pub(crate) fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// Runs the interface until the user quits. `apply` makes an edit and returns the new state.
pub(crate) async fn run(
    mut round: Round,
    checkout: &Checkout,
    mut apply: impl AsyncFnMut(Edit) -> Result<Round>,
) -> Result<()> {
    let (terminal, mut selected) = (Term::stdout(), 0);
    loop {
        let (height, width) = terminal.size();
        terminal.clear_screen()?;
        for line in screen(&round, selected, checkout, height.into()) {
            terminal.write_line(&truncate_str(&line, width.into(), "…"))?;
        }
        let label =
            |judgement| round.elements.get(selected).map(|row| Edit::Label(row.name.clone(), judgement));
        let edit = match terminal.read_key_raw()? {
            Key::Char('c') => label(Judgement::Clean),
            Key::Char('f') => label(Judgement::Faulty),
            Key::Char('u') => Some(Edit::Undo(None)),
            Key::Char('q' | '\u{4}') | Key::Escape | Key::CtrlC => break,
            Key::Char('j') | Key::ArrowDown => {
                selected = (selected + 1).min(round.elements.len().saturating_sub(1));
                None
            }
            Key::Char('k') | Key::ArrowUp => {
                selected = selected.saturating_sub(1);
                None
            }
            _ => None,
        };
        let Some(edit) = edit else { continue };
        match apply(edit).await {
            Ok(next) => (round, selected) = (next, 0),
            Err(error) => round.changes = vec![format!("error: {}", explain(&error))],
        }
    }
    match round.faults.join(", ") {
        faults if faults.is_empty() => print("Nothing is labelled faulty."),
        faults => print(&format!("Labelled faulty: {}", plain(&faults))),
    }
}

fn screen(round: &Round, selected: usize, checkout: &Checkout, height: usize) -> Vec<String> {
    let mut lines = vec![style(plain(&round.heading)).bold().to_string()];
    let changes = &round.changes[round.changes.len().saturating_sub(SHOWN_CHANGES)..];
    lines.extend(changes.iter().map(|change| plain(change).into_owned()));
    lines.push(String::new());

    let first = (selected + 1).saturating_sub(LIST_ROWS);
    let table = ranking_table::rows(&round.elements);
    lines.extend(table.lines().take(1).map(|header| format!("  {header}")));
    for (position, row) in table.lines().skip(1).enumerate().skip(first).take(LIST_ROWS) {
        lines.push(if position == selected {
            style(format!("> {row}")).reverse().to_string()
        } else {
            format!("  {row}")
        });
    }
    lines.push(String::new());
    if let Some(row) = round.elements.get(selected) {
        let context_lines = height.saturating_sub(OTHER_LINES + LIST_ROWS).clamp(2, 20) / 2;
        lines.extend(source(row, checkout, context_lines as u32));
        lines.push(String::new());
        lines.extend(ranking_table::remarks(row).map(|remark| plain(&remark).into_owned()));
    }
    lines.push(style(HELP).dim().to_string());
    lines
}

fn source(row: &RankedElement, checkout: &Checkout, context_lines: u32) -> Vec<String> {
    let Some(text) = checkout.read(&row.file) else {
        let missing = "The source is not here; name its directory with --source.";
        return vec![plain(if row.source.is_empty() { missing } else { &row.source }).into_owned()];
    };
    let near = (1u32..).zip(text.lines()).filter(|(number, _)| number.abs_diff(row.line) <= context_lines);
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
