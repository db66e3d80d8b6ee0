//! Compiles generated tests in batches, and records which batch contains each shape. See `shapes` for that term.

use std::collections::{BTreeMap, HashMap, HashSet};

use inquest_symex_calls::RunOptions;

use super::shapes::{Lifter, Lifting, Shape};
use super::{Launch, background_wait};
use crate::{Artifact, Error};

/// The limit on compilations of a batch. Each round drops or fixes the tests that the compiler rejects.
const MAX_ROUNDS: usize = 5;

/// The compiler's errors for each rejected shape, by the shape's position in the batch.
pub(crate) type CompileErrors = BTreeMap<usize, Vec<String>>;

/// The language-specific part of compiling tests in batches.
pub(crate) trait Compiler {
    const LIFTING: Lifting;

    /// Returns a test's group. Only tests of the same group can share a batch.
    fn group_of(test: &str) -> String;

    /// Builds the parts of the commit that a test needs. A failure here means that the commit does not compile,
    /// whatever the test contains.
    fn prepare(&mut self, artifact: &mut Artifact, test: &str) -> Result<(), Error>;

    /// Compiles shapes of one group. The batch exists afterwards only if there are no errors.
    fn build(
        &mut self,
        artifact: &mut Artifact,
        batch: usize,
        shapes: &[&str],
    ) -> Result<CompileErrors, Error>;

    /// Changes how a shape's literals are lifted after a compile error. Returns whether compiling again may succeed.
    fn adapt_to_error(_lifter: &mut Lifter, _shape: &Shape, _error: &str) -> bool {
        false
    }
}

/// The batches that have been compiled for one commit.
pub(crate) struct Batches<C> {
    pub compiler: C,
    lifter: Lifter,
    /// For each shape, its batch and its position in that batch, or its compile error.
    compiled: HashMap<String, Result<(usize, usize), String>>,
    count: usize,
}

/// A test that is ready to run.
pub(crate) struct Compiled {
    pub batch: usize,
    pub position: usize,
    pub literals: Vec<String>,
}

impl Compiled {
    /// Writes the request line for an agent. Its space-separated fields are the test's name, whether to record
    /// comparisons, the timeout and the wait for background work in milliseconds, and each literal in hexadecimal.
    pub(crate) fn request(&self, name: &str, run_options: RunOptions) -> String {
        let start = format!(
            "{name} {} {} {}",
            run_options.comparisons,
            run_options.timeout.as_millis(),
            background_wait(run_options).as_millis()
        );
        self.literals.iter().fold(start, |request, literal| request + " " + &hex::encode(literal))
    }

    /// Launches the test in a language where each batch is an executable that acts as its own agent. The executable is
    /// `batch-N` in the scratch directory.
    pub(crate) fn launch_program(
        &self,
        artifact: &Artifact,
        directory: &str,
        run_options: RunOptions,
    ) -> Launch {
        let program = artifact.scratch().join(format!("batch-{}", self.batch)).to_string_lossy().into_owned();
        let request = self.request(&self.position.to_string(), run_options);
        Launch { command: vec![program], directory: directory.to_owned(), request, loads: String::new() }
    }
}

impl<C: Compiler> Batches<C> {
    pub(crate) fn new(compiler: C) -> Self {
        Self { compiler, lifter: Lifter::new(C::LIFTING), compiled: HashMap::new(), count: 0 }
    }

    /// Discards all compiled batches. Call this after the commit's code has changed.
    pub(crate) fn invalidate(&mut self) {
        self.compiled.clear();
    }

    fn shape_of(&mut self, test: &str, is_exact: bool) -> Shape {
        if is_exact { Shape::exact(test) } else { self.lifter.shape_of(test) }
    }

    pub(crate) fn is_ready(&mut self, test: &str) -> bool {
        let shape = self.lifter.shape_of(test);
        self.compiled.contains_key(&shape.text)
    }

    /// Compiles the tests that are in the same group as the first test.
    pub(crate) fn compile(
        &mut self,
        artifact: &mut Artifact,
        tests: &[String],
        is_exact: bool,
    ) -> Result<(), Error> {
        let Some(first) = tests.first() else { return Ok(()) };
        self.compiler.prepare(artifact, first)?;
        let group = C::group_of(first);
        let mut waiting: Vec<&str> =
            tests.iter().map(String::as_str).filter(|test| C::group_of(test) == group).collect();
        for round in 1..=MAX_ROUNDS {
            let mut shapes: Vec<_> =
                waiting.drain(..).map(|test| (test, self.shape_of(test, is_exact))).collect();
            let mut seen = HashSet::new();
            shapes.retain(|(_, it)| !self.compiled.contains_key(&it.text) && seen.insert(it.text.clone()));
            if shapes.is_empty() {
                break;
            }
            let (texts, started): (Vec<&str>, _) =
                (shapes.iter().map(|(_, it)| &*it.text).collect(), std::time::Instant::now());
            let compile_errors = self.compiler.build(artifact, self.count, &texts)?;
            tracing::debug!(shapes = shapes.len(), refused = compile_errors.len(), time = ?started.elapsed(), "a batch was compiled");
            for (position, (test, shape)) in shapes.into_iter().enumerate() {
                let errors = compile_errors.get(&position).map_or(&[][..], Vec::as_slice);
                let is_fixed = !is_exact
                    && errors
                        .iter()
                        .filter(|error| C::adapt_to_error(&mut self.lifter, &shape, error))
                        .count()
                        == errors.len();
                match errors.first() {
                    None if compile_errors.is_empty() => {
                        drop(self.compiled.insert(shape.text, Ok((self.count, position))))
                    }
                    Some(error) if !is_fixed || round >= MAX_ROUNDS - 1 => {
                        let refused = self.shape_of(test, is_exact).text;
                        self.compiled.insert(refused, Err(error.clone()));
                    }
                    _ => waiting.push(test),
                }
            }
            self.count += usize::from(compile_errors.is_empty());
        }
        Ok(())
    }

    /// Looks up a test, compiling it first if necessary. The inner error is the test's compile error.
    pub(crate) fn find(
        &mut self,
        artifact: &mut Artifact,
        test: &str,
        is_exact: bool,
    ) -> Result<Result<Compiled, String>, Error> {
        let mut shape = self.shape_of(test, is_exact);
        if !self.compiled.contains_key(&shape.text) {
            self.compile(artifact, &[test.to_owned()], is_exact)?;
            shape = self.shape_of(test, is_exact);
        }
        let found =
            self.compiled.get(&shape.text).cloned().unwrap_or_else(|| Err("it does not compile".to_owned()));
        Ok(found.map(|(batch, position)| Compiled { batch, position, literals: shape.literals }))
    }
}
