//! Turns the inputs that a user supplies into seeds.

use inquest_symex_runner::Input;
use inquest_symex_search::FILE_NAME;

use crate::Options;

impl Options {
    /// Adds inputs to the seeds. An input that has only standard input may have been a plain file, such as a fuzzer's,
    /// so it is also tried as the file `A` if the program could read that file.
    pub fn add_given(&mut self, inputs: impl IntoIterator<Item = Input>) {
        let has_file = (self.limits.file_bytes > 0 && !self.limits.are_open)
            || self.fixed_args.iter().any(|arg| arg == FILE_NAME.as_bytes());
        let mut plain = Vec::new();
        for input in inputs {
            if input.size() == input.stdin.len() && input.file.is_none() && !input.stdin.is_empty() {
                plain.push(input.stdin);
            } else {
                self.seeds.push(input);
            }
        }
        if plain.is_empty() {
            return;
        }
        // Each way of passing the input runs empty first. If the program ignores it, the other inputs then add no
        // coverage and are dropped.
        plain.insert(0, Vec::new());
        let as_stdin = |stdin: &Vec<u8>| Input {
            stdin: stdin.clone(),
            file: has_file.then(Vec::new),
            ..Input::default()
        };
        self.seeds.extend(plain.iter().map(as_stdin));
        let named = (self.limits.args > 0).then(|| vec![FILE_NAME.into()]);
        for args in has_file.then(Vec::new).into_iter().chain(named) {
            let as_file =
                |file: &Vec<u8>| Input { args: args.clone(), file: Some(file.clone()), ..Input::default() };
            let forms: Vec<Input> = plain.iter().map(|file| self.with_fixed_args(&as_file(file))).collect();
            self.seeds.extend(forms);
        }
    }
}
