//! Holds the changed scripts that have to be compiled, until enough of them can be compiled together.

use std::rc::Rc;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::Search;
use crate::{Error, Script};

/// Scripts are compiled in batches of up to this many.
pub(super) const BATCH: usize = 320;
/// The most of the time for compiling. The rest goes to scripts that differ only in their literals.
const COMPILING_SHARE: f64 = 0.55;
/// A batch that is not full waits this long for more.
const PATIENCE: Duration = Duration::from_millis(1500);

#[derive(Default)]
pub(super) struct Backlog {
    /// Each comes with its parent's place in the corpus.
    scripts: Vec<(Rc<Script>, usize)>,
    since: Option<Instant>,
    compiling_time: Duration,
}

impl Backlog {
    pub(super) fn is_full(&self) -> bool {
        self.scripts.len() == BATCH
    }

    /// Adds each beginning of a script.
    pub(super) fn add_trimmed(&mut self, script: &Script, parent: usize, rng: &mut Rng) {
        let ends = script
            .steps()
            .filter(|step| step.indentation == 0 && !step.is_definition)
            .map(|step| step.bytes.end);
        for trimmed in ends.filter_map(|end| script.replaced(&(end..script.text.len()), "")) {
            self.add(trimmed.into(), parent, rng);
        }
    }

    /// A full backlog gives up any one of its scripts.
    pub(super) fn add(&mut self, script: Rc<Script>, parent: usize, rng: &mut Rng) {
        self.since.get_or_insert_with(Instant::now);
        if self.is_full() {
            self.scripts.swap_remove(rng.usize(..BATCH));
        }
        self.scripts.push((script, parent));
    }
}

impl Search<'_> {
    pub(super) fn work_off_backlog(&mut self) -> Result<(), Error> {
        let Backlog { scripts, since, compiling_time } = &mut self.backlog;
        let is_due = scripts.len() == BATCH || since.is_some_and(|since| since.elapsed() > PATIENCE);
        if !is_due || *compiling_time > self.started.elapsed().mul_f64(COMPILING_SHARE) {
            return Ok(());
        }
        let (started, scripts) = (Instant::now(), std::mem::take(scripts));
        *since = None;
        self.bench.compile(scripts.iter().map(|(script, _)| &**script))?;
        *compiling_time += started.elapsed();
        for (script, parent) in scripts {
            if !self.is_over() {
                self.try_script(script, Some(parent), false)?;
            }
        }
        Ok(())
    }
}
