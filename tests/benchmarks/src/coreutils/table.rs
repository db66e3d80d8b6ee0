//! Formats the table that `run` prints.

use serde::{Deserialize, Serialize};

use super::gcov::Coverage;
use super::programs::{PEERS, peers};

#[derive(Default, Deserialize, Serialize)]
pub(super) struct Score {
    pub(super) coverage: Coverage,
    pub(super) tests: usize,
    pub(super) crashes: usize,
    pub(super) runs_a_second: Option<f64>,
}

const COLUMNS: [&str; 6] = ["lines", "taken", "tests", "crashes", "unrecorded", "runs/s"];
const WIDTHS: [usize; 10] = [7, 7, 7, 9, 12, 8, 9, 7, 7, 7];
const DECIMALS: [usize; 10] = [1, 1, 0, 0, 0, 0, 1, 1, 1, 1];

pub(super) fn heading() -> String {
    line("program", COLUMNS.into_iter().chain(PEERS).map(str::to_owned))
}

pub(super) fn row(program: &str, score: &Score) -> String {
    line_of_figures(program, figures(program, score))
}

/// Formats the row of means. A column has a mean only if it has a value for every program.
pub(super) fn means(scores: &[(&str, Score)]) -> String {
    let rows: Vec<_> = scores.iter().map(|(program, score)| figures(program, score)).collect();
    let mean = |column| Some(rows.iter().map(|row| row[column]).sum::<Option<f64>>()? / rows.len() as f64);
    line_of_figures("mean", (0..WIDTHS.len()).map(mean).collect())
}

fn figures(program: &str, score: &Score) -> Vec<Option<f64>> {
    let Coverage { lines, branches, unrecorded } = score.coverage;
    let own = [lines, branches, score.tests as f64, score.crashes as f64, unrecorded as f64];
    own.into_iter().map(Some).chain([score.runs_a_second]).chain(peers(program)).collect()
}

fn line_of_figures(name: &str, figures: Vec<Option<f64>>) -> String {
    let cell =
        |(figure, decimals): (Option<f64>, usize)| figure.map_or("-".into(), |it| format!("{it:.decimals$}"));
    line(name, figures.into_iter().zip(DECIMALS).map(cell))
}

fn line(name: &str, cells: impl Iterator<Item = String>) -> String {
    cells.zip(WIDTHS).fold(format!("{name:<10}"), |line, (cell, width)| format!("{line}{cell:>width$}"))
}
