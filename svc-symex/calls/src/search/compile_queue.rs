//! A queue of mutated scripts that need compiling, so that they can be compiled in batches.

use std::rc::Rc;
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::Script;

/// Scripts are compiled in batches of up to this many.
pub(super) const BATCH_SIZE: usize = 320;
/// The largest share of the time for compiling. The rest goes to scripts that differ only in their literals.
const COMPILING_SHARE: f64 = 0.55;
/// A batch that is not full waits this long for more scripts.
const MAX_WAIT: Duration = Duration::from_millis(1500);

#[derive(Default)]
pub(super) struct CompileQueue {
    /// The queued scripts, each with the index of its parent in the corpus.
    scripts: Vec<(Rc<Script>, usize)>,
    since: Option<Instant>,
    pub compiling_time: Duration,
}

impl CompileQueue {
    pub(super) fn is_full(&self) -> bool {
        self.scripts.len() == BATCH_SIZE
    }

    /// Queues each prefix of a script that ends after a top-level statement.
    pub(super) fn add_trimmed(&mut self, script: &Script, parent: usize, rng: &mut Rng) {
        let ends = script
            .steps()
            .filter(|step| step.indentation == 0 && !step.is_definition)
            .map(|step| step.bytes.end);
        for trimmed in ends.filter_map(|end| script.replaced(&(end..script.text.len()), "")) {
            self.add(trimmed.into(), parent, rng);
        }
    }

    /// Queues a script. A full queue first drops a random script.
    pub(super) fn add(&mut self, script: Rc<Script>, parent: usize, rng: &mut Rng) {
        self.since.get_or_insert_with(Instant::now);
        if self.is_full() {
            self.scripts.swap_remove(rng.usize(..BATCH_SIZE));
        }
        self.scripts.push((script, parent));
    }

    /// Removes and returns the queued scripts if it is time to compile them.
    pub(super) fn take_due_batch(&mut self, search_time: Duration) -> Option<Vec<(Rc<Script>, usize)>> {
        let is_due = self.is_full() || self.since.is_some_and(|since| since.elapsed() > MAX_WAIT);
        if !is_due || self.compiling_time > search_time.mul_f64(COMPILING_SHARE) {
            return None;
        }
        self.since = None;
        Some(std::mem::take(&mut self.scripts))
    }
}
