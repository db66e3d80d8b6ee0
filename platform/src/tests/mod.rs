//! Tests the platform through the API that services use. Most tests run both embedded and on a real NATS server.

mod blobs;
mod connections;
mod delivery;
mod erasure;
mod serving;
mod storage;
mod tasks;

use std::time::{Duration, Instant};

use inquest_proto::{
    names::ProgramName,
    v1::{Bucket, BucketCreated, event::Data},
};
use tempfile::TempDir;

use crate::{
    Running, Server, ServerConfig, Store,
    testing::{NatsServer, TEST_TIMEOUT},
};

/// A data directory for test servers, and optionally a NATS server.
struct TestEnv {
    data: TempDir,
    nats: Option<NatsServer>,
}

impl TestEnv {
    fn embedded() -> Self {
        Self { data: tempfile::tempdir().unwrap(), nats: None }
    }

    fn on_nats() -> Self {
        Self { nats: Some(NatsServer::start()), ..Self::embedded() }
    }

    async fn bind(&self, name: &str) -> Server {
        let nats = self.nats.as_ref().map(|server| server.url.clone().into());
        let config =
            ServerConfig { name: name.into(), nats, ..ServerConfig::embedded(self.data.path().join(name)) };
        Server::bind(config).await.unwrap()
    }

    async fn start(&self) -> (Running, Store) {
        let server = self.bind("only").await;
        let store = server.host("service", 1).unwrap().unwrap();
        (server.serve().await.unwrap(), store)
    }
}

macro_rules! on_both_buses {
    ($($test:ident),* $(,)?) => {
        mod embedded {
            $(#[tokio::test(flavor = "multi_thread")] async fn $test() { super::$test(super::TestEnv::embedded()).await })*
        }
        mod jetstream {
            $(#[tokio::test(flavor = "multi_thread")] async fn $test() { super::$test(super::TestEnv::on_nats()).await })*
        }
    };
}
use on_both_buses;

pub(crate) fn ledger() -> ProgramName {
    ProgramName::parse("projects/shop/programs/ledger").unwrap()
}

fn bucket_created(program: &ProgramName, id: &str) -> Data {
    Data::BucketCreated(BucketCreated {
        bucket: Some(Bucket { name: program.child("buckets", id), ..Bucket::default() }),
    })
}

async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < TEST_TIMEOUT, "the condition never became true");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
