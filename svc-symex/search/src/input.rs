//! The input of one run of a program: its arguments, standard input, files and environment variables.

use std::collections::HashSet;

/// The name of the file that a search generates in the working directory.
pub const FILE_NAME: &str = "A";
/// The byte used to pad a stream. It is both a letter and a hexadecimal digit, so most parsers accept it.
pub const FILLER: u8 = b'a';
pub const MAX_ARGS: usize = 256;
pub const MAX_FILES: usize = 64;
pub const MAX_VARIABLES: usize = 16;
/// The limit for the name and the value of one environment variable.
pub const MAX_VARIABLE_BYTES: usize = 64 << 10;
/// The limit for each part of an input: the arguments together, standard input, and the files together.
pub const MAX_INPUT_BYTES: usize = 1 << 20;
const MAX_PATH_BYTES: usize = 255;

/// The input of one run of a program.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Input {
    /// The arguments after the program's name and the fixed arguments. The program sees each only up to its first NUL.
    pub args: Vec<Vec<u8>>,
    pub stdin: Vec<u8>,
    /// The content of the file [`FILE_NAME`] in the working directory.
    pub file: Option<Vec<u8>>,
    /// The relative paths and contents of the other files in the working directory, sorted by path.
    pub named_files: Vec<(String, Vec<u8>)>,
    /// Environment variables, sorted by name.
    pub env: Vec<(String, Vec<u8>)>,
}

/// Identifies one byte string of an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Stream {
    Stdin,
    File,
    /// A generated argument. The first argument after the fixed arguments has index zero.
    Arg(u32),
    NamedFile(u32),
    Variable(u32),
}

impl Input {
    pub fn new(
        args: Vec<Vec<u8>>,
        stdin: Vec<u8>,
        files: impl IntoIterator<Item = (String, Vec<u8>)>,
    ) -> Self {
        let (mut generated, mut named_files): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|(path, _)| path == FILE_NAME);
        named_files.sort();
        Self { args, stdin, file: generated.pop().map(|(_, content)| content), named_files, env: Vec::new() }
    }

    /// Adds a file, or replaces its content.
    pub fn set_file(&mut self, path: &str, content: Vec<u8>) {
        if path == FILE_NAME { self.file = Some(content) } else { set(&mut self.named_files, path, content) }
    }

    /// Adds an environment variable, or replaces its value.
    pub fn set_variable(&mut self, name: &str, value: Vec<u8>) {
        set(&mut self.env, name, value);
    }

    /// Every file's path and content.
    pub fn files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let named = self.named_files.iter().map(|(path, content)| (path.as_str(), content.as_slice()));
        self.file.iter().map(|content| (FILE_NAME, content.as_slice())).chain(named)
    }

    /// Rejects an input that cannot be passed to a program. The error is a phrase to follow "the test".
    pub fn check(&self) -> Result<(), String> {
        let paths: HashSet<&str> = self.files().map(|(path, _)| path).collect();
        let is_plain = |path: &&str| {
            let is_name = |part| !matches!(part, "" | "." | "..");
            path.len() <= MAX_PATH_BYTES && !path.contains('\0') && path.split('/').all(is_name)
        };
        let is_below_file =
            |path: &&str| path.match_indices('/').any(|(end, _)| paths.contains(&path[..end]));
        let file_bytes = self.files().map(|(_, content)| content.len()).sum();
        let sizes = [self.args.iter().map(Vec::len).sum(), self.stdin.len(), file_bytes];
        let is_variable = |(name, value): &&(String, Vec<u8>)| {
            name.starts_with(|first: char| !first.is_ascii_digit())
                && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
                && name.len() + value.len() <= MAX_VARIABLE_BYTES
                && !value.contains(&0)
        };
        Err(if self.env.len() > MAX_VARIABLES {
            format!("has more than {MAX_VARIABLES} environment variables")
        } else if let Some((name, _)) = self.env.iter().find(|variable| !is_variable(variable)) {
            let name: String = name.chars().take(MAX_PATH_BYTES).collect();
            format!(
                "has the environment variable {name:?}, but a name is letters, digits and `_`, and a value has no \
                 NUL byte and at most 64 KiB"
            )
        } else if self.args.len() > MAX_ARGS {
            format!("has more than {MAX_ARGS} arguments")
        } else if self.args.iter().any(|arg| arg.contains(&0)) {
            "has a NUL byte in an argument".to_owned()
        } else if paths.len() > MAX_FILES {
            format!("has more than {MAX_FILES} files")
        } else if let Some(path) = paths.iter().copied().find(|path| !is_plain(path) || is_below_file(path)) {
            let path: String = path.chars().take(MAX_PATH_BYTES).collect();
            format!(
                "has a file at {path:?}, which is not a plain relative path of at most {MAX_PATH_BYTES} bytes"
            )
        } else if sizes.into_iter().any(|bytes| bytes > MAX_INPUT_BYTES) {
            "has a part of more than 1 MiB".to_owned()
        } else {
            return Ok(());
        })
    }

    /// The streams that this input has.
    pub fn streams(&self) -> Vec<Stream> {
        let args = (0..self.args.len() as u32).map(Stream::Arg);
        let variables = (0..self.env.len() as u32).map(Stream::Variable);
        args.chain([Stream::Stdin]).chain(self.file_streams()).chain(variables).collect()
    }

    /// The stream with the most bytes, which most likely holds the text that the program works on.
    pub fn longest_stream(&self) -> Stream {
        self.streams().into_iter().max_by_key(|stream| self.bytes(*stream).len()).unwrap_or(Stream::Stdin)
    }

    pub(crate) fn file_streams(&self) -> impl Iterator<Item = Stream> + use<> {
        let named = (0..self.named_files.len() as u32).map(Stream::NamedFile);
        self.file.as_ref().map(|_| Stream::File).into_iter().chain(named)
    }

    /// Returns the bytes of a stream. A stream that the input does not have is empty.
    pub fn bytes(&self, stream: Stream) -> &[u8] {
        match stream {
            Stream::Stdin => &self.stdin,
            Stream::File => self.file.as_deref().unwrap_or_default(),
            Stream::Arg(index) => self.args.get(index as usize).map_or(&[], Vec::as_slice),
            Stream::NamedFile(index) => self.named_files.get(index as usize).map_or(&[], |file| &file.1),
            Stream::Variable(index) => self.env.get(index as usize).map_or(&[], |variable| &variable.1),
        }
    }

    pub fn bytes_mut(&mut self, stream: Stream) -> Option<&mut Vec<u8>> {
        match stream {
            Stream::Stdin => Some(&mut self.stdin),
            Stream::File => self.file.as_mut(),
            Stream::Arg(index) => self.args.get_mut(index as usize),
            Stream::NamedFile(index) => self.named_files.get_mut(index as usize).map(|file| &mut file.1),
            Stream::Variable(index) => self.env.get_mut(index as usize).map(|variable| &mut variable.1),
        }
    }

    /// The total number of bytes, plus one for each argument, named file and variable.
    pub fn size(&self) -> usize {
        let named = self.named_files.iter().chain(&self.env).map(|(_, content)| content);
        let counted: usize = self.args.iter().chain(named).map(|bytes| bytes.len() + 1).sum();
        counted + self.stdin.len() + self.bytes(Stream::File).len()
    }
}

fn set(sorted: &mut Vec<(String, Vec<u8>)>, name: &str, bytes: Vec<u8>) {
    match sorted.binary_search_by(|(known, _)| known.as_str().cmp(name)) {
        Ok(index) => sorted[index].1 = bytes,
        Err(index) => sorted.insert(index, (name.to_owned(), bytes)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_must_lie_inside_the_working_directory() {
        let check = |paths: &[&str]| {
            Input::new(Vec::new(), Vec::new(), paths.iter().map(|path| (path.to_string(), Vec::new())))
                .check()
        };
        assert_eq!(check(&["A", ".log", "src/main.c"]), Ok(()));
        for paths in [&["../x"][..], &["/etc/x"], &["a//b"], &[""], &["a", "a/b"]] {
            assert!(check(paths).unwrap_err().contains("not a plain relative path"), "{paths:?}");
        }
    }
}
