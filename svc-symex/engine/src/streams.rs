//! An input seen as streams of bytes, each with its limit.

use inquest_symex_runner::{Input, MAX_INPUT_BYTES, Stream};

use crate::Limits;

/// The name of the input's file in the working folder.
pub(crate) const FILE_NAME: &str = "A";

/// What a stream is lengthened with: a letter and a hexadecimal digit, so most parsers read on.
pub(crate) const FILLER: u8 = b'a';

pub(crate) trait Streams {
    /// The streams that this input has.
    fn streams(&self) -> Vec<Stream>;
    /// A stream that the input lacks is empty.
    fn bytes(&self, stream: Stream) -> &[u8];
    fn bytes_mut(&mut self, stream: Stream) -> Option<&mut Vec<u8>>;
    /// All bytes, and one more for each argument.
    fn size(&self) -> usize;
}

impl Streams for Input {
    fn streams(&self) -> Vec<Stream> {
        let args = (0..self.args.len() as u32).map(Stream::Arg);
        args.chain([Stream::Stdin]).chain(self.file.as_ref().map(|_| Stream::File)).collect()
    }

    fn bytes(&self, stream: Stream) -> &[u8] {
        match stream {
            Stream::Stdin => &self.stdin,
            Stream::File => self.file.as_deref().unwrap_or_default(),
            Stream::Arg(index) => self.args.get(index as usize).map_or(&[], Vec::as_slice),
        }
    }

    fn bytes_mut(&mut self, stream: Stream) -> Option<&mut Vec<u8>> {
        match stream {
            Stream::Stdin => Some(&mut self.stdin),
            Stream::File => self.file.as_mut(),
            Stream::Arg(index) => self.args.get_mut(index as usize),
        }
    }

    fn size(&self) -> usize {
        let args: usize = self.args.iter().map(|arg| arg.len() + 1).sum();
        args + self.stdin.len() + self.bytes(Stream::File).len()
    }
}

impl Limits {
    pub(crate) fn of(&self, stream: Stream) -> usize {
        match stream {
            Stream::Stdin => self.stdin_bytes,
            Stream::File => self.file_bytes,
            Stream::Arg(_) => self.arg_bytes,
        }
    }

    /// The limits for inputs made from `parent`, which may be a seed that exceeds them.
    pub(crate) fn admitting(&self, parent: &Input) -> Limits {
        Limits {
            args: self.args.max(parent.args.len()),
            arg_bytes: parent.args.iter().map(Vec::len).fold(self.arg_bytes, usize::max),
            stdin_bytes: self.stdin_bytes.max(parent.stdin.len()),
            file_bytes: self.file_bytes.max(parent.bytes(Stream::File).len()),
        }
    }

    /// Cuts an input to these limits, and each argument at its first NUL as the kernel would.
    pub(crate) fn fit(&self, input: &mut Input) {
        input.args.truncate(self.args);
        let mut room = MAX_INPUT_BYTES - input.args.len();
        for arg in &mut input.args {
            let end = arg.iter().position(|byte| *byte == 0).unwrap_or(arg.len());
            arg.truncate(end.min(self.arg_bytes).min(room));
            room -= arg.len();
        }
        input.stdin.truncate(self.stdin_bytes);
        if self.file_bytes > 0 {
            input.file.get_or_insert_default().truncate(self.file_bytes);
        }
    }

    /// Inputs to start from: nothing at all, and plain text with each number of arguments.
    pub(crate) fn first_inputs(&self) -> Vec<Input> {
        const TEXT: &[u8] = b"abcdefgh 12345678\n";
        const MOST_ARGS: usize = 8;
        let with_args = |args| Input { args, stdin: TEXT.to_vec(), file: None };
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
