//! What a repository shows of the inputs that its program takes.

use crate::Input;

/// Guesses at inputs, from a project's tests, examples and manual. Many are wrong, and only a run tells which.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Examples {
    /// Whole invocations.
    pub commands: Vec<Input>,
    /// Texts that the program may accept, in a way that is not known yet.
    pub documents: Vec<Document>,
    /// Words that look like the program's options.
    pub options: Vec<Vec<u8>>,
}

/// A file of the repository, or a piece of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Document {
    /// The name of that file, without its directory.
    pub name: String,
    /// Documents of one family come from the same kind of place, so if one is an input, the others probably are.
    pub family: u32,
    pub content: Vec<u8>,
}

impl Document {
    pub fn extension(&self) -> Option<&str> {
        extension(&self.name)
    }
}

/// What follows the last dot of a file's name.
pub fn extension(path: &str) -> Option<&str> {
    std::path::Path::new(path).extension()?.to_str()
}
