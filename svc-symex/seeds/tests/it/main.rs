//! Integration tests of seed extraction.

mod examples;
mod lifting;

use inquest_symex_seeds::Files;

fn files(all: &[(&str, &str)]) -> Files {
    let mut files = Files::default();
    for (path, text) in all {
        if files.accepts(path, text.len() as u64) {
            files.add(path, text.as_bytes().to_vec());
        }
    }
    files
}
