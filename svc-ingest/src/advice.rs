//! What bucketing has said to answer to each label. It is a cache: a label that is not in it is
//! answered "send the report", and its reports make bucketing say it again.

use std::{collections::HashMap, sync::Mutex};

use inquest_platform::{Key, Result, Store, Txn, lock};
use inquest_proto::{
    internal::v1::{AdviceBatch, LabelAdvice},
    names::{ProgramName, ProjectName},
    v1::{Answer, Label, Solution, answer::Action},
};
use prost::Message;
use sha2::{Digest, Sha256};

/// A label that is only counted may have come to cover a second bug. So its report is asked for at
/// this hit, and after each further `SPOT_CHECK_INTERVAL`.
const FIRST_SPOT_CHECK: u64 = 100;
const SPOT_CHECK_INTERVAL: u64 = 1000;
/// Past this many labels, the counting for spot checks starts anew.
const MAX_COUNTED_LABELS: usize = 1 << 18;

pub(crate) struct Advisor {
    store: Store,
    hits: Mutex<HashMap<[u8; 16], u64>>,
}

impl Advisor {
    pub(crate) fn new(store: Store) -> Self {
        Self { store, hits: Mutex::default() }
    }

    pub(crate) fn solution(&self, program: &ProgramName, label: &Label) -> Result<Option<Solution>> {
        Ok(self.advice(program, &digest(program, label))?.solution)
    }

    /// The answers to the next `count` hits of a label.
    pub(crate) fn answers(&self, program: &ProgramName, label: &Label, count: usize) -> Result<Vec<Answer>> {
        let digest = digest(program, label);
        let mut answers = vec![self.advice(program, &digest)?; count];
        if answers.first().is_some_and(|answer| answer.action() == Action::Counted) {
            let mut counters = lock(&self.hits);
            if counters.len() > MAX_COUNTED_LABELS {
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

    fn advice(&self, program: &ProgramName, digest: &[u8]) -> Result<Answer> {
        let unknown = || Answer { action: Action::SendReport.into(), ..Answer::default() };
        Ok(self.store.get(&answer_key(program, digest))?.unwrap_or_else(unknown))
    }
}

/// Keeps a program's `max_labels` newest labels, which a ring of their digests remembers.
pub(crate) fn learn(txn: &mut Txn, batch: AdviceBatch, max_labels: u64) -> Result<()> {
    let project = ProjectName::new(&batch.project)?;
    for LabelAdvice { label, action, wanted_data, solution } in batch.labels {
        let label = label.unwrap_or_default();
        let program = project.program(&label.program)?;
        let digest = digest(&program, &label);
        let (key, answer) =
            (answer_key(&program, &digest), Answer { action, wanted_data, solution, refusal: None });
        if answer.action() == Action::Unspecified {
            txn.delete(key);
            continue;
        }
        if txn.get::<Answer>(&key)?.is_none() {
            let counter = Key::new(&program, "labels-learnt");
            let learnt: u64 = txn.get(&counter)?.unwrap_or_default();
            let slot = Key::new(&program, "label-ring").number(learnt % max_labels.max(1));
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

fn digest(program: &ProgramName, label: &Label) -> [u8; 16] {
    let digest =
        Sha256::new().chain_update(program.project().id()).chain_update(label.encode_to_vec()).finalize();
    std::array::from_fn(|at| digest[at])
}
