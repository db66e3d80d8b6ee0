//! Tests the store's transactions, scans and watches.

use futures_util::StreamExt;
use inquest_proto::names::Programs;

use super::{TestEnv, ledger};
use crate::Key;

#[tokio::test]
async fn a_transaction_sees_its_own_writes_and_nobody_else_does() {
    let env = TestEnv::embedded();
    let (_running, store) = env.start().await;
    let key = |id| Key::new(&ledger(), "t").text(id);
    let mut txn = store.begin().await;
    txn.put(key("a"), &1u32);
    txn.put(key("b"), &2u32);
    txn.commit().await.unwrap();

    let mut txn = store.begin().await;
    txn.delete(key("a"));
    txn.put(key("c"), &3u32);
    assert_eq!(txn.scan::<u32>(&Key::new(&ledger(), "t")).unwrap(), [(key("b"), 2), (key("c"), 3)]);
    assert_eq!(store.get::<u32>(&key("c")).unwrap(), None);
    drop(txn);
    assert_eq!(store.get::<u32>(&key("a")).unwrap(), Some(1));
}

#[tokio::test]
async fn scans_keep_programs_and_projects_apart() {
    let env = TestEnv::embedded();
    let (_running, store) = env.start().await;
    let mut txn = store.begin().await;
    for name in ["shop/programs/ledger", "shop/programs/ledger2", "shop2/programs/ledger"] {
        let program = inquest_proto::names::ProgramName::parse(&format!("projects/{name}")).unwrap();
        txn.put(Key::new(&program, "t").text("x"), &name.to_owned());
        txn.put(Key::new(&program, "t2").text("x"), &name.to_owned());
    }
    txn.commit().await.unwrap();
    let count = |programs: Programs| store.scan_programs::<String>(&programs, "t").count();
    assert_eq!(count(Programs::One(ledger())), 1);
    assert_eq!(count(Programs::All(ledger().project().clone())), 2);
    assert_eq!(store.scan_table::<String>("t").count(), 3);
}

#[tokio::test]
async fn a_watch_ends_with_the_last_change() {
    let env = TestEnv::embedded();
    let (_running, store) = env.start().await;
    let key = Key::new(&ledger(), "t");
    let set = async |value: u32| {
        let mut txn = store.begin().await;
        txn.put(key.clone(), &value);
        txn.commit().await.unwrap();
    };
    set(1).await;
    let mut watch = store.watch::<u32>(key.clone(), |value| *value == 2);
    assert_eq!(watch.next().await.unwrap().unwrap(), 1);
    let (next, ()) = tokio::join!(watch.next(), set(2));
    assert_eq!(next.unwrap().unwrap(), 2);
    assert!(watch.next().await.is_none());
}
