//! Random mutation of inputs: stacked edits, splices with other inputs, and insertion of the program's constants.
//!
//! A mutation derives a *child* from a *parent* input, and may copy pieces from a second input, the *donor*.

mod bytes;
mod dictionary;
mod enlarge;
mod groups;
mod structure;
mod syntax;

use fastrand::Rng;

use self::bytes::Editor;
pub use self::dictionary::Dictionary;
pub(crate) use self::structure::with_comma;
use crate::limits::MAX_GROWN_BYTES;
use crate::{FILE_NAME, Input, Limits, Stream, draw, extension};

/// A stream may usually grow to twice its length plus this many bytes. Mutation works better on short inputs.
const USUAL_GROWTH: usize = 48;
/// One child in this many may grow up to the limit at once.
const FREE_GROWTH_ODDS: u8 = 6;
/// One child in this many only gets a token from the code in focus. Further edits would usually destroy the token.
const TOKEN_ODDS: u8 = 5;
/// One child in this many only extends the end of its parent, which is how a parser's next state is found.
const EXTENSION_ODDS: u8 = 4;
/// The minimum weight of an input part, as a fraction of the weight of the most successful part.
const MIN_PART_SHARE: f64 = 0.04;
/// The minimum weight of each editing style, as a fraction of the weight of the most successful style.
const MIN_STYLE_SHARE: [f64; 3] = [0.3, 0.1, 0.02];

/// The parts of an input. Few programs read them all.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Args,
    Stdin,
    Files,
    Env,
}

const PARTS: [Part; 4] = [Part::Args, Part::Stdin, Part::Files, Part::Env];

/// The ways to change a part. Which style works best depends on how strict the program's parser is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    /// Stacked edits of bytes, words and groups.
    Bytes,
    /// A few edits of expressions and statements.
    Structure,
    /// Replaces the whole text with the donor's, and keeps the other parts of the input.
    Transplant,
}

const STYLES: [Style; 3] = [Style::Bytes, Style::Structure, Style::Transplant];

/// Arguments that have a meaning to the system or by convention, and so do not appear among the program's constants.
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

/// Creates children of inputs, and learns which input parts and editing styles are the most successful.
pub struct Mutator {
    pub dictionary: Dictionary,
    rng: Rng,
    part_counts: [SuccessCounts; PARTS.len()],
    style_counts: [SuccessCounts; STYLES.len()],
    /// The part and the style of the last mutation.
    last: (Part, Style),
}

#[derive(Clone, Copy, Default)]
struct SuccessCounts {
    tries: u64,
    finds: u64,
}

impl SuccessCounts {
    fn rate(self) -> f64 {
        (self.finds + 1) as f64 / (self.tries + 50) as f64
    }
}

impl Mutator {
    pub fn new(dictionary: Dictionary, rng: Rng) -> Self {
        let (part_counts, style_counts) = Default::default();
        Self { dictionary, rng, part_counts, style_counts, last: (Part::Args, Style::Bytes) }
    }

    /// Creates a child of `parent`, possibly with pieces of `donor`.
    pub fn mutate(&mut self, parent: &Input, donor: &Input, limits: &Limits) -> Input {
        const MAX_ATTEMPTS: usize = 4;
        let limits = limits.widened_for(parent);
        let mut child = parent.clone();
        let part = self.choose_part(parent, &limits);
        let stream = self.choose_stream(parent, part);
        let style = if stream.is_some() { self.choose_style(&limits) } else { Style::Bytes };
        self.last = (part, style);
        self.part_counts[part as usize].tries += 1;
        self.style_counts[style as usize].tries += 1;
        if stream == Some(Stream::File) {
            self.pass_file_as_argument(&mut child);
        }
        for _ in 0..MAX_ATTEMPTS {
            match (style, stream) {
                (Style::Structure, Some(stream)) => self.edit_structure(&mut child, stream, donor, &limits),
                (Style::Transplant, Some(stream)) => self.transplant(&mut child, stream, donor),
                _ => self.edit_bytes(&mut child, part, stream, donor, &limits),
            }
            let is_whole = style == Style::Transplant && limits.are_open;
            if is_whole { limits.widened_for(&child) } else { limits }.fit(&mut child);
            if child != *parent {
                break;
            }
        }
        child
    }

    /// Creates a child in which one element is repeated far beyond the usual size limits.
    pub fn enlarge(&mut self, parent: &Input) -> Input {
        let mut child = parent.clone();
        let part = self.choose_part(parent, &Limits::OPEN);
        let any = if self.rng.bool() { self.choose_stream(parent, part) } else { None };
        let any = any.or_else(|| self.rng.choice(parent.streams()).filter(|_| self.rng.u8(..4) == 0));
        let limit = MAX_GROWN_BYTES.saturating_sub(parent.size());
        if let Some(bytes) = child.bytes_mut(any.unwrap_or_else(|| parent.longest_stream())) {
            Editor { bytes, donor: &[], limit, dictionary: &self.dictionary, rng: &mut self.rng }.enlarge();
        }
        Limits::OPEN.widened_for(&child).fit(&mut child);
        child
    }

    /// Records that the last child from [`Self::mutate`] was worth keeping.
    pub fn reward(&mut self) {
        self.part_counts[self.last.0 as usize].finds += 1;
        self.style_counts[self.last.1 as usize].finds += 1;
    }

    /// Applies one random edit to a piece of an input.
    pub fn edit(&mut self, bytes: &mut Vec<u8>, donor: &[u8], limit: usize) {
        Editor { bytes, donor, limit, dictionary: &self.dictionary, rng: &mut self.rng }.edit();
    }

    fn choose_stream(&mut self, input: &Input, part: Part) -> Option<Stream> {
        let streams: Vec<Stream> = match part {
            Part::Args => (0..input.args.len() as u32).map(Stream::Arg).collect(),
            Part::Stdin => vec![Stream::Stdin],
            Part::Files => input.file_streams().collect(),
            Part::Env => (0..input.env.len() as u32).map(Stream::Variable).collect(),
        };
        // A long argument or file, such as a script, has more positions that are worth editing.
        let weights = streams.iter().map(|stream| ((input.bytes(*stream).len() + 1) as f64).sqrt());
        draw(weights, &mut self.rng).map(|index| streams[index])
    }

    /// Sometimes replaces an argument with the generated file's name. The parent may name another file, such as
    /// `/dev/null`, and the program would then never read the edited file.
    fn pass_file_as_argument(&mut self, input: &mut Input) {
        let is_named = input.args.iter().any(|arg| arg.ends_with(FILE_NAME.as_bytes()));
        if let Some(index) = self.rng.choice(0..input.args.len()).filter(|_| !is_named && self.rng.bool()) {
            input.args[index] = FILE_NAME.into();
        }
    }

    fn edit_bytes(
        &mut self,
        input: &mut Input,
        part: Part,
        stream: Option<Stream>,
        donor: &Input,
        limits: &Limits,
    ) {
        let (size, dictionary, rng) = (input.size(), &self.dictionary, &mut self.rng);
        if let Some(bytes) = stream.and_then(|stream| input.bytes_mut(stream)) {
            let token = dictionary.token_in_focus(rng).filter(|_| rng.u8(..TOKEN_ODDS) == 0);
            let extends = rng.u8(..EXTENSION_ODDS) == 0;
            let mut editor = Editor { bytes, donor: &[], limit: usize::MAX, dictionary, rng };
            match token {
                Some(token) => return editor.place_token(&token),
                None if extends => return editor.extend(),
                None => {}
            }
        }
        for _ in 0..self.stacked_edit_count(size) {
            match stream.filter(|_| part != Part::Args) {
                Some(stream) => self.edit_stream(input, stream, donor, limits),
                None => self.edit_args(input, donor, limits),
            }
        }
    }

    fn edit_structure(&mut self, input: &mut Input, stream: Stream, donor: &Input, limits: &Limits) {
        let donor = self.donated(input, stream, donor);
        let Some(bytes) = input.bytes_mut(stream) else { return };
        let edits = [1, 1, 1, 2, 2, 3][self.rng.usize(..6)];
        let (limit, dictionary, rng) = (limits.of(stream), &self.dictionary, &mut self.rng);
        let mut editor = Editor { bytes, donor, limit, dictionary, rng };
        (0..edits).for_each(|_| editor.edit_structure());
    }

    fn transplant(&mut self, input: &mut Input, stream: Stream, donor: &Input) {
        let donated = self.donated(input, stream, donor);
        if let Some(bytes) = input.bytes_mut(stream) {
            donated.clone_into(bytes);
        }
    }

    /// Chooses the donor's text that is most likely to be in the same language as this stream of the input.
    fn donated<'d>(&mut self, input: &Input, stream: Stream, donor: &'d Input) -> &'d [u8] {
        let alike = match stream {
            Stream::Arg(_) if self.rng.bool() => self.rng.choice(&donor.args).map(Vec::as_slice),
            Stream::Arg(_) => donor.args.iter().map(Vec::as_slice).max_by_key(|arg| arg.len()),
            Stream::NamedFile(index) => {
                let kind = extension(&input.named_files[index as usize].0);
                let files = donor.files().filter(|(path, _)| extension(path) == kind);
                self.rng.choice(files.collect::<Vec<_>>()).map(|(_, content)| content)
            }
            _ => Some(donor.bytes(stream)),
        };
        alike.filter(|text| !text.is_empty()).unwrap_or_else(|| donor.bytes(donor.longest_stream()))
    }

    fn stacked_edit_count(&mut self, size: usize) -> usize {
        let most_doublings = if size < 64 { 3 } else { 4 };
        1 << self.rng.u8(..=most_doublings).min(self.rng.u8(..=most_doublings))
    }

    fn choose_part(&mut self, input: &Input, limits: &Limits) -> Part {
        let has_files = limits.file_bytes > 0 && input.files().next().is_some();
        let is_usable = [limits.args > 0, limits.stdin_bytes > 0, has_files, !input.env.is_empty()];
        let usable: Vec<Part> = PARTS.into_iter().filter(|part| is_usable[*part as usize]).collect();
        let rates = usable.iter().map(|part| self.part_counts[*part as usize].rate());
        let floor = rates.clone().fold(0.0, f64::max) * MIN_PART_SHARE;
        draw(rates.map(|rate| rate.max(floor)), &mut self.rng).map_or(Part::Stdin, |index| usable[index])
    }

    fn choose_style(&mut self, limits: &Limits) -> Style {
        // Fixed bounds are mostly too tight for whole statements.
        let trust = if limits.are_open { [1.0; STYLES.len()] } else { [1.0, 0.3, 0.1] };
        let rates = STYLES.map(|style| self.style_counts[style as usize].rate() * trust[style as usize]);
        let best = rates.into_iter().fold(0.0, f64::max);
        let weights = rates.into_iter().zip(MIN_STYLE_SHARE).map(|(rate, minimum)| rate.max(best * minimum));
        draw(weights, &mut self.rng).map_or(Style::Bytes, |index| STYLES[index])
    }

    fn edit_stream(&mut self, input: &mut Input, stream: Stream, donor: &Input, limits: &Limits) {
        let donated = self.donated(input, stream, donor);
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
                let separator: &[u8] = if option.starts_with(b"--") { b"=" } else { b"" };
                [&option, separator, &self.operand(limits)].concat()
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
    fn children_reach_the_limits_and_never_exceed_them() {
        for limits in [
            Limits { args: 2, arg_bytes: 5, stdin_bytes: 300, file_bytes: 1, are_open: false },
            Limits { args: 0, arg_bytes: 0, stdin_bytes: 0, file_bytes: 0, are_open: false },
            Limits { args: 1, arg_bytes: 0, stdin_bytes: 0, file_bytes: 40, are_open: false },
        ] {
            let inputs = descendants(limits, Dictionary::default());
            let nothing = Limits { args: 0, arg_bytes: 0, stdin_bytes: 0, file_bytes: 0, are_open: false };
            assert_eq!(inputs.iter().fold(nothing, |seen, input| seen.widened_for(input)), limits);
            assert!(inputs.iter().all(|input| input.file.is_some() == (limits.file_bytes > 0)));
            assert!(inputs.iter().flat_map(|input| &input.args).all(|arg| !arg.contains(&0)));
        }
    }

    #[test]
    fn an_edited_file_is_passed_as_an_argument() {
        let mut mutator = Mutator::new(Dictionary::default(), Rng::with_seed(7));
        let parent = Input { args: vec!["/dev/null".into()], file: Some(Vec::new()), ..Input::default() };
        let limits = Limits { args: 1, arg_bytes: 16, stdin_bytes: 0, file_bytes: 8, are_open: false };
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
