//! The bounds of generated inputs.

use crate::{FILE_NAME, Input, MAX_FILES, MAX_INPUT_BYTES, MAX_VARIABLE_BYTES, Stream};

/// No stream grows beyond this size, so that a reproducer fits in an event.
pub(crate) const MAX_GROWN_BYTES: usize = 100 << 10;
/// With open limits, an input may be this many bytes longer than its parent.
const OPEN_GROWTH: usize = 256;

/// The size limits for generated inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The number of arguments after the fixed arguments.
    pub args: usize,
    pub arg_bytes: usize,
    pub stdin_bytes: usize,
    /// If this is greater than zero, every run has a file named `A` in its working directory.
    pub file_bytes: usize,
    /// Whether the limits are only initial values, because the user has not described the program's input. The search
    /// then discovers which files and variables the program reads, and grows inputs as needed. The file `A` exists only
    /// if an argument names it.
    pub are_open: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self { args: 3, arg_bytes: 16, stdin_bytes: 256, file_bytes: 0, are_open: false }
    }
}

impl Limits {
    pub const OPEN: Self = Self { args: 6, arg_bytes: 64, stdin_bytes: 256, file_bytes: 256, are_open: true };

    pub fn of(&self, stream: Stream) -> usize {
        match stream {
            Stream::Stdin => self.stdin_bytes,
            Stream::File | Stream::NamedFile(_) => self.file_bytes,
            Stream::Arg(_) | Stream::Variable(_) => self.arg_bytes,
        }
    }

    /// Returns the limits for inputs derived from `parent`, which may be a seed that exceeds these limits.
    pub fn widened_for(&self, parent: &Input) -> Limits {
        let growth = if self.are_open { OPEN_GROWTH } else { 0 };
        let room = |bytes: &[u8]| (bytes.len() + growth).min(MAX_GROWN_BYTES).max(bytes.len());
        let words = parent.args.iter().chain(parent.env.iter().map(|(_, value)| value));
        Limits {
            args: self.args.max(parent.args.len()),
            arg_bytes: words.map(|word| room(word)).fold(self.arg_bytes, usize::max),
            stdin_bytes: self.stdin_bytes.max(room(&parent.stdin)),
            file_bytes: parent.files().map(|(_, content)| room(content)).fold(self.file_bytes, usize::max),
            are_open: self.are_open,
        }
    }

    /// Whether these limits allow every part (arguments, files and so on) that the input has, ignoring their lengths.
    pub fn allows_parts_of(&self, input: &Input) -> bool {
        let is_unbounded = self.are_open && self.args > 0;
        is_unbounded
            || (input.args.len() <= self.args
                && (input.stdin.is_empty() || self.stdin_bytes > 0)
                && (input.file.is_none() || self.file_bytes > 0)
                && input.named_files.is_empty()
                && input.env.is_empty())
    }

    /// Truncates an input to these limits. Each argument is also cut at its first NUL, as the kernel would do.
    pub fn fit(&self, input: &mut Input) {
        input.args.truncate(self.args);
        let mut room = MAX_INPUT_BYTES - input.args.len();
        for arg in &mut input.args {
            let end = arg.iter().position(|byte| *byte == 0).unwrap_or(arg.len());
            arg.truncate(end.min(self.arg_bytes).min(room));
            room -= arg.len();
        }
        for (name, value) in &mut input.env {
            let end = value.iter().position(|byte| *byte == 0).unwrap_or(value.len());
            value.truncate(end.min(self.arg_bytes).min(MAX_VARIABLE_BYTES.saturating_sub(name.len())));
        }
        input.stdin.truncate(self.stdin_bytes);
        let needs_file = match self.are_open {
            true => input.args.iter().any(|arg| arg.ends_with(FILE_NAME.as_bytes())),
            false => input.named_files.is_empty(),
        };
        if self.file_bytes > 0 && (input.file.is_some() || needs_file) && input.named_files.len() < MAX_FILES
        {
            input.file.get_or_insert_default().truncate(self.file_bytes);
        }
        input.named_files.iter_mut().for_each(|(_, content)| content.truncate(self.file_bytes));
    }

    /// The initial inputs: an empty input, and plain text with each number of arguments.
    pub fn first_inputs(&self) -> Vec<Input> {
        const TEXT: &[u8] = b"abcdefgh 12345678\n";
        const MOST_ARGS: usize = 8;
        let with_args = |args| Input { args, stdin: TEXT.to_vec(), ..Input::default() };
        let mut inputs = vec![Input::default(), with_args(Vec::new())];
        for count in 1..=self.args.min(MOST_ARGS) {
            inputs.extend([&b"abcd"[..], b"12"].map(|arg| with_args(vec![arg.to_vec(); count])));
        }
        if self.file_bytes > 0 {
            inputs.push(with_args(vec![FILE_NAME.into()]));
            let first_with_file = if self.are_open { inputs.len() - 1 } else { 1 };
            inputs[first_with_file..].iter_mut().for_each(|input| input.file = Some(TEXT.to_vec()));
        }
        inputs.iter_mut().for_each(|input| self.fit(input));
        inputs.dedup();
        inputs
    }
}
