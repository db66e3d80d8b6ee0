//! Gives a program the files and environment variables that it looks for.

use std::collections::HashMap;

use fastrand::Rng;
use inquest_symex_runner::{ExternalAccesses, Input};
use inquest_symex_search::{Document, extension};

/// How many of one run's wishes are granted.
const MAX_REQUESTS: usize = 4;
const DOCUMENTS_PER_REQUEST: usize = 6;
/// A wish that has been granted this often is from then on granted ever more rarely.
const BACKOFF_AFTER: u32 = 8;
/// Wishes come from the program, so it could make any number of them.
const MAX_REMEMBERED: usize = 4096;
const VALUES: [&str; 3] = ["1", ".", ""];
/// These would change how the program is run or checked, and not what it does.
const RESERVED_PREFIXES: [&str; 4] = ["LD_", "ASAN_", "INQUEST_", "PATH"];

#[derive(Default)]
pub(super) struct ResourceProvider {
    /// How often each variable, and each kind of file, was granted.
    provided: HashMap<String, u32>,
}

impl ResourceProvider {
    /// Inputs like this one that have something more of what its run wanted.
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
            // A name that is made from the input differs each time.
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

/// Documents with the file's name, or else with its extension, or else any.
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
