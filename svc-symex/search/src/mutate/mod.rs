//! Random changes to inputs: stacked edits, splices with other inputs and the program's own constants.

mod bytes;
mod dictionary;
mod groups;
mod syntax;

use fastrand::Rng;

use self::bytes::Editor;
pub use self::dictionary::Dictionary;
use crate::{FILE_NAME, Input, Limits, Stream, draw};

/// A stream may usually grow to twice its length and this much more. Short inputs mutate better.
const USUAL_GROWTH: usize = 48;
/// One child in this many may grow up to the limit at once.
const FREE_GROWTH_ODDS: u8 = 6;
/// One child in this many differs only by a token of the code in focus. More edits would mostly spoil it.
const TOKEN_ODDS: u8 = 5;
/// One child in this many only goes on where its parent ends, which is how a parser's next state is found.
const EXTENSION_ODDS: u8 = 4;
/// The share of the best part's attention that a part keeps although it never pays.
const MIN_PART_SHARE: f64 = 0.04;
/// The file's place among the parts of an input, after the arguments and standard input.
const FILE_PART: usize = 2;

/// Arguments that mean something to the system or by convention, which no comparison in a program would show.
const COMMON_ARGS: [&str; 14] = [
    "-",
    "--",
    "--help",
    "--version",
    ".",
    "..",
    "/",
    "B",
    "B/C",
    "./",
    "/dev/null",
    "/bin",
    "/etc/passwd",
    "root",
];

pub struct Mutator {
    pub dictionary: Dictionary,
    rng: Rng,
    /// What mutating the arguments, standard input and the file has paid. Few programs read all three.
    yields: [Yield; 3],
    last_part: usize,
    /// The file that the last child differs in, if its part is the files.
    last_file: Stream,
}

#[derive(Clone, Copy, Default)]
struct Yield {
    tries: u64,
    finds: u64,
}

impl Mutator {
    pub fn new(dictionary: Dictionary, rng: Rng) -> Self {
        Self { dictionary, rng, yields: Default::default(), last_part: 0, last_file: Stream::File }
    }

    /// A child of `parent`, perhaps with pieces of `donor`.
    pub fn mutate(&mut self, parent: &Input, donor: &Input, limits: &Limits) -> Input {
        const MAX_ATTEMPTS: usize = 4;
        let limits = limits.admitting(parent);
        let mut child = parent.clone();
        self.last_part = self.choose_part(&limits);
        self.yields[self.last_part].tries += 1;
        if self.last_part == FILE_PART {
            self.last_file = self.choose_file(parent);
            if self.last_file == Stream::File {
                self.name_file(&mut child);
            }
        }
        if self.rng.u8(..TOKEN_ODDS) == 0 && self.place_token(&mut child).is_some() {
            limits.fit(&mut child);
            return child;
        }
        if self.rng.u8(..EXTENSION_ODDS) == 0
            && self.edit_last_part(&mut child, |editor| editor.extend()).is_some()
        {
            limits.fit(&mut child);
            return child;
        }
        for _ in 0..MAX_ATTEMPTS {
            for _ in 0..self.stack_height(parent.size()) {
                match self.last_part {
                    0 => self.edit_args(&mut child, donor, &limits),
                    1 => self.edit_stream(&mut child, Stream::Stdin, donor, &limits),
                    _ => self.edit_stream(&mut child, self.last_file, donor, &limits),
                }
            }
            limits.fit(&mut child);
            if child != *parent {
                break;
            }
        }
        child
    }

    /// Tells that the last child was worth keeping.
    pub fn reward(&mut self) {
        self.yields[self.last_part].finds += 1;
    }

    /// Makes one edit of a piece of an input.
    pub fn edit(&mut self, bytes: &mut Vec<u8>, donor: &[u8], limit: usize) {
        Editor { bytes, donor, limit, dictionary: &self.dictionary, rng: &mut self.rng }.edit();
    }

    fn choose_file(&mut self, input: &Input) -> Stream {
        if input.named_files.is_empty() {
            return Stream::File;
        }
        self.rng.choice(input.file_streams().collect::<Vec<_>>()).unwrap_or(Stream::File)
    }

    /// Another file, such as `/dev/null`, may have taken the parent this far. An edit of ours would then go unread.
    fn name_file(&mut self, input: &mut Input) {
        let is_named = input.args.iter().any(|arg| arg.ends_with(FILE_NAME.as_bytes()));
        if let Some(index) = self.rng.choice(0..input.args.len()).filter(|_| !is_named && self.rng.bool()) {
            input.args[index] = FILE_NAME.into();
        }
    }

    fn place_token(&mut self, input: &mut Input) -> Option<()> {
        let token = self.dictionary.token_in_focus(&mut self.rng)?;
        self.edit_last_part(input, |editor| editor.place(&token))
    }

    fn edit_last_part(&mut self, input: &mut Input, edit: impl FnOnce(&mut Editor)) -> Option<()> {
        let stream = match self.last_part {
            0 => Stream::Arg(self.rng.choice(0..input.args.len() as u32)?),
            1 => Stream::Stdin,
            _ => self.last_file,
        };
        let (dictionary, rng) = (&self.dictionary, &mut self.rng);
        edit(&mut Editor { bytes: input.bytes_mut(stream)?, donor: &[], limit: usize::MAX, dictionary, rng });
        Some(())
    }

    fn stack_height(&mut self, size: usize) -> usize {
        let most_doublings = if size < 64 { 3 } else { 4 };
        1 << self.rng.u8(..=most_doublings).min(self.rng.u8(..=most_doublings))
    }

    fn choose_part(&mut self, limits: &Limits) -> usize {
        let rates = self.yields.map(|part| (part.finds + 1) as f64 / (part.tries + 50) as f64);
        let room = [limits.args, limits.stdin_bytes, limits.file_bytes];
        let usable = || (0..rates.len()).filter(|part| room[*part] > 0);
        let floor = usable().map(|part| rates[part]).fold(0.0, f64::max) * MIN_PART_SHARE;
        let usable: Vec<usize> = usable().collect();
        draw(usable.iter().map(|part| rates[*part].max(floor)), &mut self.rng)
            .map_or(1, |index| usable[index])
    }

    fn edit_stream(&mut self, input: &mut Input, stream: Stream, donor: &Input, limits: &Limits) {
        let donated = match stream {
            Stream::Arg(_) => self.rng.choice(&donor.args).map_or(&[][..], Vec::as_slice),
            _ => donor.bytes(stream),
        };
        let Some(bytes) = input.bytes_mut(stream) else { return };
        let mut limit = limits.of(stream);
        if self.rng.u8(..FREE_GROWTH_ODDS) != 0 {
            limit = limit.min(2 * bytes.len() + USUAL_GROWTH);
        }
        self.edit(bytes, donated, limit);
    }

    fn edit_args(&mut self, input: &mut Input, donor: &Input, limits: &Limits) {
        let count = input.args.len();
        let chosen = self.rng.usize(..count.max(1));
        match self.rng.u8(..14) {
            choice if count == 0 || (choice < 4 && count < limits.args) => {
                let arg = self.new_arg(donor, limits);
                input.args.insert(self.rng.usize(..=count), arg);
            }
            0..=2 | 6 => input.args[chosen] = self.new_arg(donor, limits),
            4 => drop(input.args.remove(chosen)),
            5 if count > 1 => input.args.swap(chosen, self.rng.usize(..count)),
            _ => self.edit_stream(input, Stream::Arg(chosen as u32), donor, limits),
        }
    }

    fn new_arg(&mut self, donor: &Input, limits: &Limits) -> Vec<u8> {
        match self.rng.u8(..10) {
            0..=2 if !donor.args.is_empty() => donor.args[self.rng.usize(..donor.args.len())].clone(),
            3..=5 => self.dictionary.option(&mut self.rng),
            6 | 7 => {
                let option = self.dictionary.option(&mut self.rng);
                let joint: &[u8] = if option.starts_with(b"--") { b"=" } else { b"" };
                [&option, joint, &self.operand(limits)].concat()
            }
            _ => self.operand(limits),
        }
    }

    fn operand(&mut self, limits: &Limits) -> Vec<u8> {
        match self.rng.u8(..8) {
            0 | 1 if limits.file_bytes > 0 => FILE_NAME.into(),
            2 | 3 => COMMON_ARGS[self.rng.usize(..COMMON_ARGS.len())].into(),
            _ => self.dictionary.value(&mut self.rng),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn descendants(limits: Limits, dictionary: Dictionary) -> Vec<Input> {
        let mut mutator = Mutator::new(dictionary, Rng::with_seed(7));
        let mut inputs = limits.first_inputs();
        for round in 0..5000 {
            inputs.push(mutator.mutate(&inputs[round], &inputs[round / 2], &limits));
        }
        inputs
    }

    #[test]
    fn children_reach_the_limits_and_never_pass_them() {
        for limits in [
            Limits { args: 2, arg_bytes: 5, stdin_bytes: 300, file_bytes: 1 },
            Limits { args: 0, arg_bytes: 0, stdin_bytes: 0, file_bytes: 0 },
            Limits { args: 1, arg_bytes: 0, stdin_bytes: 0, file_bytes: 40 },
        ] {
            let inputs = descendants(limits, Dictionary::default());
            let nothing = Limits { args: 0, arg_bytes: 0, stdin_bytes: 0, file_bytes: 0 };
            assert_eq!(inputs.iter().fold(nothing, |seen, input| seen.admitting(input)), limits);
            assert!(inputs.iter().all(|input| input.file.is_some() == (limits.file_bytes > 0)));
            assert!(inputs.iter().flat_map(|input| &input.args).all(|arg| !arg.contains(&0)));
        }
    }

    #[test]
    fn an_edited_file_comes_to_be_named() {
        let mut mutator = Mutator::new(Dictionary::default(), Rng::with_seed(7));
        let parent = Input { args: vec!["/dev/null".into()], file: Some(Vec::new()), ..Input::default() };
        let limits = Limits { args: 1, arg_bytes: 16, stdin_bytes: 0, file_bytes: 8 };
        let mut children = (0..100).map(|_| mutator.mutate(&parent, &parent, &limits));
        assert!(children.any(|child| child.args == [FILE_NAME.as_bytes()] && child.file != parent.file));
    }

    #[test]
    fn tokens_become_arguments_and_text() {
        let mut dictionary = Dictionary::default();
        dictionary.learn(b"--verbose");
        let inputs = descendants(Limits::default(), dictionary);
        assert!(inputs.iter().any(|input| input.args.contains(&b"--verbose".to_vec())));
        assert!(inputs.iter().any(|input| input.stdin.windows(9).any(|piece| piece == b"--verbose")));
    }
}
