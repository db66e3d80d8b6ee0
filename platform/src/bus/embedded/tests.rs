//! Tests that damage to the embedded bus loses only the damaged messages, and is always reported.

use std::{fs, path::PathBuf};

use futures_util::StreamExt;

use super::EmbeddedLog;
use crate::{
    DamageLog,
    bus::{Log, Message, Topic, WORK},
};

/// A topic whose segments are closed at 1,000 bytes.
const SMALL: Topic = Topic { max_bytes: 64_000, ..WORK };

struct TestEnv(tempfile::TempDir);

impl TestEnv {
    async fn with_messages(count: usize) -> Self {
        let env = Self(tempfile::tempdir().unwrap());
        let log = env.open();
        for number in 1..=count {
            log.append(message(number)).await.unwrap();
        }
        env
    }

    fn open(&self) -> EmbeddedLog {
        EmbeddedLog::open(self.0.path(), SMALL, &self.damage()).unwrap()
    }

    fn damage(&self) -> DamageLog {
        DamageLog::of(self.0.path())
    }

    fn segment(&self, first: u64) -> PathBuf {
        self.0.path().join(format!("{first:020}.log"))
    }
}

fn message(number: usize) -> Message {
    let (id, subject) = (number.to_string(), "inquest.work.1".into());
    Message { id, subject, payload: vec![number as u8; 100].into(), ..Message::default() }
}

/// The sequences of the blank entries. Asserts that all other entries are unchanged.
async fn blanks(log: &EmbeddedLog, count: usize) -> Vec<usize> {
    assert_eq!(log.extent().await.unwrap().last, count as u64);
    let (mut batches, mut entries) = (log.read_after(0).await.unwrap(), Vec::new());
    while entries.len() < count {
        entries.extend(batches.next().await.unwrap().unwrap());
    }
    for (entry, number) in entries.iter().zip(1..) {
        assert!(
            entry.sequence == number as u64 && (entry.message.is_blank() || entry.message == message(number))
        );
    }
    entries.iter().filter(|entry| entry.message.is_blank()).map(|entry| entry.sequence as usize).collect()
}

#[tokio::test]
async fn a_flipped_bit_costs_one_message_and_leaves_a_note() {
    let record_bytes = fs::read(TestEnv::with_messages(1).await.segment(1)).unwrap().len();
    // The length, the checksum, the marker and the payload, of the first, a middle and the last record.
    for (lost, offset) in
        [1, 3, 5].into_iter().flat_map(|lost| [0, 2, 5, 10, 80].map(|offset| (lost, offset)))
    {
        let env = TestEnv::with_messages(5).await;
        let mut bytes = fs::read(env.segment(1)).unwrap();
        let start =
            (1..lost).fold(0, |start, _| start + 8 + crate::frame::header(&bytes[start..]).unwrap().0);
        assert!(offset < record_bytes);
        bytes[start + offset] ^= 4;
        fs::write(env.segment(1), bytes).unwrap();

        let log = env.open();
        log.append(message(6)).await.unwrap();
        assert_eq!(blanks(&log, 6).await, [lost]);
        let notes = env.damage().list().unwrap();
        assert!(notes.len() == 1 && notes[0].data_lost && notes[0].file.ends_with("01.log"), "{notes:?}");
    }
}

#[tokio::test]
async fn damage_that_a_reader_meets_is_repaired_while_the_log_runs() {
    let env = TestEnv::with_messages(20).await;
    let log = env.open();
    let mut bytes = fs::read(env.segment(1)).unwrap();
    bytes[200..400].fill(0);
    fs::write(env.segment(1), bytes).unwrap();

    assert_eq!(blanks(&log, 20).await, [2, 3]);
    assert_eq!(env.damage().list().unwrap().len(), 1);
}

#[tokio::test]
async fn a_file_that_has_lost_its_end_keeps_its_sequences() {
    let env = TestEnv::with_messages(5).await;
    let bytes = fs::read(env.segment(1)).unwrap();
    fs::write(env.segment(1), &bytes[..8 + crate::frame::header(&bytes).unwrap().0]).unwrap();
    assert_eq!(blanks(&env.open(), 5).await, [2, 3, 4, 5]);
    assert_eq!(env.damage().list().unwrap().len(), 1);
}

#[tokio::test]
async fn a_hole_in_an_unacknowledged_write_discards_the_rest_of_that_write() {
    let env = TestEnv::with_messages(2).await;
    let (watermark, synced) = (env.0.path().join("SYNCED"), fs::read(env.segment(1)).unwrap().len());
    let acknowledged = fs::read(&watermark).unwrap();
    env.open().append_all((3..6).map(message).collect()).await.unwrap();
    let mut bytes = fs::read(env.segment(1)).unwrap();
    bytes[synced + 20..synced + 60].fill(0);
    fs::write(env.segment(1), bytes).unwrap();
    fs::write(watermark, acknowledged).unwrap();

    assert!(blanks(&env.open(), 2).await.is_empty() && env.damage().list().unwrap().is_empty());
}

#[tokio::test]
async fn a_flipped_bit_does_not_change_the_epoch() {
    let (env, mut epochs) = (TestEnv::with_messages(1).await, Vec::new());
    for _ in 0..2 {
        epochs.push(env.open().extent().await.unwrap().epoch);
        let mut bytes = fs::read(env.0.path().join("EPOCH")).unwrap();
        bytes[5] ^= 1;
        fs::write(env.0.path().join("EPOCH"), bytes).unwrap();
    }
    assert_eq!(epochs[0], epochs[1]);
    assert!(!env.damage().list().unwrap()[0].data_lost);
}
