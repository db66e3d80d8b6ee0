//! The pool of inputs that is used to find crashing mutants. Inquest neither generates nor sees these inputs.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use inquest_sandbox::Exit;
use tempfile::TempDir;

use super::subject::{INPUT_BYTES, Subject};
use super::tools::{self, Build};

const TRUNCATIONS_PER_INPUT: usize = 5;
const SLICES_PER_INPUT: usize = 1;

/// What `screen.c` prints after each input.
const END_OF_INPUT: &str = "== end of input ==\n";

pub(super) struct Pool {
    directory: TempDir,
    /// The complete inputs, followed by truncated and sliced copies of them.
    pub(super) inputs: Vec<Vec<u8>>,
    pub(super) whole: usize,
}

/// The result of running a program on the pool's inputs.
pub(super) struct PoolRun {
    /// The output and exit status for each input that the program finished.
    pub(super) outputs: Vec<String>,
    pub(super) exit: Exit,
    pub(super) stderr: String,
}

impl Pool {
    /// Collects the inputs. The pool does not depend on `--seed`.
    pub(super) fn gather(subject: &Subject) -> anyhow::Result<Self> {
        let mut originals: Vec<_> =
            subject.description.inputs.iter().map(|text| text.clone().into_bytes()).collect();
        for samples in &subject.description.samples {
            originals.extend(read_directory(&subject.directory.join(samples))?);
        }
        let mut random = fastrand::Rng::with_seed(0);
        let mut cut = Vec::new();
        for input in originals.iter().filter(|input| input.len() > 1) {
            for _ in 0..TRUNCATIONS_PER_INPUT {
                cut.push(input[..random.usize(1..input.len().min(INPUT_BYTES))].to_vec());
            }
            for _ in 0..SLICES_PER_INPUT {
                cut.push(input[random.usize(1..input.len())..].iter().copied().take(INPUT_BYTES).collect());
            }
        }
        let mut seen = BTreeSet::new();
        let mut inputs = originals;
        inputs.retain(|input| input.len() <= INPUT_BYTES && seen.insert(input.clone()));
        let whole = inputs.len();
        inputs.extend(cut.into_iter().filter(|input| seen.insert(input.clone())));

        let pool = Self { directory: tempfile::tempdir()?, inputs, whole };
        for (index, input) in pool.inputs.iter().enumerate() {
            fs::write(pool.path(index), input)?;
        }
        Ok(pool)
    }

    /// Builds a program that runs all inputs of the pool in one process.
    pub(super) fn build_runner(build: &Build, cflags: &str) -> anyhow::Result<Result<(), String>> {
        build.write("screen.c", include_str!("screen.c"))?;
        build.make(cflags, "-Wl,--wrap=main screen.c")
    }

    /// Runs the inputs from index `first`, until one of them ends the process. Mutant 0 is the original program.
    pub(super) fn run(&self, runner: &Build, mutant: usize, first: usize) -> anyhow::Result<PoolRun> {
        let scratch = tempfile::tempdir()?;
        let mut command = self.command(runner, scratch.path(), mutant, first..self.inputs.len());
        PoolRun::of(command.env("ASAN_OPTIONS", "detect_leaks=0:symbolize=0:quarantine_size_mb=4"))
    }

    pub(super) fn command(
        &self,
        runner: &Build,
        scratch: &Path,
        mutant: usize,
        inputs: std::ops::Range<usize>,
    ) -> inquest_sandbox::Command {
        let mut command = tools::sandboxed(&runner.binary(), scratch);
        command
            .read_only(self.directory.path())
            .arg(mutant.to_string())
            .args(inputs.map(|index| self.path(index)));
        command
    }

    fn path(&self, index: usize) -> PathBuf {
        self.directory.path().join(index.to_string())
    }
}

impl PoolRun {
    pub(super) fn of(command: &inquest_sandbox::Command) -> anyhow::Result<Self> {
        let output = command.run(&[])?;
        let mut outputs: Vec<_> =
            String::from_utf8_lossy(&output.stdout).split(END_OF_INPUT).map(str::to_owned).collect();
        outputs.pop();
        Ok(Self { outputs, exit: output.exit, stderr: String::from_utf8_lossy(&output.stderr).into_owned() })
    }
}

fn read_directory(directory: &Path) -> anyhow::Result<Vec<Vec<u8>>> {
    let read = || {
        let paths: BTreeSet<_> =
            fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>()?;
        paths.iter().map(fs::read).collect::<std::io::Result<_>>()
    };
    read().with_context(|| format!("cannot read the samples in {}", directory.display()))
}
