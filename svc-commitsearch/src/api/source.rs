//! Reads the lines of a build's source code around stack frames.

use inquest_commitsearch_engine::{CommitId, Repository};
use inquest_platform::{invalid_field, not_found};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{ReadSourceRequest, SourceExcerpt};
use inquest_stacktrace::{Frame, PathIndex};
use tonic::Status;

use crate::Service;
use crate::catalog::{self, BuildRecord};

const MAX_FRAMES: usize = 200;
const MAX_CONTEXT_LINES: u32 = 200;
const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_LINE_CHARACTERS: usize = 500;

pub(super) async fn read(
    service: &Service,
    program: &ProgramName,
    version: &str,
    ReadSourceRequest { name, frames, context_lines }: ReadSourceRequest,
) -> Result<Vec<SourceExcerpt>, Status> {
    if frames.len() > MAX_FRAMES {
        return Err(invalid_field("frames", format!("has more than {MAX_FRAMES}")));
    }
    if context_lines > MAX_CONTEXT_LINES {
        return Err(invalid_field("context_lines", format!("is more than {MAX_CONTEXT_LINES}")));
    }
    let record: Option<BuildRecord> = service.store.get(&catalog::build_key(program, version))?;
    let commit = record.ok_or_else(|| not_found("build", &name))?.build.commit;
    let address = service.repository(program).await?;
    let excerpts = service.repositories.read(&address, move |repository| {
        let commit = repository.resolve(&commit)?;
        let paths = repository.files(commit)?;
        let files = PathIndex::new(&paths).with_packages(repository.packages(commit, &paths));
        let around = |frame: Frame| {
            excerpt(repository, commit, files.resolve(&frame).unique()?, frame.line?, context_lines)
        };
        Ok(frames.iter().map(|frame| around(frame.into()).unwrap_or_default()).collect())
    });
    Ok(excerpts.await?)
}

fn excerpt(
    repository: &Repository,
    commit: CommitId,
    file: &str,
    line: u32,
    context: u32,
) -> Option<SourceExcerpt> {
    let content = repository.read_file(commit, file, MAX_FILE_BYTES).ok()??;
    let first_line = line.saturating_sub(context).max(1);
    let before = line.checked_sub(first_line)? as usize;
    let lines: Vec<String> = inquest_text::decode(&content)
        .lines()
        .skip(first_line as usize - 1)
        .take(before + 1 + context as usize)
        .map(|text| text.chars().take(MAX_LINE_CHARACTERS).collect())
        .collect();
    (lines.len() > before).then(|| SourceExcerpt { file: file.to_owned(), first_line, lines })
}
