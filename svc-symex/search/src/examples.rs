//! Example inputs for a program, collected from its repository.

use crate::Input;

/// Possible inputs, taken from a project's tests, examples and manual. Many are invalid, which only a run can show.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Examples {
    /// Complete invocations of the program.
    pub commands: Vec<Input>,
    /// Texts that the program may accept. It is not yet known how to pass them to the program.
    pub documents: Vec<Document>,
    /// Words that look like the program's options.
    pub options: Vec<Vec<u8>>,
}

/// A file of the repository, or a piece of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Document {
    /// The file's name, without its directory.
    pub name: String,
    /// Groups the documents that come from the same kind of source. If one document of a family is a valid input, the
    /// others probably are too.
    pub family: u32,
    pub content: Vec<u8>,
}

impl Document {
    pub fn extension(&self) -> Option<&str> {
        extension(&self.name)
    }
}

/// Returns the part of a file name after the last dot.
pub fn extension(path: &str) -> Option<&str> {
    std::path::Path::new(path).extension()?.to_str()
}
