//! Generates tests for an instrumented binary, and stores them in a test directory.

use std::{
    path::PathBuf,
    sync::{
        Mutex, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use inquest_client::Progress;
use inquest_platform::lock;
use inquest_stacktrace::HANG;
use inquest_symex_engine::{
    self as engine, Control, Crash, Exploration, Finding, Options, Replayer, Summary, directory::Directory,
};

const NO_SANITIZER: &str = "This binary has no AddressSanitizer, so most memory errors go unseen. \
                            To find them, build it with -fsanitize=address.";

/// A search for tests.
pub struct Search {
    /// An executable that `inquest-cc` has built.
    pub binary: PathBuf,
    /// The test directory. The search resumes from the tests that it already holds.
    pub out: PathBuf,
    pub budget: Duration,
}

/// The results of a search.
pub struct Found {
    pub binary: PathBuf,
    pub out: PathBuf,
    /// The number of passing tests in the directory, including those of earlier runs.
    pub tests: usize,
    /// Each crash as it is stored, with its path.
    pub crashes: Vec<(PathBuf, Crash)>,
    /// The crashes from earlier runs that this binary no longer has.
    pub fixed: Vec<PathBuf>,
    pub lcov: PathBuf,
    pub summary: Summary,
}

impl Search {
    /// Searches until the budget is spent or `cancel` is set.
    pub fn run(self, mut options: Options, cancel: &AtomicBool, progress: &dyn Progress) -> Result<Found> {
        // Open the binary first, so that a mistyped path does not leave a directory behind.
        let mut replayer = self.replayer(&options)?;
        let mut directory = Directory::open(&self.out)?;
        let resumed = directory.resume(&mut replayer)?;
        let notes = (!replayer.has_address_sanitizer()).then(|| NO_SANITIZER.to_owned());
        drop(replayer);
        if !resumed.inputs.is_empty() {
            let (count, directory) = (resumed.inputs.len(), self.out.display());
            progress.note(&format!("Resuming from the {count} inputs in {directory}."));
        }
        // Change the seed when resuming, because the same seed would repeat the previous search.
        options.random_seed = options.random_seed.wrapping_add(resumed.inputs.len() as u64);
        options.seeds.extend(resumed.inputs);

        let Exploration { crashes, mut summary, .. } =
            self.explore(&options, &mut directory, cancel, progress)?;
        summary.notes.extend(notes);

        progress.activity("measuring coverage");
        let (stored, mut replayer) = (directory.stored()?, self.replayer(&options)?);
        for test in stored.iter().filter(|test| test.crash.as_ref().is_none_or(|trace| trace.kind != HANG)) {
            replayer.measure(&test.input)?;
        }
        summary.covered_lines = replayer.covered_line_count();
        let as_stored = |crash: Crash| {
            let test = stored.iter().find(|test| Some(&*test.path) == directory.path_of(&crash))?;
            Some((test.path.clone(), Crash { input: test.input.clone(), trace: crash.trace }))
        };
        Ok(Found {
            tests: stored.iter().filter(|test| test.crash.is_none()).count(),
            crashes: crashes.into_iter().filter_map(as_stored).collect(),
            fixed: resumed.fixed,
            lcov: directory.write_coverage(replayer.lcov(|path| Some(path)).as_bytes())?,
            binary: self.binary,
            out: self.out,
            summary,
        })
    }

    fn replayer(&self, options: &Options) -> Result<Replayer, engine::Error> {
        Replayer::open_with_access(&self.binary, options.run_timeout, &options.readable, &options.env)
    }

    /// Runs the engine, and stores each finding immediately. An error while storing ends the search.
    fn explore(
        &self,
        options: &Options,
        directory: &mut Directory,
        cancel: &AtomicBool,
        progress: &dyn Progress,
    ) -> Result<Exploration, engine::Error> {
        let (directory, failure) = (Mutex::new(directory), OnceLock::new());
        let found = |finding: Finding| {
            if let Err(error) = lock(&directory).keep(&finding) {
                let _ = failure.set(error);
                cancel.store(true, Ordering::Relaxed);
            } else if let Finding::Crash(Crash { trace, .. }) = finding {
                let location = trace.frames.first().map(|frame| format!(" in {frame}")).unwrap_or_default();
                progress.note(&format!("Found {}{location}", trace.kind));
            }
        };
        let show = |now: &engine::Progress| {
            let engine::Progress { covered_lines, total_lines, runs, tests, crashes, elapsed, .. } = now;
            let rate = *runs as f64 / elapsed.as_secs_f64().max(0.001);
            progress.status(&format!(
                "lines {covered_lines}/{total_lines}  tests {tests}  crashes {crashes}  runs {runs} ({rate:.0}/s)"
            ));
        };
        let control = Control { budget: self.budget, cancel, progress: &show, found: &found };
        let exploration = engine::explore(&self.binary, options, &control)?;
        failure.into_inner().map_or(Ok(exploration), Err)
    }
}
