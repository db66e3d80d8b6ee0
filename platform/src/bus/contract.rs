//! The contract tests of [`Log`]. Each test runs on the embedded bus and on a real NATS server.

use std::{collections::HashMap, fs, io::Write, sync::Arc, time::Duration};

use futures_util::{StreamExt, future::join_all, stream::BoxStream};
use tempfile::TempDir;

use super::{
    Appended, EVENTS, Entry, Log, MAX_PAYLOAD_BYTES, Message, Retention, Topic, WORK, embedded::EmbeddedLog,
    jetstream::JetStreamLog,
};
use crate::{
    Error, NatsConfig, Result,
    testing::{NatsServer, TEST_TIMEOUT},
};

enum Bus {
    Directory(TempDir),
    Nats(NatsServer),
}

impl Bus {
    async fn open(&self, topic: Topic) -> Arc<dyn Log> {
        match self {
            Self::Directory(directory) => Arc::new(
                EmbeddedLog::open(directory.path(), topic, &crate::DamageLog::of(directory.path())).unwrap(),
            ),
            Self::Nats(server) => Arc::new(JetStreamLog::open(&server.connect().await, topic).await.unwrap()),
        }
    }

    async fn restart(&mut self, log: Arc<dyn Log>, topic: Topic) -> Arc<dyn Log> {
        drop(log);
        if let Self::Nats(server) = self {
            server.restart();
        }
        self.open(topic).await
    }
}

macro_rules! on_both_buses {
    ($($test:ident),* $(,)?) => {
        mod embedded {
            $(#[tokio::test] async fn $test() { super::$test(super::Bus::Directory(tempfile::tempdir().unwrap())).await })*
        }
        mod jetstream {
            $(#[tokio::test] async fn $test() { super::$test(super::Bus::Nats(super::NatsServer::start())).await })*
        }
    };
}

on_both_buses!(
    messages_come_whole_and_in_order,
    a_reader_starts_anywhere_and_waits_for_more,
    an_id_is_stored_once_even_across_a_restart,
    an_id_is_known_after_its_message_is_released_and_the_log_restarts,
    concurrent_writers_lose_nothing,
    a_full_queue_refuses_until_it_is_released,
    a_full_history_drops_its_oldest,
    the_largest_message_fits,
);

fn message(topic: Topic, id: &str, payload: impl Into<bytes::Bytes>) -> Message {
    Message {
        id: id.into(),
        subject: format!("{}.x", topic.subject_prefix),
        payload: payload.into(),
        ..Message::default()
    }
}

async fn take(reader: &mut BoxStream<'static, Result<Vec<Entry>>>, count: usize) -> Vec<Entry> {
    let mut entries = Vec::new();
    while entries.len() < count {
        entries.extend(tokio::time::timeout(TEST_TIMEOUT, reader.next()).await.unwrap().unwrap().unwrap());
    }
    entries
}

fn sequences(entries: &[Entry]) -> Vec<u64> {
    entries.iter().map(|entry| entry.sequence).collect()
}

async fn messages_come_whole_and_in_order(bus: Bus) {
    let log = bus.open(EVENTS).await;
    let traced = Message { traceparent: "00-ab-cd-01".into(), ..message(EVENTS, "a", vec![0, 255, 10]) };
    let sent = [traced, message(EVENTS, "", ""), message(EVENTS, "", "")];
    for message in &sent {
        assert_eq!(log.append(message.clone()).await.unwrap(), Appended::New);
    }
    let entries = take(&mut log.read_after(0).await.unwrap(), 3).await;
    assert_eq!(sequences(&entries), [1, 2, 3]);
    assert_eq!(entries.into_iter().map(|entry| entry.message).collect::<Vec<_>>(), sent);
}

async fn a_reader_starts_anywhere_and_waits_for_more(bus: Bus) {
    let log = bus.open(EVENTS).await;
    let empty = log.extent().await.unwrap();
    assert_eq!((empty.first, empty.last), (1, 0));
    for _ in 0..3 {
        log.append(message(EVENTS, "", "old")).await.unwrap();
    }
    let (mut behind, mut level) = (log.read_after(2).await.unwrap(), log.read_after(3).await.unwrap());
    log.append(message(EVENTS, "", "new")).await.unwrap();
    assert_eq!(sequences(&take(&mut behind, 2).await), [3, 4]);
    assert_eq!(sequences(&take(&mut level, 1).await), [4]);
}

async fn an_id_is_stored_once_even_across_a_restart(mut bus: Bus) {
    let log = bus.open(WORK).await;
    assert_eq!(log.append(message(WORK, "a", "first")).await.unwrap(), Appended::New);
    assert_eq!(log.append(message(WORK, "a", "again")).await.unwrap(), Appended::Duplicate);
    let epoch = log.extent().await.unwrap().epoch;

    let log = bus.restart(log, WORK).await;
    assert_eq!(log.extent().await.unwrap().epoch, epoch);
    assert_eq!(log.append(message(WORK, "a", "again")).await.unwrap(), Appended::Duplicate);
    assert_eq!(log.append(message(WORK, "b", "second")).await.unwrap(), Appended::New);
    let entries = take(&mut log.read_after(0).await.unwrap(), 2).await;
    assert_eq!(
        entries.iter().map(|entry| &entry.message.payload[..]).collect::<Vec<_>>(),
        [&b"first"[..], b"second"]
    );
}

async fn an_id_is_known_after_its_message_is_released_and_the_log_restarts(mut bus: Bus) {
    let topic = Topic { max_bytes: 64 << 10, ..WORK };
    let (log, numbered) =
        (bus.open(topic).await, |number: u32| message(topic, &number.to_string(), vec![1; 4000]));
    for number in 1..=10 {
        log.append(numbered(number)).await.unwrap();
    }
    log.release(4).await.unwrap();
    log.release(9).await.unwrap();
    assert_eq!(log.extent().await.unwrap().first, 10);
    let log = bus.restart(log, topic).await;
    for number in 1..=10 {
        assert_eq!(log.append(numbered(number)).await.unwrap(), Appended::Duplicate, "{number}");
    }
    assert_eq!(log.append(numbered(11)).await.unwrap(), Appended::New);
}

async fn concurrent_writers_lose_nothing(bus: Bus) {
    let topic = Topic { max_bytes: 1 << 20, ..WORK };
    let log = bus.open(topic).await;
    let mut reader = log.read_after(0).await.unwrap();
    let appends = (0..1200).map(|n| log.append(message(topic, &(n / 2).to_string(), vec![7; 100])));
    let new =
        join_all(appends).await.into_iter().filter(|outcome| *outcome.as_ref().unwrap() == Appended::New);
    assert_eq!(new.count(), 600);
    assert_eq!(sequences(&take(&mut reader, 600).await), (1..=600).collect::<Vec<_>>());
}

async fn a_full_queue_refuses_until_it_is_released(bus: Bus) {
    let topic = Topic { max_bytes: 64 << 10, ..WORK };
    let log = bus.open(topic).await;
    let mut stored = 0;
    let refusal = loop {
        match log.append(message(topic, "", vec![1; 4000])).await {
            Ok(_) => stored += 1,
            Err(error) => break error,
        }
        assert!(stored <= 16);
    };
    assert!(matches!(refusal, Error::Full), "{refusal}");
    log.release(10).await.unwrap();
    log.append(message(topic, "", vec![1; 4000])).await.unwrap();
    assert_eq!(log.extent().await.unwrap().first, 11);
    let kept = take(&mut log.read_after(0).await.unwrap(), stored - 9).await;
    assert_eq!(sequences(&kept), (11..=stored as u64 + 1).collect::<Vec<_>>());
}

async fn a_full_history_drops_its_oldest(bus: Bus) {
    let topic = Topic { max_bytes: 64 << 10, retention: Retention::Age(Duration::from_secs(3600)), ..EVENTS };
    let log = bus.open(topic).await;
    for _ in 0..40 {
        log.append(message(topic, "", vec![1; 4000])).await.unwrap();
    }
    let extent = log.extent().await.unwrap();
    assert!(extent.first > 20 && extent.last == 40 && extent.bytes <= 64 << 10, "{extent:?}");
    assert_eq!(take(&mut log.read_after(0).await.unwrap(), 1).await[0].sequence, extent.first);
}

async fn the_largest_message_fits(bus: Bus) {
    let log = bus.open(WORK).await;
    log.append(message(WORK, "big", vec![3; MAX_PAYLOAD_BYTES]).checked().unwrap()).await.unwrap();
    assert_eq!(
        take(&mut log.read_after(0).await.unwrap(), 1).await[0].message.payload.len(),
        MAX_PAYLOAD_BYTES
    );
    assert!(message(WORK, "", vec![3; MAX_PAYLOAD_BYTES + 1]).checked().is_err());
}

#[tokio::test]
async fn a_torn_write_costs_the_embedded_bus_nothing_that_was_acknowledged() {
    for torn in [&[9u8, 0, 0][..], &[0; 64], &[4, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8]] {
        let directory = tempfile::tempdir().unwrap();
        EmbeddedLog::open(directory.path(), WORK, &crate::DamageLog::of(directory.path()))
            .unwrap()
            .append(message(WORK, "a", "whole"))
            .await
            .unwrap();
        let segment = directory.path().join("00000000000000000001.log");
        fs::File::options().append(true).open(segment).unwrap().write_all(torn).unwrap();

        let log = EmbeddedLog::open(directory.path(), WORK, &crate::DamageLog::of(directory.path())).unwrap();
        log.append(message(WORK, "b", "next")).await.unwrap();
        let entries = take(&mut log.read_after(0).await.unwrap(), 2).await;
        assert_eq!(entries.iter().map(|entry| entry.message.id.as_str()).collect::<Vec<_>>(), ["a", "b"]);
    }
}

/// Fills a queue, has a message refused three times, frees space, and sends the message twice more.
async fn assert_a_refused_message_is_stored_by_its_retry(log: &dyn Log) {
    let (resend, mut stored) = (async || log.append(message(WORK, "resent", vec![2; 4000])).await, 0);
    while log.append(message(WORK, "", vec![1; 4000])).await.is_ok() {
        stored += 1;
    }
    for _ in 0..3 {
        assert!(matches!(resend().await, Err(Error::Full)));
    }
    log.release(stored).await.unwrap();
    assert_eq!([resend().await.unwrap(), resend().await.unwrap()], [Appended::New, Appended::Duplicate]);
    let extent = log.extent().await.unwrap();
    let entries = take(&mut log.read_after(0).await.unwrap(), 1).await;
    assert_eq!((&*entries[0].message.id, extent.last - extent.first), ("resent", 0));
}

#[tokio::test]
async fn a_cluster_stores_a_refused_message_at_its_retry() {
    let cluster = NatsServer::cluster();
    let config = NatsConfig { copies: 3, ..cluster[0].url.clone().into() };
    let (nats, started) = (config.connect().await.unwrap(), std::time::Instant::now());
    let log = loop {
        match JetStreamLog::open(&nats, Topic { max_bytes: 64 << 10, ..WORK }).await {
            Ok(log) => break log,
            Err(error) => assert!(started.elapsed() < TEST_TIMEOUT, "{error}"),
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    };
    assert_a_refused_message_is_stored_by_its_retry(&log).await;
}

/// A relay in front of a real stream imitates a cluster of NATS 2.10. It records each id with the sequence 0 before the
/// stream has stored the message, and keeps that record if the stream refuses the message.
#[tokio::test]
async fn a_duplicate_with_the_sequence_0_is_not_taken_as_stored() {
    use async_nats::jetstream::stream::{Config, DiscardPolicy};
    let server = NatsServer::start();
    let (nats, subjects) = (server.connect().await, vec!["behind".into()]);
    let config = Config {
        name: WORK.name.into(),
        subjects,
        max_bytes: 64 << 10,
        discard: DiscardPolicy::New,
        ..Config::default()
    };
    nats.stream(config).await.unwrap();
    let client = nats.context.client();
    let mut published = client.subscribe("inquest.work.>").await.unwrap();
    tokio::spawn(async move {
        let mut noted = HashMap::<String, u64>::new();
        while let Some(message) = published.next().await {
            let headers = message.headers.unwrap();
            let id = headers.get("Nats-Msg-Id").map(ToString::to_string);
            let answer = match id.as_ref().and_then(|id| noted.get(id)) {
                Some(sequence) => format!(r#"{{"stream":"S","seq":{sequence},"duplicate":true}}"#).into(),
                None => {
                    let answer =
                        client.request_with_headers("behind", headers, message.payload).await.unwrap();
                    let ack: serde_json::Value = serde_json::from_slice(&answer.payload).unwrap();
                    noted.extend(id.map(|id| (id, ack["seq"].as_u64().unwrap_or(0))));
                    answer.payload
                }
            };
            client.publish(message.reply.unwrap(), answer).await.unwrap();
        }
    });
    assert_a_refused_message_is_stored_by_its_retry(&JetStreamLog::open(&nats, WORK).await.unwrap()).await;
}

#[tokio::test]
async fn ids_are_saved_when_the_last_released_message_has_been_deleted() {
    let mut server = NatsServer::start();
    let nats = server.connect().await;
    let log = JetStreamLog::open(&nats, WORK).await.unwrap();
    for id in ["a", "b"] {
        log.append(message(WORK, id, "x")).await.unwrap();
    }
    nats.context.get_stream(WORK.name).await.unwrap().delete_message(2).await.unwrap();
    log.release(2).await.unwrap();
    server.restart();
    let log = JetStreamLog::open(&server.connect().await, WORK).await.unwrap();
    assert_eq!(log.append(message(WORK, "a", "x")).await.unwrap(), Appended::Duplicate);
}
