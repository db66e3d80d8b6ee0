//! Accumulates a job's tests and crashes across restarts, with each test's outcome and coverage.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use inquest_proto::v1::{Manifest, Test};
use inquest_stacktrace::HANG;
use inquest_symex_engine::directory::name_of;
use inquest_symex_engine::{Crash, Finding, Input, Outcome, Replayer};
use prost::Message;

use super::RUN_TIMEOUT;
use crate::inputs::{FixedArgs, MAX_TESTS, with_repository_paths};
use crate::{Executable, Failure, in_repository};

/// Leaves room for the crashes, so that the whole suite fits the limits of a job and of a blob.
const MAX_PASSING: usize = MAX_TESTS - 1000;
const MAX_PASSING_BYTES: usize = 128 << 20;

pub(super) struct Findings {
    replayer: Replayer,
    fixed_args: FixedArgs,
    /// The crashes by signature. They use repository paths, since each start of the job may build in another directory.
    crashes: BTreeMap<String, Crash>,
    passing: Vec<Test>,
    passing_bytes: usize,
    names: HashSet<String>,
}

impl Findings {
    pub(super) fn new(
        executable: &Executable,
        manifest: &Manifest,
        run_timeout: Duration,
    ) -> Result<Self, Failure> {
        Ok(Self {
            replayer: Replayer::open_with_access(
                executable.path(),
                run_timeout.max(RUN_TIMEOUT),
                executable.readable(),
                &manifest.env,
            )?,
            fixed_args: FixedArgs::of(manifest),
            crashes: BTreeMap::new(),
            passing: Vec::new(),
            passing_bytes: 0,
            names: HashSet::new(),
        })
    }

    pub(super) fn add(&mut self, finding: Finding) -> Result<(), Failure> {
        match finding {
            Finding::Test(input) => self.add_test(&input),
            Finding::Crash(Crash { input, trace }) => {
                self.add_crash(Crash { input, trace: with_repository_paths(&trace) })
            }
        }
    }

    pub(super) fn crashes(&self) -> impl Iterator<Item = &Crash> {
        self.crashes.values()
    }

    pub(super) fn crashing_tests(&self) -> impl Iterator<Item = Test> {
        self.crashes()
            .map(|it| self.fixed_args.test_of(&it.input, &Outcome::Failed(Box::new(it.trace.clone()))))
    }

    pub(super) fn passing_tests(&self) -> impl Iterator<Item = Test> {
        self.passing.iter().cloned()
    }

    pub(super) fn lcov(&self) -> String {
        self.replayer.lcov(|path| in_repository(path).or(Some(path)))
    }

    /// The number of lines that the stored tests cover when they are replayed.
    pub(super) fn covered_line_count(&self) -> usize {
        self.replayer.covered_line_count()
    }

    pub(super) fn has_address_sanitizer(&self) -> bool {
        self.replayer.has_address_sanitizer()
    }

    pub(super) fn describe(&self) -> String {
        format!("tests: {}, distinct crashes: {}", self.passing.len(), self.crashes.len())
    }

    fn add_test(&mut self, input: &Input) -> Result<(), Failure> {
        let has_room = self.passing.len() < MAX_PASSING && self.passing_bytes < MAX_PASSING_BYTES;
        // Replay the input, and drop it unless it exits normally again.
        if has_room
            && self.names.insert(name_of(input))
            && let outcome @ Outcome::Exited(_) = self.replayer.measure(input)?
        {
            let test = self.fixed_args.test_of(input, &outcome);
            self.passing_bytes += test.encoded_len();
            self.passing.push(test);
        }
        Ok(())
    }

    fn add_crash(&mut self, crash: Crash) -> Result<(), Failure> {
        let signature = crash.signature();
        if self.crashes.get(&signature).is_none_or(|kept| crash.size() < kept.size()) {
            if crash.trace.kind != HANG {
                self.replayer.measure(&crash.input)?;
            }
            self.crashes.insert(signature, crash);
        }
        Ok(())
    }
}
