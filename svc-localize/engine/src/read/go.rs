//! Reads Go's coverage profiles, which have a line for each block: `FILE:LINE.COLUMN,LINE.COLUMN STATEMENTS COUNT`.
//!
//! Blocks may repeat and share lines. A line is covered if any block on it is covered.

use super::coverage::{Coverage, has_run};
use super::{ReadError, TextFile};

const MAX_BLOCK_LINES: u32 = 100_000;

pub(super) fn read(mut text: TextFile, coverage: &mut Coverage) -> Result<(), ReadError> {
    let path = text.path.clone();
    let run = coverage.run("", &path)?;
    while let Some(line) = text.next_line()? {
        let line = String::from_utf8_lossy(line).into_owned();
        match block(&line) {
            Some((file, lines, count)) => {
                let file = coverage.file(file);
                lines
                    .into_iter()
                    .try_for_each(|line| coverage.line(file, line, has_run(count).then_some(run)))?;
            }
            None if line.starts_with("mode:") => {}
            None if text.next_line()?.is_none() => coverage.warn(super::text::truncation_warning(&path)),
            None => return Err(text.malformed_before(format!("{line:.80} is not a block and its count"))),
        }
    }
    Ok(())
}

fn block(line: &str) -> Option<(&str, std::ops::RangeInclusive<u32>, f64)> {
    let (file, rest) = line.rsplit_once(':')?;
    let [span, _statements, count] = rest.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    let line_of = |position: &str| position.split_once('.')?.0.parse::<u32>().ok();
    let (first, last) = span.split_once(',')?;
    let (first, last) = (line_of(first)?, line_of(last)?);
    (last.checked_sub(first)? <= MAX_BLOCK_LINES).then_some((file, first..=last, count.parse().ok()?))
}
