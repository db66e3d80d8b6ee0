//! Formats a table for a terminal.

use std::fmt::{self, Display};

use console::{Alignment, measure_text_width, pad_str, style};

use super::text::plain;

/// A table whose columns are as wide as their cells. Cells are sanitized, and numeric columns are right-aligned.
pub(crate) struct Table {
    header: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub(crate) fn new<const N: usize>(header: [&str; N]) -> Self {
        Self { header: header.map(str::to_uppercase).into(), rows: Vec::new() }
    }

    pub(crate) fn row<const N: usize>(&mut self, cells: [&dyn Display; N]) {
        self.rows.push(cells.map(|cell| plain(&cell.to_string()).into_owned()).into());
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells = |column: usize| self.rows.iter().filter_map(move |row| row.get(column));
        let layout: Vec<_> = (self.header.iter().enumerate())
            .map(|(column, title)| {
                let width = cells(column).map(|cell| measure_text_width(cell)).fold(title.len(), usize::max);
                let numbers = cells(column).all(|cell| cell.parse::<f64>().is_ok());
                (width, if numbers { Alignment::Right } else { Alignment::Left })
            })
            .collect();
        let line = |row: &[String]| {
            let padded: Vec<_> = row
                .iter()
                .zip(&layout)
                .map(|(cell, (width, side))| pad_str(cell, *width, *side, None))
                .collect();
            padded.join("  ").trim_end().to_owned()
        };
        writeln!(f, "{}", style(line(&self.header)).dim())?;
        self.rows.iter().try_for_each(|row| writeln!(f, "{}", line(row)))
    }
}
