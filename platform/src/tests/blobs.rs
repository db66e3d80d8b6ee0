//! Tests that blobs keep their content, their project and their expiry.

use std::time::{Duration, SystemTime};

use inquest_proto::names::ProjectName;

use super::{TestEnv, ledger, on_both_buses};
use crate::Error;

const HOUR: Duration = Duration::from_secs(3600);

on_both_buses!(
    content_of_any_size_comes_back,
    another_project_sees_nothing,
    the_latest_expiry_applies,
    a_blob_can_be_extended_or_deleted
);

async fn content_of_any_size_comes_back(env: TestEnv) {
    let (running, _) = env.start().await;
    let (blobs, program) = (running.platform.blobs(), ledger());
    for size in [0, 1, 3 << 20] {
        let content: Vec<u8> = (0..size).map(|at| (at % 251) as u8).collect();
        let blob = blobs.put(program.project(), content.clone(), HOUR).await.unwrap();
        assert_eq!(blobs.get(program.project(), &blob).await.unwrap(), content);
    }
}

async fn another_project_sees_nothing(env: TestEnv) {
    let (running, _) = env.start().await;
    let (blobs, other) = (running.platform.blobs(), ProjectName::new("other").unwrap());
    let mut blob = blobs.put(ledger().project(), "secret", HOUR).await.unwrap();
    assert!(matches!(blobs.get(&other, &blob).await, Err(Error::BlobMissing(_))));
    blob.name = blob.name.replace("projects/shop", "projects/other");
    assert!(matches!(blobs.get(&other, &blob).await, Err(Error::BlobMissing(_))));
}

async fn the_latest_expiry_applies(env: TestEnv) {
    let (running, _) = env.start().await;
    let (blobs, program) = (running.platform.blobs(), ledger());
    let short = blobs.put(program.project(), "short", HOUR).await.unwrap();
    let long = blobs.put(program.project(), "long", HOUR).await.unwrap();
    for lifetime in [5 * HOUR, HOUR] {
        blobs.put(program.project(), "long", lifetime).await.unwrap();
    }
    blobs.sweep(SystemTime::now() + 2 * HOUR).await.unwrap();
    assert!(matches!(blobs.get(program.project(), &short).await, Err(Error::BlobMissing(_))));
    assert_eq!(blobs.get(program.project(), &long).await.unwrap(), "long");

    blobs.put(program.project(), "short", HOUR).await.unwrap();
    assert_eq!(blobs.get(program.project(), &short).await.unwrap(), "short");
}

async fn a_blob_can_be_extended_or_deleted(env: TestEnv) {
    let (running, _) = env.start().await;
    let (blobs, program) = (running.platform.blobs(), ledger());
    let blob = blobs.put(program.project(), "kept", HOUR).await.unwrap();
    blobs.extend(program.project(), &blob, 5 * HOUR).await.unwrap();
    blobs.sweep(SystemTime::now() + 2 * HOUR).await.unwrap();
    assert_eq!(blobs.get(program.project(), &blob).await.unwrap(), "kept");

    blobs.delete(program.project(), &blob).await.unwrap();
    assert!(matches!(blobs.extend(program.project(), &blob, HOUR).await, Err(Error::BlobMissing(_))));
}
