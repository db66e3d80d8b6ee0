//! Caches the answer to each crash key, as the bucket service publishes it.
//!
//! The answer to an unknown key is "send the report". That report makes the bucket service publish the answer again, so
//! losing an entry is harmless.

use std::{collections::HashMap, sync::Mutex};

use inquest_platform::{Key, Result, Store, Txn, lock};
use inquest_proto::{
    internal::v1::{AdviceBatch, LabelAdvice},
    names::{ProgramName, ProjectName},
    v1::{Answer, Label as CrashKey, Solution, answer::Action},
};
use prost::Message;
use sha2::{Digest, Sha256};

/// A crash key that is only counted may have started to cover a second bug. So a full report is requested at this hit,
/// and again every `SPOT_CHECK_INTERVAL` hits.
const FIRST_SPOT_CHECK: u64 = 100;
const SPOT_CHECK_INTERVAL: u64 = 1000;
/// When more crash keys than this have hit counters, all counters are reset.
const MAX_COUNTED_KEYS: usize = 1 << 18;

pub(crate) struct AnswerCache {
    store: Store,
    hits: Mutex<HashMap<[u8; 16], u64>>,
}

impl AnswerCache {
    pub(crate) fn new(store: Store) -> Self {
        Self { store, hits: Mutex::default() }
    }

    pub(crate) fn solution(&self, program: &ProgramName, crash_key: &CrashKey) -> Result<Option<Solution>> {
        Ok(self.lookup(program, &digest(program, crash_key))?.solution)
    }

    /// Returns the answers to the next `count` hits of a crash key.
    pub(crate) fn answers(
        &self,
        program: &ProgramName,
        crash_key: &CrashKey,
        count: usize,
    ) -> Result<Vec<Answer>> {
        let digest = digest(program, crash_key);
        let mut answers = vec![self.lookup(program, &digest)?; count];
        if answers.first().is_some_and(|answer| answer.action() == Action::Counted) {
            let mut counters = lock(&self.hits);
            if counters.len() > MAX_COUNTED_KEYS {
                counters.clear();
            }
            let hits = counters.entry(digest).or_default();
            for answer in &mut answers {
                *hits += 1;
                if *hits % SPOT_CHECK_INTERVAL == FIRST_SPOT_CHECK {
                    answer.set_action(Action::SendReport);
                }
            }
        }
        Ok(answers)
    }

    fn lookup(&self, program: &ProgramName, digest: &[u8]) -> Result<Answer> {
        let unknown = || Answer { action: Action::SendReport.into(), ..Answer::default() };
        Ok(self.store.get(&answer_key(program, digest))?.unwrap_or_else(unknown))
    }
}

/// Stores a batch of answers. Only a program's newest `max_crash_keys` keys are kept: a ring of their digests decides
/// which to evict.
pub(crate) fn store_answers(txn: &mut Txn, batch: AdviceBatch, max_crash_keys: u64) -> Result<()> {
    let project = ProjectName::new(&batch.project)?;
    for LabelAdvice { label: crash_key, action, wanted_data, solution } in batch.labels {
        let crash_key = crash_key.unwrap_or_default();
        let program = project.program(&crash_key.program)?;
        let digest = digest(&program, &crash_key);
        let (key, answer) =
            (answer_key(&program, &digest), Answer { action, wanted_data, solution, refusal: None });
        if answer.action() == Action::Unspecified {
            txn.delete(key);
            continue;
        }
        if txn.get::<Answer>(&key)?.is_none() {
            let counter = Key::new(&program, "labels-learnt");
            let learnt: u64 = txn.get(&counter)?.unwrap_or_default();
            let slot = Key::new(&program, "label-ring").number(learnt % max_crash_keys.max(1));
            if let Some(oldest) = txn.get::<Vec<u8>>(&slot)? {
                txn.delete(answer_key(&program, &oldest));
            }
            txn.put(slot, &digest.to_vec());
            txn.put(counter, &(learnt + 1));
        }
        txn.put(key, &answer);
    }
    Ok(())
}

fn answer_key(program: &ProgramName, digest: &[u8]) -> Key {
    Key::new(program, "answers").text(&hex::encode(digest))
}

fn digest(program: &ProgramName, crash_key: &CrashKey) -> [u8; 16] {
    let digest =
        Sha256::new().chain_update(program.project().id()).chain_update(crash_key.encode_to_vec()).finalize();
    std::array::from_fn(|at| digest[at])
}
