//! Reads the files that tell a search more than the repository does.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use inquest_commitsearch_engine::{Comment, PastSymptom, parse_reviews};

use crate::{input, report_files};

const MAX_REVIEW_FILE_BYTES: usize = 256 << 20;

pub(crate) fn read_reviews(files: &[PathBuf]) -> Result<Vec<Comment>> {
    let mut comments = Vec::new();
    for path in files {
        let text = input::read_text(path, MAX_REVIEW_FILE_BYTES)?;
        comments
            .extend(parse_reviews(&text).with_context(|| format!("cannot use {}", input::describe(path)))?);
    }
    Ok(comments)
}

pub(crate) fn past_symptoms(files: &[PathBuf]) -> Result<Vec<PastSymptom>> {
    let read = |entry: report_files::Entry| {
        let text = entry.text.map_err(|problem| anyhow!("{}: {problem}", entry.id))?;
        Ok(PastSymptom::new(&text, inquest_stacktrace::parse(&text).ok().as_ref()))
    };
    files.iter().flat_map(|path| report_files::read(path)).map(read).collect()
}
