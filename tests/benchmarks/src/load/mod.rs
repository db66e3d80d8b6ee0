//! Sends a fleet's failures to a new `inquest up` on loopback, and measures the time until all are in their buckets.

pub(crate) mod fleet;
mod flood;
mod http;
mod jetstream;
mod overload;
mod programs;
pub(crate) mod send;
mod subject;
pub(crate) mod usage;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use inquest_platform::{Engine, testing::NatsServer};
use inquest_proto::v1::BucketFilter;
use inquest_proto::v1::list_buckets_request::Order;

use self::subject::{Subject, failures, measure};
use crate::server::Server;

const PAGE_TIMINGS: usize = 21;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(value_enum)]
    scenario: Scenario,
    /// How many reports or crash keys to send [default: 1000000, but 100000 for `reports`, `envelopes` and `nats`]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1000..=20_000_000))]
    count: Option<u64>,
    /// How long `flood` lasts, in seconds
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..=300))]
    seconds: u64,
    /// The server's `--max-request-mib` for `flood`
    #[arg(long, default_value_t = 640, value_parser = clap::value_parser!(u16).range(32..=2048))]
    budget_mib: u16,
    /// The storage engine for the buckets in `scale`: fjall or sled
    #[arg(long, default_value_t = Engine::Fjall)]
    engine: Engine,
    /// The binary to measure [default: the one beside this program]
    #[arg(long)]
    inquest: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Scenario {
    /// Reports of 5 kB, with one bug for every ten reports
    Reports,
    /// The same failures as 5 kB Sentry envelopes, over HTTP
    Envelopes,
    /// One project floods the HTTP port with events, dumps and slow requests, while another sends a few events
    Flood,
    /// Crash keys, and the reports that the server requests
    Labels,
    /// The reports over NATS, compared with plain JetStream
    Nats,
    /// The reports, compared with a run a tenth of the size; then the time to list buckets and to restart
    Scale,
    /// Ten times as many reports as a throttled server can accept, on both buses
    Overload,
    /// The cost of `stats programs`, at 8,000 programs and at four times as many
    Programs,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let inquest =
        args.inquest.map_or_else(|| std::env::current_exe().map(|it| it.with_file_name("inquest")), Ok)?;
    let count = |default| args.count.unwrap_or(default);
    // One thread leaves the rest of the machine to the server.
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        match args.scenario {
            Scenario::Reports => {
                Subject::start(&inquest, None)?.measure_reports(count(100_000)).await.map(drop)
            }
            Scenario::Envelopes => Subject::start(&inquest, None)?.measure_envelopes(count(100_000)).await,
            Scenario::Flood => {
                flood::run(&inquest, Duration::from_secs(args.seconds), args.budget_mib.into()).await
            }
            Scenario::Labels => Subject::start(&inquest, None)?.measure_crash_keys(count(1_000_000)).await,
            Scenario::Nats => nats(&inquest, count(100_000)).await,
            Scenario::Overload => overload::run(&inquest).await,
            Scenario::Scale => scale(&inquest, count(1_000_000), args.engine).await,
            Scenario::Programs => programs::run(&Subject::start(&inquest, None)?).await,
        }
    })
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
    let rate = Subject::start(inquest, Some(&nats))?.measure_reports(count).await?;
    println!("Inquest has {:.0}% of bare JetStream's rate.", 100.0 * rate / bare);
    Ok(())
}

async fn scale(inquest: &Path, count: u64, engine: Engine) -> Result<()> {
    let start = || Subject::of(Server::start_with(inquest, &["--bucket-engine", &engine.to_string()])?, None);
    let small = start()?.measure_reports(count / 10).await?;
    let started = Instant::now();
    let mut subject = start()?;
    let ready = started.elapsed();
    println!("Empty: ready in {ready:.1?}, and idle in {} MiB", subject.idle_memory().await?);
    let rate = subject.measure_reports(count).await?;
    println!("The rate is {:.0}% of the rate at a tenth of the size.", 100.0 * rate / small);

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
