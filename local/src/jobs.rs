//! Uploads programs and tests for a server's jobs, follows those jobs, and downloads the tests that they generate.

use std::path::Path;

use anyhow::{Context, Result, bail};
use inquest_client::{Client, Progress};
use inquest_proto::{
    names::id_of,
    v1::{
        Blob, GenerateResult, Job, Manifest, Sanitizer, Target, Test, TestSuite, Trace, WatchJobRequest, job,
        symex_service_client::SymexServiceClient, target,
    },
};
use inquest_stacktrace::MAX_TEXT_BYTES;
use inquest_symex_engine::directory::{Directory, Stored};
use prost::Message;

use crate::{files, inputs, program::Program};

/// Uploads the executable or the revision's files, and returns a job's target for it. The target has a manifest.
pub async fn upload_program(client: &Client, program: &Program) -> Result<Target> {
    let (program, manifest, sanitizer) = match program {
        Program::Binary(path) => {
            inquest_symex_runner::Program::load(path)?;
            let content = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let manifest = Manifest { program: name.clone(), binary: name, ..Manifest::default() };
            (target::Program::Binary(client.upload(content).await?), manifest, Sanitizer::Unspecified)
        }
        Program::Revision(revision) => {
            let (snapshot, manifest) = revision.snapshot()?;
            (target::Program::Snapshot(client.upload(snapshot).await?), manifest, revision.sanitizer)
        }
    };
    Ok(Target {
        program: Some(program),
        manifest: Some(manifest),
        sanitizer: sanitizer.into(),
        ..Target::default()
    })
}

/// Uploads the tests as one suite, and adapts `target` so that it runs them.
pub async fn upload_tests(client: &Client, tests: &[Stored], target: &mut Target) -> Result<Blob> {
    target.driver = inputs::driver_of(tests)?;
    // Each uploaded test contains all of its arguments, so the service must not add the manifest's.
    let shape = target.manifest.get_or_insert_default().input.take().unwrap_or_default();
    let fixed_args: Vec<_> = shape.fixed_args.into_iter().map(String::into_bytes).collect();
    let suite = inquest_symex::as_suite(tests.iter().map(|test| test.whole_input(&fixed_args)));
    client.upload(suite).await
}

/// Reads the trace that a job should reproduce or compare crashes with.
pub fn read_trace(path: &Path) -> Result<Trace> {
    let text = files::read_text(path, MAX_TEXT_BYTES)?;
    Ok(Trace::from(&inquest_stacktrace::parse(&text).with_context(|| files::describe(path))?))
}

/// Waits until a job has ended, and returns it.
pub async fn follow(client: &Client, name: String, progress: &dyn Progress) -> Result<Job> {
    let advice = format!("`inquest jobs watch {}` continues to follow it", id_of(&name));
    let mut changes =
        client.service(SymexServiceClient::new).watch_job(WatchJobRequest { name }).await?.into_inner();
    while let Some(job) =
        changes.message().await.with_context(|| format!("lost the connection to the job; {advice}"))?
    {
        if job.has_ended() {
            return Ok(job);
        }
        progress.status(&activity(&job));
    }
    bail!("the server stopped before the job ended; {advice}")
}

/// Describes a job's progress in one line.
pub fn activity(job: &Job) -> String {
    match &job.progress {
        Some(now) if now.line_count > 0 => format!(
            "{}: lines {}/{}  runs {}  tests {}  crashes {}",
            now.activity,
            now.covered_line_count,
            now.line_count,
            now.run_count,
            now.test_count,
            now.crash_count
        ),
        Some(now) => format!("{}: {}/{}", now.activity, now.run_count, now.test_count),
        None => inquest_client::json::enum_word(job.state().as_str_name()),
    }
}

/// Returns the tests that a job has generated so far, or an error if it has none.
pub fn generated(job: &Job) -> Result<&GenerateResult> {
    match &job.result {
        Some(job::Result::Generated(generated)) => Ok(generated),
        _ if job.has_ended() => bail!("the job has generated no tests"),
        _ => bail!("the job has no checkpoint yet; try again in a few seconds"),
    }
}

/// Saves a job's tests and coverage in a test directory. Returns the number of tests, including those that crash.
pub async fn download(client: &Client, job: &Job, directory: &Directory) -> Result<usize> {
    let generated = generated(job)?;
    let manifest = job.target.as_ref().and_then(|target| target.manifest.clone()).unwrap_or_default();
    let mut count = 0;
    for blob in generated.suite.iter().chain(&generated.other_crashes) {
        let content = client.download(&blob.name).await?;
        let suite = TestSuite::decode(&content[..]).context("the job's tests cannot be read")?;
        let paths = inquest_symex::write_suite(directory, &suite, &manifest)?;
        // The job's driver contains only the entry point of the reproducer, which a test's first argument names.
        let entry = |test: &Test| test.input.as_ref().and_then(|input| input.args.first().cloned());
        if let Some((driver, reproducer)) = generated.driver.as_ref().zip(generated.reproducer.as_ref()) {
            for (_, path) in
                suite.tests.iter().zip(paths).filter(|(test, _)| entry(test) == entry(reproducer))
            {
                inquest_symex::write_driver(&path, driver)
                    .with_context(|| format!("cannot write to {}", path.display()))?;
            }
        }
        count += suite.tests.len();
    }
    if let Some(lcov) = &generated.coverage {
        directory.write_coverage(&client.download(&lcov.name).await?)?;
    }
    Ok(count)
}
