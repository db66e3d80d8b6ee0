//! Extracts example inputs for a program from its source snapshot.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;
use inquest_symex_engine::Examples;
use inquest_symex_seeds::Files;

/// The limit on the unpacked size of a snapshot. The build rejects a larger one.
pub(crate) const MAX_SOURCE_BYTES: u64 = 2 << 30;

/// Extracts the command lines and texts from a `.tar.gz`. `names` lists the names that the program may have there.
pub fn examples_in(snapshot: &[u8], names: &[&str]) -> io::Result<Examples> {
    let mut files = Files::default();
    for entry in tar::Archive::new(MultiGzDecoder::new(snapshot).take(MAX_SOURCE_BYTES)).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.to_string_lossy().trim_start_matches("./").to_owned();
        if entry.header().entry_type().is_file() && files.accepts(&path, entry.size()) {
            let mut content = Vec::new();
            entry.read_to_end(&mut content)?;
            files.add(&path, content);
        }
    }
    Ok(inquest_symex_seeds::examples(&files, names))
}
