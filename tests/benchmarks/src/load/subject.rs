//! A server under load, and the measurement of its throughput.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use inquest_platform::{Connection, testing::NatsServer};
use inquest_proto::v1::list_buckets_request::Order;
use inquest_proto::v1::{BucketFilter, ListBucketsRequest, bucket_service_client::BucketServiceClient};

use super::fleet::{self, Failure, Fleet};
use super::{http, send, usage};
use crate::server::Server;

const REPORTS_PER_BUG: u64 = 10;
const SETTLING_TIME: Duration = Duration::from_secs(15);
/// Crash keys come from this many of the most frequent bugs. After the warm-up, their buckets have enough samples.
const CRASH_KEY_BUGS: u64 = 1000;
const WARM_UP_FAILURES: u64 = 100_000;
const WARM_UP_ROUNDS: u64 = 10;

/// A server under load.
pub(super) struct Subject {
    pub(super) server: Server,
    pub(super) connection: Connection,
    /// The name and id of each process whose CPU time is measured.
    processes: Vec<(&'static str, u32)>,
}

impl Subject {
    pub(super) fn start(inquest: &Path, nats: Option<&NatsServer>) -> Result<Self> {
        Self::of(Server::start(inquest, nats.map(|nats| nats.url.as_str()))?, nats)
    }

    pub(super) fn of(server: Server, nats: Option<&NatsServer>) -> Result<Self> {
        let mut processes = vec![("generator", std::process::id()), ("server", server.process_id())];
        processes.extend(nats.map(|nats| ("NATS", nats.process_id())));
        Ok(Self { connection: server.connect()?, server, processes })
    }

    pub(super) async fn idle_memory(&self) -> Result<u64> {
        tokio::time::sleep(SETTLING_TIME).await;
        usage::memory(self.server.process_id(), "VmRSS")
    }

    /// Sends `count` reports, prints the measurements, and returns the reports per second.
    pub(super) async fn measure_reports(&self, count: u64) -> Result<f64> {
        let failures = failures(count);
        let work = async {
            let retries = send::reports(&self.connection, failures.clone(), Failure::report).await?;
            send::wait_until_counted(&self.connection, failures.len()).await.map(|()| retries)
        };
        let what = format!("reports of {} bytes in {} buckets", fleet::REPORT_BYTES, count / REPORTS_PER_BUG);
        let (rate, retries) = measure(&what, count, &self.processes, work).await?;
        send::check_counts(&self.connection, failures.iter()).await?;
        let (memory, data) = (usage::memory(self.server.process_id(), "VmHWM")?, self.server.data());
        let [all, bus, samples, bucket, archives] =
            ["", "bus", "bucket/archives/samples", "bucket", "bucket/archives"]
                .map(|part| usage::disk(&data.join(part)) >> 20);
        println!("  every bucket's count is exact; {retries} were told to retry");
        println!(
            "  peak memory {memory} MiB; disk {all} MiB, of which the bus has {bus}, samples {samples} \
             and the records of buckets {}",
            bucket - archives
        );
        Ok(rate)
    }

    pub(super) async fn measure_envelopes(&self, count: u64) -> Result<()> {
        let (failures, dsn) = (failures(count), http::Dsn::parse(self.server.dsn())?);
        let work = async {
            let retries = http::envelopes(&dsn, &failures).await?;
            send::wait_until_counted(&self.connection, failures.len()).await.map(|()| retries)
        };
        let sample = &failures[..1000];
        let bytes = sample.iter().map(|failure| failure.envelope().len()).sum::<usize>() / sample.len();
        let what = format!("envelopes of {bytes} bytes in {} buckets", count / REPORTS_PER_BUG);
        let (_, retries) = measure(&what, count, &self.processes, work).await?;
        send::check_counts(&self.connection, failures.iter()).await?;
        println!("  every bucket's count is exact; {retries} were told to retry");
        println!("  peak memory {} MiB", usage::memory(self.server.process_id(), "VmHWM")?);
        Ok(())
    }

    pub(super) async fn measure_crash_keys(&self, count: u64) -> Result<()> {
        let fleet = Fleet { reports: count, bugs: CRASH_KEY_BUGS };
        let warm_up = WARM_UP_FAILURES.min(count);
        let failures: Vec<Failure> =
            (0..warm_up + count).map(|number| fleet.failure_among(number, CRASH_KEY_BUGS)).collect();
        let (first, measured) = failures.split_at(warm_up as usize);
        let mut sent = 0;
        for round in first.chunks((warm_up / WARM_UP_ROUNDS) as usize) {
            send::labels(&self.connection, round).await?;
            sent += round.len();
            send::wait_until_counted(&self.connection, sent).await?;
        }
        let work = async {
            let asked = send::labels(&self.connection, measured).await?;
            send::wait_until_counted(&self.connection, failures.len()).await.map(|()| asked)
        };
        let (_, asked) =
            measure(&format!("crash keys of {CRASH_KEY_BUGS} buckets"), count, &self.processes, work).await?;
        send::check_counts(&self.connection, failures.iter()).await?;
        println!(
            "  every bucket's count is exact; {asked} were asked for their reports, and sent them in that time"
        );
        Ok(())
    }

    pub(super) async fn time_page(&self, order: Order, filter: Option<BucketFilter>) -> Result<Duration> {
        let request = ListBucketsRequest {
            parent: send::ALL_PROGRAMS.into(),
            order: order.into(),
            filter,
            ..Default::default()
        };
        let started = Instant::now();
        let page = BucketServiceClient::new(self.connection.clone()).list_buckets(request).await?;
        ensure!(!page.get_ref().buckets.is_empty(), "a page of buckets is empty");
        Ok(started.elapsed())
    }
}

pub(super) fn failures(reports: u64) -> Vec<Failure> {
    let fleet = Fleet { reports, bugs: reports / REPORTS_PER_BUG };
    (0..reports).map(|number| fleet.failure(number)).collect()
}

/// Runs `work`, and prints its rate and the CPU time for each of its `count` items. Returns the rate and the result of
/// `work`.
pub(super) async fn measure<T>(
    what: &str,
    count: u64,
    processes: &[(&str, u32)],
    work: impl Future<Output = Result<T>>,
) -> Result<(f64, T)> {
    let cpu_times = || processes.iter().map(|(_, id)| usage::cpu_time(*id)).collect::<Result<Vec<_>>>();
    let (before, started) = (cpu_times()?, Instant::now());
    let value = work.await?;
    let (elapsed, after) = (started.elapsed(), cpu_times()?);
    let each: Vec<String> = (processes.iter().zip(after.into_iter().zip(before)))
        .map(|((name, _), (after, before))| {
            format!("{name} {:.1} µs", (after - before).as_secs_f64() * 1e6 / count as f64)
        })
        .collect();
    let rate = count as f64 / elapsed.as_secs_f64();
    println!(
        "{count} {what}: {rate:.0} per second, for {elapsed:.1?}\n  CPU time for each: {}",
        each.join(", ")
    );
    Ok((rate, value))
}
