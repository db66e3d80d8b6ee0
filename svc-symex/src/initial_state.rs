//! Collects what a search starts from: the given inputs, the repository's examples, and the job's last checkpoint.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, PathBuf};

use flate2::read::MultiGzDecoder;
use inquest_manifest::split;
use inquest_platform::{Blobs, Result, blocking};
use inquest_proto::names::ProjectName;
use inquest_proto::time;
use inquest_proto::v1::{Attachment, GenerateWork, Job, Target, TestSuite, attachment, job, target::Program};
use inquest_symex_engine::directory::Given;

use crate::examples::{MAX_SOURCE_BYTES, examples_in};
use crate::failure::is_retryable;
use crate::inputs::{input_of, inputs_in};
use crate::validate::stays_inside;
use crate::work::InitialState;

/// Collects a search's initial state. A missing or unreadable input only adds a note, since the search can run without
/// it. `binary` is the executable's path in the repository.
pub(crate) async fn gather(
    blobs: &Blobs,
    project: &ProjectName,
    job: &Job,
    work: &GenerateWork,
    binary: &str,
) -> Result<InitialState> {
    let mut start =
        InitialState { given: work.seeds.iter().map(input_of).collect(), ..InitialState::default() };
    for attachment in work.attachments.iter().filter(|it| it.is_input()) {
        let content = retry_or_describe(content_of(blobs, project, attachment).await)?;
        match content.and_then(|content| inputs_in(attachment.kind(), content)) {
            Ok(inputs) => start.given.extend(inputs),
            Err(problem) => {
                start.notes.push(format!("The input {:?} was not tried: {problem}", attachment.name))
            }
        }
    }
    if let Some(Target { program: Some(Program::Snapshot(snapshot)), manifest, .. }) = &job.target {
        let (snapshot, manifest) =
            (blobs.get(project, snapshot).await?, manifest.clone().unwrap_or_default());
        let (seeds, name) = (manifest.input.unwrap_or_default().seeds, split(binary).1.to_owned());
        let (seeds, examples) = blocking(move || {
            let seeds = if seeds.is_empty() { Ok(Given::default()) } else { seeds_in(&snapshot, &seeds) };
            (seeds, examples_in(&snapshot, &[&name, &manifest.program]))
        })
        .await;
        match seeds {
            Ok(seeds) => {
                start.given.extend(seeds.inputs.into_iter().map(|it| it.input));
                start.notes.extend(seeds.notes);
            }
            Err(cause) => start.notes.push(format!("The manifest's seeds were not tried: {cause}")),
        }
        match examples {
            Ok(examples) => start.examples = examples.into(),
            Err(cause) => start.notes.push(format!("The repository's examples were not tried: {cause}")),
        }
    }
    if let Some(job::Result::Generated(checkpoint)) = &job.result
        && let Some(suite) = &checkpoint.suite
    {
        match retry_or_describe(blobs.get_message::<TestSuite>(project, suite).await)? {
            Ok(suite) => {
                start.tests = suite.tests;
                start.elapsed = checkpoint.elapsed.and_then(time::duration).unwrap_or_default();
                start.runs = job.progress.as_ref().map_or(0, |progress| progress.run_count);
            }
            Err(problem) => start.notes.push(format!("It restarted without its checkpoint: {problem}")),
        }
    }
    Ok(start)
}

async fn content_of(blobs: &Blobs, project: &ProjectName, attachment: &Attachment) -> Result<Vec<u8>> {
    Ok(match &attachment.data {
        Some(attachment::Data::Blob(blob)) => blobs.get(project, blob).await?.into(),
        Some(attachment::Data::Content(content)) => content.clone(),
        None => Vec::new(),
    })
}

/// Returns a retryable error as the outer error, and converts any other error to a message.
fn retry_or_describe<T>(result: Result<T>) -> Result<Result<T, String>> {
    match result {
        Err(error) if is_retryable(&error) => Err(error),
        result => Ok(result.map_err(|error| error.to_string())),
    }
}

/// Reads the seed files and directories from a snapshot. Symbolic links are skipped, since they may point anywhere.
fn seeds_in(snapshot: &[u8], seeds: &[String]) -> io::Result<Given> {
    let directory = tempfile::tempdir()?;
    for entry in tar::Archive::new(MultiGzDecoder::new(snapshot).take(MAX_SOURCE_BYTES)).entries()? {
        let mut entry = entry?;
        let path: PathBuf = entry.path()?.components().filter(|it| *it != Component::CurDir).collect();
        if entry.header().entry_type().is_file()
            && stays_inside(&path)
            && seeds.iter().any(|it| path.starts_with(it))
        {
            let path = directory.path().join(path);
            fs::create_dir_all(path.parent().unwrap_or(directory.path()))?;
            io::copy(&mut entry, &mut File::create(path)?)?;
        }
    }
    let mut given = Given::default();
    for seed in seeds {
        let path = directory.path().join(seed);
        if !path.exists() {
            given.notes.push(format!("The manifest's seed {seed:?} is not in this commit"));
        } else if let Err(error) = given.read(&path) {
            given.notes.push(format!("Not all of the manifest's seed {seed:?} was tried: {error}"));
        }
    }
    let prefix = format!("{}/", directory.path().display());
    given.notes.iter_mut().for_each(|note| *note = note.replace(&prefix, ""));
    Ok(given)
}
