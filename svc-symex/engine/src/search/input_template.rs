//! Input templates: ways to invoke a program, each with a slot into which a text can be inserted.

use inquest_symex_runner::{Input, Stream};
use inquest_symex_search::Document;

/// A program that takes its script from an argument or a file often needs some data to work on.
const DATA: &[u8] = b"abc 12 de\n3.5,x y\n";

/// An invocation of the program, with a slot for a text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct InputTemplate {
    base: Input,
    slot: Slot,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Slot {
    Stream(Stream),
    /// A file with the document's own name, which is passed as the last argument.
    Operand,
}

impl InputTemplate {
    pub(super) fn fill(&self, document: &Document) -> Input {
        let mut input = self.base.clone();
        match self.slot {
            Slot::Stream(stream) => {
                input.bytes_mut(stream).into_iter().for_each(|it| it.clone_from(&document.content))
            }
            Slot::Operand => {
                input.args.push(document.name.clone().into());
                input.set_file(&document.name, document.content.clone());
            }
        }
        // An argument or a variable ends at its first NUL.
        input.args.iter_mut().chain(input.env.iter_mut().map(|it| &mut it.1)).for_each(|word| {
            word.truncate(word.iter().position(|byte| *byte == 0).unwrap_or(word.len()));
        });
        input
    }

    /// Returns the three ways to pass a text after these arguments: on standard input, as a file and as an argument.
    pub(super) fn after(args: &[Vec<u8>]) -> [Self; 3] {
        let base = Input { args: args.to_vec(), stdin: DATA.to_vec(), ..Input::default() };
        let mut with_arg = base.clone();
        with_arg.args.push(Vec::new());
        [
            Self { base: base.clone(), slot: Slot::Stream(Stream::Stdin) },
            Self { base, slot: Slot::Operand },
            Self { base: with_arg, slot: Slot::Stream(Stream::Arg(args.len() as u32)) },
        ]
    }

    /// Creates a template whose slot is one of the command's files. The file is added if it is missing.
    pub(super) fn with_file(command: &Input, path: &str) -> Option<Self> {
        let mut base = command.clone();
        base.set_file(path, Vec::new());
        let index = base.named_files.iter().position(|(known, _)| known == path);
        let stream = index.map_or(Stream::File, |index| Stream::NamedFile(index as u32));
        base.check().is_ok().then_some(Self { base, slot: Slot::Stream(stream) })
    }

    pub(super) fn with_slot(command: &Input, stream: Stream) -> Self {
        let mut base = command.clone();
        base.bytes_mut(stream).into_iter().for_each(Vec::clear);
        Self { base, slot: Slot::Stream(stream) }
    }
}
