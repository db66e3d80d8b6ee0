//! Tests that tasks run until they are finished or cancelled.

use tokio::sync::mpsc;
use tonic::Status;

use super::{TestEnv, eventually, ledger};
use crate::{Key, Store, Task, TaskQueue, consume::DeadLetter};

const QUEUE: TaskQueue<String> = TaskQueue::new("tasks").on_giving_up(|txn, input, reason| {
    txn.put(Key::new(&ledger(), "given-up"), &format!("{input}: {reason}"));
    Ok(())
});

async fn enqueue(store: &Store, id: &str, input: &str) {
    let mut txn = store.begin().await;
    QUEUE.enqueue(&mut txn, &ledger(), id, &input.to_owned()).unwrap();
    txn.commit().await.unwrap();
}

async fn finish(store: Store, task: Task<String>) -> Result<(), Status> {
    let mut txn = store.begin().await;
    if task.finish(&mut txn)? {
        let key = Key::new(&ledger(), "done");
        let so_far: String = txn.get(&key)?.unwrap_or_default();
        txn.put(key, &format!("{so_far}{}{} ", task.input, task.attempt));
    }
    Ok(txn.commit().await?)
}

fn done(store: &Store) -> String {
    store.get(&Key::new(&ledger(), "done")).unwrap().unwrap_or_default()
}

#[tokio::test]
async fn tasks_run_oldest_first_and_again_after_an_error() {
    let env = TestEnv::embedded();
    let (running, store) = env.start().await;
    for input in ["z", "flaky", "panic", "a"] {
        enqueue(&store, input, input).await;
    }
    let shared = store.clone();
    running.platform.run_tasks(&store, &QUEUE, 1, move |task| {
        let store = shared.clone();
        async move {
            assert_ne!(task.input, "panic");
            if task.input == "flaky" && task.attempt < 3 {
                return Err(Status::unavailable("not yet"));
            }
            finish(store, task).await
        }
    });
    eventually(async || done(&store) == "z1 flaky3 a1 ").await;
    assert_eq!(store.scan::<DeadLetter>(&DeadLetter::table()).count(), 1);
    let given_up: Option<String> = store.get(&Key::new(&ledger(), "given-up")).unwrap();
    assert_eq!(given_up.unwrap(), "panic: its worker panicked or did not finish it");
}

#[tokio::test]
async fn a_task_that_is_replaced_stores_nothing_and_one_that_is_stopped_runs_again() {
    let env = TestEnv::embedded();
    let (running, store) = env.start().await;
    let (sender, mut received) = mpsc::unbounded_channel();
    let shared = store.clone();
    running.platform.run_tasks(&store, &QUEUE, 1, move |task| {
        let (store, sender) = (shared.clone(), sender.clone());
        async move {
            sender.send(format!("{} started", task.input)).unwrap();
            task.stop.cancelled().await;
            sender.send(format!("cancelled: {}", task.cancelled.is_cancelled())).unwrap();
            finish(store, task).await
        }
    });
    enqueue(&store, "id", "old").await;
    assert_eq!(received.recv().await.unwrap(), "old started");
    enqueue(&store, "id", "new").await;
    assert_eq!(received.recv().await.unwrap(), "cancelled: true");
    assert_eq!(received.recv().await.unwrap(), "new started");
    running.shutdown().await.unwrap();
    assert_eq!(received.recv().await.unwrap(), "cancelled: false");
    assert_eq!(done(&store), "");
    drop(store);

    let (running, store) = env.start().await;
    let shared = store.clone();
    running.platform.run_tasks(&store, &QUEUE, 1, move |task| finish(shared.clone(), task));
    eventually(async || done(&store) == "new1 ").await;
}

#[tokio::test]
async fn work_waits_on_the_bus_while_its_queue_is_full() {
    let env = TestEnv::embedded();
    let (running, store) = env.start().await;
    let (platform, shared) = (&running.platform, store.clone());
    enqueue(&store, "a", "first").await;
    platform.consume_work_in_groups(&store, Some(QUEUE.backlog(1)), move |txn, group| {
        let (id, _) = group.take::<String>()?.unwrap();
        QUEUE.enqueue(txn, &ledger(), &id, &format!("after {}", done(&shared)))
    });
    platform.submit_work(&ledger(), "", &"b".to_owned()).await.unwrap();
    // Give a faulty consumer time to handle the message too early.
    tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    let shared = store.clone();
    platform.run_tasks(&store, &QUEUE, 1, move |task| finish(shared.clone(), task));
    eventually(async || done(&store) == "first1 after first1 1 ").await;
}
