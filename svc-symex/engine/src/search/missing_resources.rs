//! Gives a program the files and environment variables that it looks for.

use std::collections::HashMap;

use fastrand::Rng;
use inquest_symex_runner::{ExternalAccesses, Input};
use inquest_symex_search::{Document, extension};

/// The maximum number of files, and of variables, that are provided for one run.
const MAX_REQUESTS: usize = 4;
const DOCUMENTS_PER_REQUEST: usize = 6;
/// After a file or variable has been provided this many times, it is provided less and less often.
const BACKOFF_AFTER: u32 = 8;
/// The limit on remembered names. The program chooses the names, so their number is otherwise unbounded.
const MAX_REMEMBERED: usize = 4096;
const VALUES: [&str; 3] = ["1", ".", ""];
/// Variables with these prefixes would change how the program is loaded or checked, not what it does.
const RESERVED_PREFIXES: [&str; 4] = ["LD_", "ASAN_", "INQUEST_", "PATH"];

#[derive(Default)]
pub(super) struct ResourceProvider {
    /// How often each variable, and each kind of file, has been provided.
    provided: HashMap<String, u32>,
}

impl ResourceProvider {
    /// Returns copies of the input, each with an additional file or variable that the run looked for.
    pub(super) fn candidates(
        &mut self,
        input: &Input,
        run: ExternalAccesses,
        documents: &[Document],
        rng: &mut Rng,
    ) -> Vec<Input> {
        let ExternalAccesses { mut requested_files, mut requested_variables, remaining_files } = run;
        requested_files.retain(|path| input.files().all(|(known, _)| known != path));
        requested_variables.retain(|name| {
            input.env.iter().all(|(known, _)| known != name)
                && !RESERVED_PREFIXES.iter().any(|it| name.starts_with(it))
        });
        let mut candidates = Vec::new();
        let mut add = |change: &dyn Fn(&mut Input)| {
            let mut candidate = input.clone();
            change(&mut candidate);
            candidates.extend((candidate != *input && candidate.check().is_ok()).then_some(candidate));
        };
        // A program that keeps state in files does more when it is run a second time.
        add(&|candidate| {
            remaining_files.iter().for_each(|(path, content)| candidate.set_file(path, content.clone()))
        });
        rng.shuffle(&mut requested_files);
        for path in requested_files.iter().take(MAX_REQUESTS) {
            // A name that is derived from the input differs each time, so it is counted by its extension.
            let is_derived = input.streams().iter().any(|it| shares_stem(path, input.bytes(*it)));
            if self.is_due(if is_derived { extension(path).unwrap_or_default() } else { path }, rng) {
                let own = input.bytes(input.longest_stream());
                for content in [&[][..], own].into_iter().chain(fitting(path, documents, rng)) {
                    add(&|candidate| candidate.set_file(path, content.to_vec()));
                }
            }
        }
        rng.shuffle(&mut requested_variables);
        for name in
            requested_variables.iter().filter(|name| self.is_due(&format!("${name}"), rng)).take(MAX_REQUESTS)
        {
            VALUES
                .iter()
                .for_each(|value| add(&|candidate| candidate.set_variable(name, value.as_bytes().to_vec())));
        }
        candidates
    }

    fn is_due(&mut self, request: &str, rng: &mut Rng) -> bool {
        if self.provided.len() == MAX_REMEMBERED {
            self.provided.clear();
        }
        let provided = self.provided.entry(request.to_owned()).or_default();
        let is_due = rng.u32(..=*provided) < BACKOFF_AFTER;
        *provided += u32::from(is_due);
        is_due
    }
}

fn shares_stem(path: &str, text: &[u8]) -> bool {
    let stem = path.split('.').next().unwrap_or_default().as_bytes();
    !stem.is_empty() && text.windows(stem.len()).any(|piece| piece == stem)
}

/// Chooses documents with the file's name, or else with its extension, or else any documents.
fn fitting<'d>(path: &str, documents: &'d [Document], rng: &mut Rng) -> Vec<&'d [u8]> {
    let name = path.rsplit('/').next().unwrap_or(path);
    let fit = |it: &Document| {
        u8::from(it.name == name) + u8::from(it.extension().is_some() && it.extension() == extension(name))
    };
    let best = documents.iter().map(fit).max().unwrap_or(0);
    let fitting =
        documents.iter().filter(|document| fit(document) == best).map(|document| &document.content[..]);
    rng.choose_multiple(fitting, DOCUMENTS_PER_REQUEST)
}
