//! Provides the concolic engine to a language whose compiler produces LLVM bitcode.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use inquest_proto::v1::Manifest;
use inquest_runtimes::{ConcolicEngine, Workspace};
use inquest_symex_engine::{Control, Input, Limits, Options, explore};

use crate::Builder;

pub(super) struct Concolic<'a> {
    pub builder: &'a Builder,
    pub manifest: &'a Manifest,
    pub cancel: &'a AtomicBool,
}

impl ConcolicEngine for Concolic<'_> {
    fn set_up(&self, workspace: &mut Workspace, llvm: u32) -> Result<(), String> {
        self.builder.set_up_for_bitcode(workspace, llvm).map_err(|failure| failure.to_string())
    }

    fn explore(&self, program: &[u8], seed: Input, limits: Limits, budget: Duration) -> Vec<Input> {
        let run = || -> Result<Vec<Input>, Box<dyn std::error::Error>> {
            let executable = self.builder.use_prebuilt(program, &Manifest::default())?;
            let (env, readable) = (self.manifest.env.clone(), executable.readable().to_vec());
            let options = Options { limits, seeds: vec![seed], env, readable, ..Options::default() };
            let found = explore(
                executable.path(),
                &options,
                &Control { budget, cancel: self.cancel, progress: &|_| {}, found: &|_| {} },
            )?;
            // Later tests usually reach further, so return them first.
            Ok(found
                .crashes
                .into_iter()
                .map(|crash| crash.input)
                .chain(found.tests.into_iter().rev())
                .collect())
        };
        run()
            .inspect_err(|error| tracing::info!(%error, "the concolic engine could not run a test"))
            .unwrap_or_default()
    }
}
