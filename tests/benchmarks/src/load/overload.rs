//! Sends a server ten times the load that it can handle. The load generator runs on the same machine, so the server is
//! throttled: it is stopped for 95 ms of every 100 ms.

use std::{
    error::Error,
    path::Path,
    process::{Child, Command},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, future::join_all, stream};
use inquest_platform::testing::NatsServer;
use inquest_proto::v1::ingest_service_client::IngestServiceClient;
use tonic::Code;

use super::fleet::{Failure, Fleet};
use super::subject::Subject;
use super::{send, usage};

const BUGS: u64 = 1000;
const PROBE_REPORTS: u64 = 5000;
const FACTOR: f64 = 10.0;
const FLOOD_TIME: Duration = Duration::from_secs(60);
const CONNECTIONS: usize = 200;
const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
const THROTTLE: &str = "while kill -STOP $0; do sleep 0.095; kill -CONT $0; sleep 0.005; done";

struct Throttle(Child, u32);

pub(super) async fn run(inquest: &Path) -> Result<()> {
    for nats in [None, Some(NatsServer::start())] {
        println!("{}:", if nats.is_some() { "Over NATS" } else { "On the embedded bus" });
        flood(&Subject::start(inquest, nats.as_ref())?).await?;
    }
    Ok(())
}

async fn flood(subject: &Subject) -> Result<()> {
    let (fleet, server) = (Fleet { reports: 1_000_000, bugs: BUGS }, subject.server.process_id());
    let mut failures: Vec<Failure> =
        (0..PROBE_REPORTS).map(|number| fleet.failure_among(number, BUGS)).collect();
    let throttle = Throttle(Command::new("sh").args(["-c", THROTTLE, &server.to_string()]).spawn()?, server);
    let connections = (0..CONNECTIONS).map(|_| subject.server.connect()).collect::<Result<Vec<_>>>()?;
    let submit = |number: usize, failure| {
        let mut client = IngestServiceClient::new(connections[number % CONNECTIONS].clone());
        async move { client.submit_report(send::request(failure, Failure::report)).await.map(drop) }
    };
    let started = Instant::now();
    let probes = stream::iter(failures.iter().enumerate()).map(|(number, failure)| submit(number, *failure));
    probes.buffer_unordered(CONNECTIONS).try_collect::<()>().await?;
    send::wait_until_counted(&subject.connection, failures.len()).await?;
    let sustained = PROBE_REPORTS as f64 / started.elapsed().as_secs_f64();

    let (started, mut calls) = (Instant::now(), Vec::new());
    while started.elapsed() < FLOOD_TIME {
        while (calls.len() as f64) < FACTOR * sustained * started.elapsed().min(FLOOD_TIME).as_secs_f64() {
            let failure = fleet.failure_among(failures.len() as u64, BUGS);
            let call = submit(calls.len(), failure);
            calls.push(tokio::spawn(
                async move { (failure, tokio::time::timeout(CLIENT_TIMEOUT, call).await) },
            ));
            failures.push(failure);
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    let (offered, mut unsent, mut refused) = (calls.len(), Vec::new(), 0);
    for outcome in join_all(calls).await {
        match outcome? {
            (_, Ok(Ok(()))) => {}
            // A transport error: the connection closes when its ping is not answered in time.
            (failure, Ok(Err(status))) if status.source().is_some() => unsent.push(failure),
            (failure, Ok(Err(status))) => {
                ensure!(matches!(status.code(), Code::ResourceExhausted | Code::Unavailable), "{status}");
                refused += 1;
                unsent.push(failure);
            }
            (failure, Err(_)) => unsent.push(failure),
        }
    }
    println!(
        "  sustains {sustained:.0} a second; of {offered} in {FLOOD_TIME:?}, {} were accepted, {refused} told to retry and {} timed out",
        offered - unsent.len(),
        unsent.len() - refused
    );
    println!("  peak memory {} MiB", usage::memory(server, "VmHWM")?);

    drop(throttle);
    let started = Instant::now();
    send::reports(&subject.connection, unsent, Failure::report).await?;
    send::wait_until_counted(&subject.connection, failures.len()).await?;
    println!("  at full speed again, all were sent and counted within {:.0?}", started.elapsed());
    send::check_counts(&subject.connection, failures.iter()).await
}

impl Drop for Throttle {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
        let _ = Command::new("sh").args(["-c", "kill -CONT $0", &self.1.to_string()]).status();
    }
}
