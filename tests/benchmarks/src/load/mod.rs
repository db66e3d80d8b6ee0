//! Loads a fresh `inquest up` on loopback with a fleet's failures, until all are in their buckets.

pub(crate) mod fleet;
mod flood;
mod http;
mod jetstream;
mod overload;
mod programs;
pub(crate) mod send;
pub(crate) mod usage;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fleet::{Failure, Fleet};
use inquest_platform::{Connection, Engine, testing::NatsServer};
use inquest_proto::v1::list_buckets_request::Order;
use inquest_proto::v1::{BucketFilter, ListBucketsRequest, bucket_service_client::BucketServiceClient};

use crate::server::Server;

const REPORTS_PER_BUG: u64 = 10;
const SETTLING_TIME: Duration = Duration::from_secs(15);
const PAGE_TIMINGS: usize = 21;
/// Labels come from this many of the top bugs, which have had their samples after as many failures.
const LABELLED_BUGS: u64 = 1000;
const WARM_UP_FAILURES: u64 = 100_000;
const WARM_UP_ROUNDS: u64 = 10;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(value_enum)]
    scenario: Scenario,
    /// How many reports or labels to send [default: 1000000, but 100000 for `reports`, `envelopes` and `nats`]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1000..=20_000_000))]
    count: Option<u64>,
    /// How long `flood` lasts, in seconds
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..=300))]
    seconds: u64,
    /// The server's `--max-request-mib` for `flood`
    #[arg(long, default_value_t = 640, value_parser = clap::value_parser!(u16).range(32..=2048))]
    budget_mib: u16,
    /// What keeps the buckets in `scale`: fjall or sled
    #[arg(long, default_value_t = Engine::Fjall)]
    engine: Engine,
    /// The program to measure [default: the one beside this]
    #[arg(long)]
    inquest: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Scenario {
    /// 5 kB reports, of a tenth as many bugs
    Reports,
    /// The same failures as 5 kB Sentry envelopes, over HTTP
    Envelopes,
    /// One project floods the HTTP port with events, dumps and slow requests, while another sends a few events
    Flood,
    /// Labels, and the reports that are asked for
    Labels,
    /// The reports over NATS, and through bare JetStream
    Nats,
    /// The reports, after a run of a tenth of the size; then pages of buckets, and a restart
    Scale,
    /// Ten times the reports that a slowed server can take, over NATS too
    Overload,
    /// The cost of `stats programs`, at 8,000 programs and at four times as many
    Programs,
}

/// A server under load.
struct Subject {
    server: Server,
    connection: Connection,
    /// Whose CPU time is measured.
    processes: Vec<(&'static str, u32)>,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let inquest =
        args.inquest.map_or_else(|| std::env::current_exe().map(|it| it.with_file_name("inquest")), Ok)?;
    let count = |default| args.count.unwrap_or(default);
    // One thread leaves the rest of the machine to the server.
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        match args.scenario {
            Scenario::Reports => Subject::start(&inquest, None)?.take_reports(count(100_000)).await.map(drop),
            Scenario::Envelopes => Subject::start(&inquest, None)?.take_envelopes(count(100_000)).await,
            Scenario::Flood => {
                flood::run(&inquest, Duration::from_secs(args.seconds), args.budget_mib.into()).await
            }
            Scenario::Labels => Subject::start(&inquest, None)?.take_labels(count(1_000_000)).await,
            Scenario::Nats => nats(&inquest, count(100_000)).await,
            Scenario::Overload => overload::run(&inquest).await,
            Scenario::Scale => scale(&inquest, count(1_000_000), args.engine).await,
            Scenario::Programs => programs::run(&Subject::start(&inquest, None)?).await,
        }
    })
}

fn failures(reports: u64) -> Vec<Failure> {
    let fleet = Fleet { reports, bugs: reports / REPORTS_PER_BUG };
    (0..reports).map(|number| fleet.failure(number)).collect()
}

async fn nats(inquest: &Path, count: u64) -> Result<()> {
    let bare = {
        let (nats, failures) = (NatsServer::start(), failures(count));
        let processes = [("client", std::process::id()), ("NATS", nats.process_id())];
        measure(
            "messages through bare JetStream",
            count,
            &processes,
            jetstream::pass_through(&nats.url, &failures),
        )
        .await?
        .0
    };
    let nats = NatsServer::start();
    let rate = Subject::start(inquest, Some(&nats))?.take_reports(count).await?;
    println!("Inquest has {:.0}% of bare JetStream's rate.", 100.0 * rate / bare);
    Ok(())
}

async fn scale(inquest: &Path, count: u64, engine: Engine) -> Result<()> {
    let start = || Subject::of(Server::start_with(inquest, &["--bucket-engine", &engine.to_string()])?, None);
    let small = start()?.take_reports(count / 10).await?;
    let started = Instant::now();
    let mut subject = start()?;
    let ready = started.elapsed();
    println!("Empty: ready in {ready:.1?}, and idle in {} MiB", subject.idle_memory().await?);
    let rate = subject.take_reports(count).await?;
    println!("The rate is {:.0}% of that at a tenth of the size.", 100.0 * rate / small);

    let all = BucketFilter::default;
    let hour_ago =
        Some(inquest_proto::time::timestamp(std::time::SystemTime::now() - Duration::from_secs(3600)));
    let recent = || BucketFilter { environment: "production".into(), start_time: hour_ago, ..all() };
    let attributes = [("region".to_owned(), "eu-west".to_owned())].into();
    for (what, order, filter) in [
        ("hits", Order::Hits, all()),
        ("users", Order::Users, all()),
        (
            "a search",
            Order::Hits,
            BucketFilter { text: "merge_ row".into(), version: "4.2.0".into(), ..all() },
        ),
        ("hits in an environment and a period", Order::Hits, recent()),
        ("users in an environment and a period", Order::Users, recent()),
        ("an attribute", Order::Hits, BucketFilter { attributes, ..all() }),
        ("a user", Order::Hits, BucketFilter { user: "user-1".into(), ..all() }),
    ] {
        let mut times = Vec::new();
        for _ in 0..PAGE_TIMINGS {
            times.push(subject.time_page(order, Some(filter.clone())).await?);
        }
        times.sort();
        println!(
            "A page of top buckets by {what}: median {:.1?}, slowest {:.1?}",
            times[PAGE_TIMINGS / 2],
            times[PAGE_TIMINGS - 1]
        );
    }
    println!("Peak memory, with those pages: {} MiB", usage::memory(subject.server.process_id(), "VmHWM")?);

    println!("Idle afterwards in {} MiB", subject.idle_memory().await?);
    let killed = Instant::now();
    subject.server.restart()?;
    let ready = killed.elapsed();
    subject.connection = subject.server.connect()?;
    subject.time_page(Order::Hits, None).await?;
    let memory = usage::memory(subject.server.process_id(), "VmRSS")?;
    println!(
        "After SIGKILL: ready in {ready:.1?}, the first page after {:.1?}, in {memory} MiB",
        killed.elapsed()
    );
    send::check_counts(&subject.connection, failures(count).iter()).await
}

impl Subject {
    fn start(inquest: &Path, nats: Option<&NatsServer>) -> Result<Self> {
        Self::of(Server::start(inquest, nats.map(|nats| nats.url.as_str()))?, nats)
    }

    fn of(server: Server, nats: Option<&NatsServer>) -> Result<Self> {
        let mut processes = vec![("generator", std::process::id()), ("server", server.process_id())];
        processes.extend(nats.map(|nats| ("NATS", nats.process_id())));
        Ok(Self { connection: server.connect()?, server, processes })
    }

    async fn idle_memory(&self) -> Result<u64> {
        tokio::time::sleep(SETTLING_TIME).await;
        usage::memory(self.server.process_id(), "VmRSS")
    }

    /// Gives the rate.
    async fn take_reports(&self, count: u64) -> Result<f64> {
        let failures = failures(count);
        let work = async {
            let retries = send::reports(&self.connection, failures.clone(), Failure::report).await?;
            send::until_counted(&self.connection, failures.len()).await.map(|()| retries)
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

    async fn take_envelopes(&self, count: u64) -> Result<()> {
        let (failures, dsn) = (failures(count), http::Dsn::parse(self.server.dsn())?);
        let work = async {
            let retries = http::envelopes(&dsn, &failures).await?;
            send::until_counted(&self.connection, failures.len()).await.map(|()| retries)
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

    async fn take_labels(&self, count: u64) -> Result<()> {
        let fleet = Fleet { reports: count, bugs: LABELLED_BUGS };
        let warm_up = WARM_UP_FAILURES.min(count);
        let failures: Vec<Failure> =
            (0..warm_up + count).map(|number| fleet.failure_among(number, LABELLED_BUGS)).collect();
        let (first, measured) = failures.split_at(warm_up as usize);
        let mut sent = 0;
        for round in first.chunks((warm_up / WARM_UP_ROUNDS) as usize) {
            send::labels(&self.connection, round).await?;
            sent += round.len();
            send::until_counted(&self.connection, sent).await?;
        }
        let work = async {
            let asked = send::labels(&self.connection, measured).await?;
            send::until_counted(&self.connection, failures.len()).await.map(|()| asked)
        };
        let (_, asked) =
            measure(&format!("labels of {LABELLED_BUGS} buckets"), count, &self.processes, work).await?;
        send::check_counts(&self.connection, failures.iter()).await?;
        println!(
            "  every bucket's count is exact; {asked} were asked for their reports, and sent them in that time"
        );
        Ok(())
    }

    async fn time_page(&self, order: Order, filter: Option<BucketFilter>) -> Result<Duration> {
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

/// Prints and gives the rate of `work`, with the CPU time that each of `count` things took.
async fn measure<T>(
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
        "{count} {what}: {rate:.0} a second, for {elapsed:.1?}\n  CPU time for each: {}",
        each.join(", ")
    );
    Ok((rate, value))
}
