//! Turning debug locations into the map's files and lines.

use std::collections::{HashMap, HashSet};
use std::iter::successors;
use std::path::Path;

use inquest_symex_abi::map::{Line, SourceFile};

use super::classify;
use crate::llvm::{Metadata, Opcode, Value};

#[derive(Default)]
pub(super) struct Lines {
    pub(super) files: Vec<SourceFile>,
    indices: HashMap<Metadata, u32>,
    closing_braces: HashSet<Line>,
}

impl Lines {
    pub(super) fn of_function(&mut self, function: Value) -> Option<Line> {
        let subprogram = function.subprogram()?;
        self.line(subprogram, subprogram.subprogram_line())
    }

    pub(super) fn of_instruction(&mut self, instruction: Value) -> Option<Line> {
        let location = instruction.location()?;
        self.line(location.scope(), location.line())
    }

    /// The lines that this instruction covers: the call sites through which it was inlined, and then its own line.
    pub(super) fn covered_by(&mut self, instruction: Value) -> Vec<Line> {
        let is_marker = |name: String| name.starts_with("dbg.") || name.starts_with("lifetime.");
        if instruction.is(Opcode::PHI) || classify::intrinsic(instruction).is_some_and(is_marker) {
            return Vec::new();
        }
        let locations = successors(instruction.location(), |location| location.inlined_at());
        let mut lines: Vec<_> = locations.filter_map(|it| self.line(it.scope(), it.line())).collect();
        if !instruction.is_call() {
            lines.retain(|line| !self.closing_braces.contains(line));
        }
        lines.reverse();
        lines
    }

    fn line(&mut self, scope: Metadata, line: u32) -> Option<Line> {
        let file = scope.file().filter(|_| line != 0)?;
        let index = self.indices.get(&file).copied().unwrap_or_else(|| self.add_file(file));
        Some(Line { file: index, line })
    }

    fn add_file(&mut self, file: Metadata) -> u32 {
        let index = self.files.len() as u32;
        let source = SourceFile { directory: file.directory(), name: file.file_name() };
        // Clang attributes the jump that ends a block to the closing brace, where no fault can be, so such lines are
        // dropped. They stay if the source cannot be read, for example because its path was remapped.
        let paths = [Path::new(&source.directory).join(&source.name), source.name.clone().into()];
        let text = paths.iter().filter(|path| path.is_file()).find_map(|path| std::fs::read(path).ok());
        for (line, content) in (1..).zip(text.unwrap_or_default().split(|byte| *byte == b'\n')) {
            if matches!(content.trim_ascii(), b"}" | b"} else {") {
                self.closing_braces.insert(Line { file: index, line });
            }
        }
        self.files.push(source);
        self.indices.insert(file, index);
        index
    }
}
