//! Reads a coverage matrix. Each row is a test: a `0` or `1` for each element, and then `+` or `-`.

use super::ReadError;
use super::lists::List;
use super::text::TextFile;
use crate::spectra::{Spectra, SpectraBuilder, Test};

/// How many bytes of an invalid cell an error quotes.
const QUOTED_BYTES: usize = 24;

struct MatrixRow {
    covered: Vec<u32>,
    cells: usize,
    failed: bool,
}

/// Whether a file starts like a matrix rather than like a list of names.
pub(super) fn recognises(head: &[u8]) -> bool {
    let first_line = head.trim_ascii_start().split(|&byte| matches!(byte, b'\n' | b'\r')).next();
    let mut cells = cells(first_line.unwrap_or_default());
    matches!((cells.next(), cells.next()), (Some(b"0" | b"1"), Some(b"0" | b"1" | b"+" | b"-")))
}

pub(super) fn read(
    mut text: TextFile,
    names: List<String>,
    tests: Option<List<Test>>,
) -> Result<Spectra, ReadError> {
    let elements = names.items.len();
    let mut builder = SpectraBuilder::new(names.items)?;
    let mut rows = 0;
    let mut first_disagreement = None;
    while let Some(line) = text.next_line()? {
        let row = parse_row(line).map_err(|problem| text.malformed(problem))?;
        if row.cells != elements {
            let (cells, list) = (row.cells, names.path.display());
            return Err(
                text.malformed(format!("the row has {cells} cells, but {list} names {elements} elements"))
            );
        }
        let name = match tests.as_ref().and_then(|tests| Some((&tests.path, tests.items.get(rows)?))) {
            Some((path, test)) => {
                if test.failed != row.failed && first_disagreement.is_none() {
                    let problem = format!("{} gives {:?} the opposite outcome", path.display(), test.name);
                    first_disagreement = Some(text.malformed(problem));
                }
                test.name.clone()
            }
            None => format!("test {}", rows + 1),
        };
        builder.add_test(Test { name, failed: row.failed }, row.covered)?;
        rows += 1;
    }
    // A missing test shifts every later outcome, so a wrong count is reported before a disagreement.
    if let Some(tests) = tests.filter(|tests| tests.items.len() != rows) {
        return Err(ReadError::TestCount {
            tests: tests.path,
            listed: tests.items.len(),
            matrix: text.path,
            rows,
        });
    }
    match first_disagreement {
        Some(error) => Err(error),
        None => Ok(builder.finish()?),
    }
}

fn parse_row(line: &[u8]) -> Result<MatrixRow, String> {
    let mut covered = Vec::new();
    let plain_cells = read_plain_cells(line, &mut covered);
    let mut cells = (plain_cells..).zip(cells(&line[2 * plain_cells..]));
    while let Some((column, cell)) = cells.next() {
        match cell {
            [b'0'] => {}
            [b'1'] => covered.push(column as u32),
            [sign @ (b'+' | b'-')] if cells.next().is_none() => {
                return Ok(MatrixRow { covered, cells: column, failed: *sign == b'-' });
            }
            _ => {
                let found = String::from_utf8_lossy(&cell[..cell.len().min(QUOTED_BYTES)]);
                return Err(format!(
                    "cell {} is {found:?}, but a matrix row holds 0 and 1, and ends with + or -",
                    column + 1
                ));
            }
        }
    }
    Err("the row does not end with + (passed) or - (failed): is the file cut short?".to_owned())
}

/// A fast path that reads cells four at a time while single spaces separate them. Returns how many cells it read.
fn read_plain_cells(line: &[u8], covered: &mut Vec<u32>) -> usize {
    const ZEROS: u64 = u64::from_le_bytes(*b"0 0 0 0 ");
    const ONES: u64 = u64::from_le_bytes(*b"1 1 1 1 ") ^ ZEROS;
    let mut count = 0;
    for chunk in line.as_chunks().0 {
        let mut set = u64::from_le_bytes(*chunk) ^ ZEROS;
        if set & !ONES != 0 {
            break;
        }
        while set != 0 {
            covered.push(count as u32 + set.trailing_zeros() / 16);
            set &= set - 1;
        }
        count += 4;
    }
    count
}

fn cells(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|&byte| matches!(byte, b' ' | b'\t' | b',' | b';')).filter(|cell| !cell.is_empty())
}
