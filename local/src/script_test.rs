//! Runs a generated test that is a source file, such as `test_reproducer.py`.

use std::{
    path::{Path, PathBuf},
    sync::atomic::AtomicBool,
};

use anyhow::{Result, anyhow, bail};
use inquest_client::Progress;
use inquest_proto::v1::{Target, Trace};
use inquest_symex::{ScriptTests, TEST_LANGUAGES, TestLanguage};
use inquest_symex_runner::MAX_INPUT_BYTES;
use inquest_symex_search::Run;

use crate::{
    cache, files,
    program::{Program, RunSettings},
};

pub(crate) struct ScriptTest {
    pub(crate) path: PathBuf,
    runtime: &'static dyn TestLanguage,
}

impl ScriptTest {
    /// Finds the test that `path` is or contains. The console's archive has the test in its `files` subdirectory.
    pub(crate) fn find(path: &Path) -> Option<Self> {
        TEST_LANGUAGES.into_iter().find_map(|runtime| {
            let name = runtime.test_file();
            let candidates = [path.to_owned(), path.join(name), path.join("files").join(name)];
            let path = candidates.into_iter().find(|path| path.ends_with(name) && path.is_file())?;
            Some(Self { path, runtime })
        })
    }

    /// Builds the revision and runs the test. The exceptions' messages are returned as standard error.
    pub(crate) fn run(
        &self,
        settings: &RunSettings,
        cancel: &AtomicBool,
        progress: &dyn Progress,
    ) -> Result<Run> {
        let Program::Revision(revision) = &settings.program else {
            bail!("{} runs on a revision; give --repo and --rev", self.path.display());
        };
        let source = files::read_text(&self.path, MAX_INPUT_BYTES)?;
        let (snapshot, manifest) = revision.snapshot()?;
        let report = Trace { format: self.runtime.format().name().to_owned(), ..Trace::default() };
        let target = &Target { manifest: Some(manifest), report: Some(report), ..Target::default() };
        let builder = &cache::builder(&settings.access, &revision.repository, progress)?;
        let outcome = ScriptTests { builder, runtime: self.runtime, snapshot: &snapshot, target, cancel }
            .run_one(&source, settings.timeout)
            .map_err(|failure| anyhow!("{}", format!("{failure}\n{}", failure.log()).trim_end()))?;
        let messages = outcome.failure().map(|first| {
            let wrappers = first.related.iter().map(|it| format!("\nand then {}: {}", it.title, it.message));
            first.message.clone() + &wrappers.collect::<String>()
        });
        let stderr = messages.unwrap_or_default().into_bytes();
        Ok(Run { outcome, stdout: Vec::new(), stderr, is_truncated: false })
    }
}
