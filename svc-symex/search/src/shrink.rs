//! Makes an input smaller and plainer while it keeps some property.

use crate::{FILLER, Input, Stream};

/// Tells whether an input still has the property.
type Check<'a, E> = &'a mut dyn FnMut(&Input) -> Result<bool, E>;

/// Short pieces are tried at every offset, since a token or a pair of brackets starts anywhere.
const MAX_SLIDING_PIECE: usize = 4;

/// Removes large pieces only, in at most `max_runs` checks.
pub fn cut<E>(input: &Input, max_runs: usize, check: Check<E>) -> Result<Input, E> {
    let mut shrinker = Shrinker { best: input.clone(), runs_left: max_runs, check };
    shrinker.remove_args()?;
    shrinker.remove_pieces()?;
    Ok(shrinker.best)
}

/// Removes all that can go and makes the rest printable where it may be, in at most `max_runs` checks.
pub fn shrink<E>(input: &Input, max_runs: usize, check: Check<E>) -> Result<Input, E> {
    let mut shrinker = Shrinker { best: input.clone(), runs_left: max_runs, check };
    loop {
        let size = shrinker.best.size();
        shrinker.remove_args()?;
        shrinker.remove_named_files()?;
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

    fn remove_named_files(&mut self) -> Result<(), E> {
        for index in (0..self.best.named_files.len()).rev() {
            self.attempt(|input| drop(input.named_files.remove(index)))?;
        }
        Ok(())
    }

    /// Tries each stream whole, then in halves, quarters and so on, from the end.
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
