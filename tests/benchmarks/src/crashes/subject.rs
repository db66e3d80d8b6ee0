//! Builds a case's program, and sets up a search in the same way as an investigation.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Result, anyhow};
use inquest_commitsearch_engine::{MAX_SNAPSHOT_BYTES, Repository};
use inquest_proto::v1::{self, Manifest, Sanitizer};
use inquest_stacktrace::{Corruption, Match};
use inquest_symex::{Builder, Caller, Executable, Recipe, examples_in};
use inquest_symex_engine::{Build, Input, Limits, Options, Outcome, Replayer};

use super::args::Args;
use super::case::Case;

const RUN_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Subject<'a> {
    pub case: &'a Case,
    pub executable: Executable,
    pub options: Options,
    builder: Builder,
    sanitizer: Sanitizer,
}

impl<'a> Subject<'a> {
    /// Builds the bad revision, with compiled files cached in `cache`. `needs_sanitizer` is true if the investigation
    /// switched to a sanitizer.
    pub(super) fn build(case: &'a Case, args: &Args, cache: &Path, needs_sanitizer: bool) -> Result<Self> {
        std::fs::create_dir_all(cache)?;
        let builder = Builder::new(cache, Some(args.inquest()?.with_file_name("inquest-cc")));
        let is_checked =
            needs_sanitizer || !matches!(case.trace.corruption(), Corruption::None | Corruption::Possible);
        let sanitizer = if is_checked { Sanitizer::Address } else { Sanitizer::Unspecified };
        let executable = build_at(case, &case.bad, &builder, sanitizer, Caller::OwnOrLifted, "")?;
        let name = executable.binary().rsplit('/').next().unwrap_or_default();
        let examples = examples_in(&snapshot(case, &case.bad)?, &[name])?.into();
        let mut options =
            Options { limits: Limits::OPEN, examples, wants_neighbours: false, ..Options::default() };
        executable.add_drivers_to(&mut options);
        Ok(Self { case, executable, options, builder, sanitizer })
    }

    /// Builds the same program with another compiler.
    pub(super) fn build_with(&self, builder: &Builder) -> Result<Executable> {
        let binary = if self.options.invents_invocations { self.executable.binary() } else { "" };
        build_at(self.case, &self.case.bad, builder, self.sanitizer, Caller::OwnOrLifted, binary)
    }

    pub(super) fn replayer(&self) -> Result<Replayer> {
        Ok(Replayer::open(self.executable.path(), RUN_TIMEOUT)?)
    }

    pub(super) fn crashes_as_reported(&self, replayer: &mut Replayer, input: &Input) -> Result<bool> {
        let outcome = replayer.outcome(input)?;
        Ok(outcome
            .failure()
            .is_some_and(|it| replayer.compare(&self.case.trace, it, Build::Reported).level == Match::Same))
    }

    /// Whether the program exits normally on an input after the maintainers' fix.
    pub(super) fn is_fixed(&self, input: &Input) -> Result<bool> {
        let driver = self.executable.driver_for(input, &self.replayer()?.outcome(input)?);
        let fixed = build_at(
            self.case,
            &self.case.fix,
            &self.builder,
            self.sanitizer,
            Caller::of(driver.as_ref()),
            "",
        )?;
        Ok(matches!(Replayer::open(fixed.path(), RUN_TIMEOUT)?.outcome(input)?, Outcome::Exited(_)))
    }
}

fn snapshot(case: &Case, revision: &str) -> Result<Vec<u8>> {
    let repository = Repository::open(&case.clone)?;
    Ok(repository.snapshot(repository.resolve(revision)?, MAX_SNAPSHOT_BYTES)?.tar_gz)
}

fn build_at(
    case: &Case,
    revision: &str,
    builder: &Builder,
    sanitizer: Sanitizer,
    caller: Caller,
    binary: &str,
) -> Result<Executable> {
    let (manifest, report) =
        (Manifest { binary: binary.to_owned(), ..Manifest::default() }, v1::Trace::from(&case.trace));
    let recipe = Recipe { manifest: &manifest, sanitizer, report: Some(&report), caller };
    let built = builder.build(&snapshot(case, revision)?, recipe, &AtomicBool::new(false));
    built.map_err(|failure| anyhow!("{failure}\n{}", failure.log()))
}
