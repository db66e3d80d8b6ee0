//! Tests that messages take effect once and in order, despite restarts and duplicates.

use std::{fs, path::Path, process::Command};

use inquest_proto::names::id_of;

use super::{TestEnv, bucket_created, eventually, ledger, on_both_buses};
use crate::{
    Error, Key, NatsConfig, Platform, Replica, Result, Server, ServerConfig, Store, Txn,
    bus::{EVENTS, Message, WORK},
    consume::DeadLetter,
    outbox,
    replica::partition,
    testing::{Events, NatsServer, publish},
};

on_both_buses!(
    work_takes_effect_once_across_a_restart,
    only_the_message_that_cannot_be_handled_becomes_a_dead_letter,
    an_event_that_is_published_again_is_skipped,
    only_committed_events_are_published,
    a_handler_of_groups_gets_what_it_left_in_its_next_transaction,
    advice_reaches_its_consumer_in_order,
    a_dead_letter_that_is_replayed_takes_effect_once,
);

fn seen_key() -> Key {
    Key::new(&ledger(), "seen")
}

fn seen(store: &Store) -> String {
    store.get(&seen_key()).unwrap().unwrap_or_default()
}

fn note(txn: &mut Txn, text: &str) -> Result<()> {
    let so_far: String = txn.get(&seen_key())?.unwrap_or_default();
    txn.put(seen_key(), &(so_far + text));
    Ok(())
}

fn note_work(platform: &Platform, store: &Store) {
    platform.consume_work(store, |txn, text: String| {
        note(txn, &text)?;
        assert_ne!(text, "panic");
        if text == "error" { Err(Error::Invalid("refused".into())) } else { Ok(()) }
    });
}

async fn submit(platform: &Platform, texts: &[&str]) {
    for text in texts {
        platform.submit_work(&ledger(), "", &(*text).to_owned()).await.unwrap();
    }
}

async fn work_takes_effect_once_across_a_restart(env: TestEnv) {
    let (running, store) = env.start().await;
    submit(&running.platform, &["a"]).await;
    note_work(&running.platform, &store);
    submit(&running.platform, &["b"]).await;
    eventually(async || seen(&store) == "ab").await;
    running.shutdown().await.unwrap();
    drop(store);

    let (running, store) = env.start().await;
    submit(&running.platform, &["c"]).await;
    note_work(&running.platform, &store);
    eventually(async || seen(&store).ends_with('c')).await;
    assert_eq!(seen(&store), "abc");
}

async fn only_the_message_that_cannot_be_handled_becomes_a_dead_letter(env: TestEnv) {
    let (running, store) = env.start().await;
    submit(&running.platform, &["a", "error", "b", "panic"]).await;
    let garbage =
        Message { subject: "inquest.work.1".into(), payload: vec![0xff; 9].into(), ..Message::default() };
    running.platform.log(WORK).append(garbage).await.unwrap();
    submit(&running.platform, &["c"]).await;
    note_work(&running.platform, &store);
    eventually(async || seen(&store).ends_with('c')).await;
    assert_eq!(seen(&store), "abc");
    let letters: Vec<_> =
        store.scan::<DeadLetter>(&DeadLetter::table()).map(|entry| entry.unwrap().1).collect();
    assert_eq!(letters.len(), 3);
    assert_eq!(letters[0].reason, "refused");
    assert_eq!(letters[2].message.payload, vec![0xff; 9]);
}

async fn an_event_that_is_published_again_is_skipped(env: TestEnv) {
    let (running, store) = env.start().await;
    // The third message has an old number but an id that the bus has not seen, as when an outbox publishes a message
    // again after a long time.
    for (number, id) in [(2, "a"), (3, "b"), (1, "x"), (4, "c")] {
        let message =
            outbox::message(outbox::event_id("run", number), bucket_created(&ledger(), id)).unwrap();
        running.platform.log(EVENTS).append(message).await.unwrap();
    }
    running.platform.consume_events(&store, |txn, data| note(txn, &id_of(data.resource())));
    eventually(async || seen(&store).ends_with('c')).await;
    assert_eq!(seen(&store), "abc");
}

async fn only_committed_events_are_published(env: TestEnv) {
    let (running, store) = env.start().await;
    store.begin().await.emit(bucket_created(&ledger(), "dropped")).unwrap();
    let mut txn = store.begin().await;
    txn.emit(bucket_created(&ledger(), "a")).unwrap();
    txn.emit(bucket_created(&ledger(), "b")).unwrap();
    txn.commit().await.unwrap();
    let mut events = Events::of(&running.platform, "shop").await;
    for id in ["a", "b"] {
        assert_eq!(id_of(events.next("bucket.created").await.resource()), id);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn consumers_and_outboxes_outlast_a_restart_of_nats() {
    let mut env = TestEnv::on_nats();
    let (running, store) = env.start().await;
    running.platform.consume_events(&store, |txn, data| note(txn, &id_of(data.resource())));
    publish(&running.platform, bucket_created(&ledger(), "a")).await;
    eventually(async || seen(&store) == "a").await;

    env.nats.as_mut().unwrap().restart();
    let mut txn = store.begin().await;
    txn.emit(bucket_created(&ledger(), "b")).unwrap();
    txn.commit().await.unwrap();
    eventually(async || seen(&store).ends_with('b')).await;
    assert_eq!(seen(&store), "ab");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_service_that_moves_to_another_bus_reads_it_from_the_start() {
    let mut env = TestEnv::embedded();
    let (running, store) = env.start().await;
    note_work(&running.platform, &store);
    submit(&running.platform, &["a", "b"]).await;
    eventually(async || seen(&store) == "ab").await;
    running.shutdown().await.unwrap();
    drop(store);

    env.nats = TestEnv::on_nats().nats;
    let (running, store) = env.start().await;
    submit(&running.platform, &["c", "d", "e"]).await;
    note_work(&running.platform, &store);
    eventually(async || seen(&store).ends_with('e')).await;
    assert_eq!(seen(&store), "abcde");
}

async fn a_handler_of_groups_gets_what_it_left_in_its_next_transaction(env: TestEnv) {
    let (running, store) = env.start().await;
    submit(&running.platform, &["a", "b", "c", "d", "e"]).await;
    running.platform.consume_work_in_groups(&store, None, |txn, group| {
        for _ in 0..2 {
            note(txn, &group.take::<String>()?.unwrap_or_default().0)?;
        }
        note(txn, ",")
    });
    eventually(async || seen(&store).contains('e')).await;
    assert_eq!(seen(&store).replace(',', ""), "abcde");
    assert!(seen(&store).split(',').all(|taken| taken.len() <= 2), "{}", seen(&store));
}

#[tokio::test(flavor = "multi_thread")]
async fn prepared_messages_are_handled_once_and_in_order_beside_one_that_fails() {
    let env = TestEnv::embedded();
    let (running, store) = env.start().await;
    let texts: Vec<String> = (0..200).map(|number| format!("{number} ")).collect();
    submit(&running.platform, &texts.iter().map(String::as_str).collect::<Vec<_>>()).await;
    running.platform.consume_work_in_groups(&store, None, |txn, group| {
        let prepare = |text: String| match text.as_str() {
            "170 " => Err(crate::Error::Invalid("unreadable".into())),
            _ => Ok(text),
        };
        group.take_prepared(prepare, |text, _| note(txn, &text).map(|()| text != "70 "))
    });
    eventually(async || seen(&store).ends_with("199 ")).await;
    assert_eq!(seen(&store), texts.concat().replace("170 ", ""));
}

async fn advice_reaches_its_consumer_in_order(env: TestEnv) {
    let (running, store) = env.start().await;
    let mut txn = store.begin().await;
    for text in ["a", "b"] {
        txn.advise(&ledger(), &text.to_owned()).unwrap();
        txn.emit(bucket_created(&ledger(), "x")).unwrap();
    }
    txn.commit().await.unwrap();
    running.platform.consume_events(&store, |txn, _| note(txn, "."));
    eventually(async || seen(&store) == "..").await;
    running.platform.consume_advice(&store, |txn, text: String| note(txn, &text));
    eventually(async || seen(&store) == "..ab").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_repeated_or_skipped_when_nats_loses_the_end_of_its_log() {
    let copy = |from: &Path, to: &Path| {
        let _ = fs::remove_dir_all(to);
        assert!(Command::new("cp").arg("-a").args([from, to]).status().unwrap().success());
    };
    // Test with fewer and with more new messages than were lost.
    for (later, expected) in [(&["x"][..], "abcdx"), (&["v", "w", "x"], "abcdvwx")] {
        let (mut env, saved) = (TestEnv::on_nats(), tempfile::tempdir().unwrap());
        let (running, store) = env.start().await;
        note_work(&running.platform, &store);
        submit(&running.platform, &["a", "b"]).await;
        let nats = env.nats.as_mut().unwrap();
        let submit_when_back = async |text: &str| {
            let work = text.to_owned();
            eventually(async || running.platform.submit_work(&ledger(), text, &work).await.is_ok()).await;
        };
        nats.restart_after(|data| copy(&data.join("jetstream"), saved.path()));
        submit_when_back("c").await;
        submit_when_back("d").await;
        eventually(async || seen(&store).ends_with('d')).await;

        nats.restart_after(|data| copy(saved.path(), &data.join("jetstream")));
        for text in later {
            submit_when_back(text).await;
        }
        eventually(async || seen(&store).ends_with('x')).await;
        assert_eq!(seen(&store), expected);
    }
}

async fn a_dead_letter_that_is_replayed_takes_effect_once(env: TestEnv) {
    let (running, store) = env.start().await;
    running.platform.consume_events(&store, |txn, data| match id_of(data.resource()).as_str() {
        "early" if seen(txn.store()).is_empty() => Err(Error::Invalid("too soon".into())),
        id => note(txn, id),
    });
    for (number, id) in [(1, "early"), (2, "late")] {
        let message =
            outbox::message(outbox::event_id("run", number), bucket_created(&ledger(), id)).unwrap();
        running.platform.log(EVENTS).append(message).await.unwrap();
    }
    eventually(async || seen(&store) == "late").await;
    let (key, letter) = store.scan::<DeadLetter>(&DeadLetter::table()).next().unwrap().unwrap();
    let mut txn = store.begin().await;
    txn.delete(key);
    letter.replay(&mut txn).unwrap();
    txn.commit().await.unwrap();
    eventually(async || seen(&store) == "lateearly").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn replicas_divide_the_work_and_release_only_what_all_have_handled() {
    let env = TestEnv::on_nats();
    env.nats.as_ref().unwrap().size_work_stream(8 << 10).await;
    let start = async |ordinal| {
        let (nats, replica) =
            (Some(env.nats.as_ref().unwrap().url.clone().into()), Replica::new(ordinal, 2).unwrap());
        let config = ServerConfig {
            nats,
            replica,
            ..ServerConfig::embedded(env.data.path().join(ordinal.to_string()))
        };
        let server = Server::bind(config).await.unwrap();
        let store = server.host("service", 1).unwrap().unwrap();
        note_work(server.platform(), &store);
        (server.serve().await.unwrap(), store)
    };
    let ((running, first), mut expected) = (start(0).await, [String::new(), String::new()]);
    for letter in 'a'..='z' {
        let program = ledger().project().program(&letter.to_string()).unwrap();
        running.platform.submit_work(&program, "", &letter.to_string()).await.unwrap();
        expected[usize::from(partition(&program) % 2)].push(letter);
    }
    eventually(async || seen(&first) == expected[0]).await;
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
    let (_other, second) = start(1).await;
    eventually(async || seen(&second) == expected[1]).await;
    eventually(async || running.platform.log(WORK).extent().await.unwrap().first > 20).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_repeated_when_a_cluster_of_nats_changes_its_leaders() {
    let (mut cluster, data) = (NatsServer::cluster(), tempfile::tempdir().unwrap());
    let urls = cluster.each_ref().map(|server| server.url.as_str()).join(",");
    let nats = Some(NatsConfig { copies: 3, ..urls.into() });
    let server = Server::bind(ServerConfig { nats, ..ServerConfig::embedded(data.path()) }).await.unwrap();
    let (platform, store) = (server.platform(), server.host("service", 1).unwrap().unwrap());
    note_work(platform, &store);
    for (at, text) in ["a", "b", "c", "d"].map(str::to_owned).into_iter().enumerate() {
        eventually(async || platform.submit_work(&ledger(), &text, &text).await.is_ok()).await;
        eventually(async || seen(&store).ends_with(&text)).await;
        cluster.iter_mut().skip(at).take(1).for_each(NatsServer::restart);
    }
    assert_eq!(seen(&store), "abcd");
}
