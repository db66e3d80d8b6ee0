//! Replays a generated test that is a file of code, such as `test_reproducer.py`.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use anyhow::{Result, anyhow, ensure};
use inquest_proto::v1::{Target, Trace};
use inquest_symex::{SCRIPTING, Scripting, Scripts};
use inquest_symex_engine::directory::Stored;
use inquest_symex_runner::MAX_INPUT_BYTES;
use inquest_symex_search::Run;

use super::{Replayed, TestArgs};
use crate::input;

pub(super) struct Script {
    path: PathBuf,
    runtime: &'static dyn Scripting,
}

impl Script {
    /// The test that a path is or holds. The console's archive has it among the files of a test's directory.
    pub(super) fn at(path: &Path) -> Option<Self> {
        SCRIPTING.into_iter().find_map(|runtime| {
            let name = runtime.test_file();
            let places = [path.to_owned(), path.join(name), path.join("files").join(name)];
            let path = places.into_iter().find(|place| place.ends_with(name) && place.is_file())?;
            Some(Self { path, runtime })
        })
    }

    pub(super) fn replay(&self, args: &TestArgs, cancel: &AtomicBool) -> Result<Replayed> {
        ensure!(
            args.program.binary.is_none(),
            "{} runs on a revision; give --repo and --rev",
            self.path.display()
        );
        let (source, (snapshot, manifest)) =
            (input::read_text(&self.path, MAX_INPUT_BYTES)?, args.program.source()?);
        let report = Trace { format: self.runtime.format().name().to_owned(), ..Trace::default() };
        let target = &Target { manifest: Some(manifest), report: Some(report), ..Target::default() };
        let builder = &args.read_only.builder(&args.program.repo)?;
        let outcome = Scripts { builder, runtime: self.runtime, snapshot: &snapshot, target, cancel }
            .run_one(&source, args.timeout)
            .map_err(|failure| anyhow!("{}", format!("{failure}\n{}", failure.log()).trim_end()))?;
        let messages = outcome.failure().map(|first| {
            let wrappers = first.related.iter().map(|it| format!("\nand then {}: {}", it.title, it.message));
            first.message.clone() + &wrappers.collect::<String>()
        });
        let stderr = messages.unwrap_or_default().into_bytes();
        let test =
            Stored { path: self.path.clone(), input: Default::default(), crash: None, is_plain: false };
        Ok(Replayed::new(&test, Run { outcome, stdout: Vec::new(), stderr, is_truncated: false }))
    }
}
