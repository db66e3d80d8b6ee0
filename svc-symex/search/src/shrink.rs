//! Makes an input smaller and simpler while preserving a given property.

use std::ops::Range;

use crate::mutate::with_comma;
use crate::outline::Outline;
use crate::{FILLER, Input, Stream};

/// Checks whether an input still has the property.
type Check<'a, E> = &'a mut dyn FnMut(&Input) -> Result<bool, E>;

/// Short pieces are tried at every offset, since a token or a pair of brackets starts anywhere.
const MAX_SLIDING_PIECE: usize = 4;
/// A shorter text is not shrunk statement by statement.
const MIN_OUTLINED_BYTES: usize = 32;

/// Removes large pieces only, in at most `max_runs` checks.
pub fn cut<E>(input: &Input, max_runs: usize, check: Check<E>) -> Result<Input, E> {
    let mut shrinker = Shrinker { best: input.clone(), runs_left: max_runs, check };
    shrinker.remove_args()?;
    shrinker.remove_statements()?;
    shrinker.remove_pieces()?;
    Ok(shrinker.best)
}

/// Removes as much as possible and replaces unprintable bytes where possible, in at most `max_runs` checks.
pub fn shrink<E>(input: &Input, max_runs: usize, check: Check<E>) -> Result<Input, E> {
    let mut shrinker = Shrinker { best: input.clone(), runs_left: max_runs, check };
    loop {
        let size = shrinker.best.size();
        shrinker.remove_args()?;
        shrinker.remove_named_parts()?;
        shrinker.remove_statements()?;
        shrinker.remove_pieces()?;
        shrinker.remove_short_pieces()?;
        if shrinker.best.size() == size {
            break;
        }
    }
    shrinker.make_printable()?;
    Ok(shrinker.best)
}

struct Shrinker<'a, E> {
    best: Input,
    runs_left: usize,
    check: Check<'a, E>,
}

impl<E> Shrinker<'_, E> {
    fn attempt(&mut self, change: impl FnOnce(&mut Input)) -> Result<bool, E> {
        if self.runs_left == 0 {
            return Ok(false);
        }
        self.runs_left -= 1;
        let mut candidate = self.best.clone();
        change(&mut candidate);
        let holds = (self.check)(&candidate)?;
        if holds {
            self.best = candidate;
        }
        Ok(holds)
    }

    fn replace(&mut self, stream: Stream, start: usize, len: usize, with: &[u8]) -> Result<bool, E> {
        self.attempt(|input| {
            if let Some(bytes) = input.bytes_mut(stream) {
                bytes.splice(start..start + len, with.iter().copied());
            }
        })
    }

    fn remove_args(&mut self) -> Result<(), E> {
        if self.best.args.len() > 1 {
            self.attempt(|input| input.args.clear())?;
        }
        for index in (0..self.best.args.len()).rev() {
            self.attempt(|input| drop(input.args.remove(index)))?;
        }
        Ok(())
    }

    fn remove_named_parts(&mut self) -> Result<(), E> {
        for index in (0..self.best.named_files.len()).rev() {
            self.attempt(|input| drop(input.named_files.remove(index)))?;
        }
        for index in (0..self.best.env.len()).rev() {
            self.attempt(|input| drop(input.env.remove(index)))?;
        }
        Ok(())
    }

    /// Removes whole statements and list items, so that a strict parser still accepts the rest.
    fn remove_statements(&mut self) -> Result<(), E> {
        for stream in self.best.streams() {
            let text = self.best.bytes(stream).to_vec();
            if text.len() < MIN_OUTLINED_BYTES {
                continue;
            }
            // Half of the runs are left for the other streams and the other ways of cutting.
            let (last_run, mut is_kept) = (self.runs_left / 2, vec![true; text.len()]);
            for piece in removable_pieces(&text) {
                if self.runs_left == last_run {
                    break;
                } else if !is_kept[piece.clone()].contains(&true) {
                    continue;
                }
                let kept = (0..text.len()).filter(|at| is_kept[*at] && !piece.contains(at));
                let shorter: Vec<u8> = kept.map(|at| text[at]).collect();
                if self.replace(stream, 0, self.best.bytes(stream).len(), &shorter)? {
                    is_kept[piece].fill(false);
                }
            }
        }
        Ok(())
    }

    /// Tries to remove each stream as a whole, then its halves, quarters and so on, starting from the end.
    fn remove_pieces(&mut self) -> Result<(), E> {
        let streams = self.best.streams();
        let longest = streams.iter().map(|stream| self.best.bytes(*stream).len()).max().unwrap_or(0);
        let mut piece = longest;
        while piece > 1 && self.runs_left > 0 {
            for stream in &streams {
                let mut end = self.best.bytes(*stream).len();
                while end > piece / 2 && self.runs_left > 0 {
                    let start = end.saturating_sub(piece);
                    self.replace(*stream, start, end - start, &[])?;
                    end = start;
                }
            }
            piece = piece.div_ceil(2);
        }
        Ok(())
    }

    fn remove_short_pieces(&mut self) -> Result<(), E> {
        for piece in 1..=MAX_SLIDING_PIECE {
            for stream in self.best.streams() {
                let mut start = 0;
                while start + piece <= self.best.bytes(stream).len() && self.runs_left > 0 {
                    start += usize::from(!self.replace(stream, start, piece, &[])?);
                }
            }
        }
        Ok(())
    }

    fn make_printable(&mut self) -> Result<(), E> {
        for stream in self.best.streams() {
            for offset in 0..self.best.bytes(stream).len() {
                let is_printable = matches!(self.best.bytes(stream)[offset], b' '..=b'~' | b'\n');
                if !is_printable && !self.replace(stream, offset, 1, &[FILLER])? {
                    self.replace(stream, offset, 1, b" ")?;
                }
            }
        }
        Ok(())
    }
}

/// Lists the ranges to try removing. First come halves, quarters and so on of the top-level statements, starting from
/// the end. Then come nested statements and list items, longest first.
fn removable_pieces(text: &[u8]) -> Vec<Range<usize>> {
    let outline = Outline::new(text);
    let (outer, mut pieces) = (outline.outer_statements(), Vec::new());
    let mut count = outer.len();
    while count > 1 {
        count = count.div_ceil(2);
        pieces.extend(outer.rchunks(count).map(|run| run[0].start..run[run.len() - 1].end));
    }
    let mut inner = outline.statements();
    inner.retain(|statement| outer.binary_search_by_key(&statement.start, |it| it.start).is_err());
    inner.extend(outline.items().into_iter().map(|item| with_comma(text, item)));
    inner.sort_by_key(|piece| std::cmp::Reverse(piece.len()));
    [pieces, inner].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_property_needs_is_left() {
        let file = |path: &str, content: &str| (path.to_owned(), content.as_bytes().to_vec());
        let input = Input::new(
            vec![b"-q".to_vec(), b"-xyz".to_vec(), b"file".to_vec()],
            b"one two [\x01] three four five".to_vec(),
            [file("A", "unused"), file("notes", "unused"), file("rules", "a = b")],
        );
        let mut check = |input: &Input| {
            let has_list = input.stdin.windows(3).any(|piece| piece[0] == b'[' && piece[2] == b']');
            let has_rule = input.files().any(|(_, content)| content.contains(&b'='));
            Ok::<_, ()>(has_list && has_rule && input.args.iter().any(|arg| arg.contains(&b'y')))
        };
        let expected = Input::new(vec![b"y".to_vec()], b"[a]".to_vec(), [file("A", ""), file("rules", "=")]);
        assert_eq!(shrink(&input, 1000, &mut check).unwrap(), expected);
    }

    #[test]
    fn a_program_is_cut_without_breaking_its_brackets() {
        let text = format!(
            "{}when (x) {{\n  first(1, 2);\n  crash(3);\n}}\nlast(4);\n",
            "other(5, [6]);\n".repeat(30)
        );
        let mut check = |input: &Input| {
            let text = String::from_utf8_lossy(&input.stdin);
            Ok::<_, ()>(
                text.contains("{\n")
                    && text.contains("crash(3);\n}")
                    && text.matches('(').count() == text.matches(')').count(),
            )
        };
        let left = cut(&Input { stdin: text.into(), ..Input::default() }, 48, &mut check).unwrap().stdin;
        assert!(left.len() <= "when (x) {\n  crash(3);\n}\n".len(), "{}", String::from_utf8_lossy(&left));
    }

    #[test]
    fn the_number_of_runs_is_bounded() {
        let input = Input { stdin: vec![0; 5000], ..Input::default() };
        let mut runs = 0;
        let mut check = |_: &Input| {
            runs += 1;
            Ok::<_, ()>(false)
        };
        assert_eq!(shrink(&input, 40, &mut check).unwrap(), input);
        assert_eq!(runs, 40);
    }
}
