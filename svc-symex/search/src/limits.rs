//! The bounds of generated inputs.

use crate::{FILE_NAME, Input, MAX_INPUT_BYTES, Stream};

/// The largest input that is generated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The number of arguments after the fixed ones.
    pub args: usize,
    pub arg_bytes: usize,
    pub stdin_bytes: usize,
    /// Above zero, every run has a file named `A` in its working folder.
    pub file_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { args: 3, arg_bytes: 16, stdin_bytes: 256, file_bytes: 0 }
    }
}

impl Limits {
    pub fn of(&self, stream: Stream) -> usize {
        match stream {
            Stream::Stdin => self.stdin_bytes,
            Stream::File | Stream::NamedFile(_) => self.file_bytes,
            Stream::Arg(_) => self.arg_bytes,
        }
    }

    /// The limits for inputs made from `parent`, which may be a seed that exceeds them.
    pub fn admitting(&self, parent: &Input) -> Limits {
        let files = parent.file.iter().chain(parent.named_files.iter().map(|(_, content)| content));
        Limits {
            args: self.args.max(parent.args.len()),
            arg_bytes: parent.args.iter().map(Vec::len).fold(self.arg_bytes, usize::max),
            stdin_bytes: self.stdin_bytes.max(parent.stdin.len()),
            file_bytes: files.map(Vec::len).fold(self.file_bytes, usize::max),
        }
    }

    /// Cuts an input to these limits, and each argument at its first NUL as the kernel would.
    pub fn fit(&self, input: &mut Input) {
        input.args.truncate(self.args);
        let mut room = MAX_INPUT_BYTES - input.args.len();
        for arg in &mut input.args {
            let end = arg.iter().position(|byte| *byte == 0).unwrap_or(arg.len());
            arg.truncate(end.min(self.arg_bytes).min(room));
            room -= arg.len();
        }
        input.stdin.truncate(self.stdin_bytes);
        if self.file_bytes > 0 && (input.file.is_some() || input.named_files.is_empty()) {
            input.file.get_or_insert_default().truncate(self.file_bytes);
        }
        input.named_files.iter_mut().for_each(|(_, content)| content.truncate(self.file_bytes));
    }

    /// Inputs to start from: nothing at all, and plain text with each number of arguments.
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
            inputs[1..].iter_mut().for_each(|input| input.file = Some(TEXT.to_vec()));
        }
        inputs.iter_mut().for_each(|input| self.fit(input));
        inputs.dedup();
        inputs
    }
}
