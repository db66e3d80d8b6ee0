//! Sends numbered reports and crash keys while it injects faults, and then checks that every count is exact.
//!
//! The faults are killed processes, cut connections, repeated deliveries, a full disk and an unreadable message. The
//! seed determines the faults and their order. Everything runs in its own mount, network and process namespaces.

mod args;
mod checks;
mod deployment;
mod proxy;

use std::{
    env,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use futures_util::future::try_join_all;
use inquest_platform::Connection;
use inquest_proto::names::ProgramName;
use tokio::time::{sleep, timeout};

pub(crate) use self::args::Args;
use self::deployment::Deployment;
use crate::load::{
    fleet::{Failure, Fleet, PROGRAMS, VERSIONS},
    send,
};

/// The environment variable that is set once the benchmark runs inside the namespaces.
const IN_NAMESPACE_VARIABLE: &str = "FAULTS_INSIDE_NAMESPACES";
const REPORTS_PER_BUG: u64 = 50;
/// One failure in this many is sent as a crash key, in addition to the `--reports` whole reports.
const FAILURES_PER_CRASH_KEY: usize = 5;
const BATCH: usize = 50;
const REPEATED_SHARE: f64 = 0.1;
const REPEATED_EVENTS: u64 = 20;
/// The traffic for each fault is spread over this time, and the fault begins in the first half.
const SLICE_MILLISECONDS: u64 = 2000;
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
const RETRY_TIMEOUT: Duration = Duration::from_secs(240);

#[derive(Debug, Clone, PartialEq)]
enum Fault {
    Kill(String),
    CutConnections,
    RepeatEvents,
    FillDisk,
    UnreadableMessage,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let own = env::current_exe()?;
    if env::var_os(IN_NAMESPACE_VARIABLE).is_none() {
        let mut inside = Command::new("unshare");
        inside.args(["--user", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child", "--"]);
        let path = format!("{}:/usr/sbin", env::var("PATH")?);
        let status = inside
            .arg(&own)
            .args(env::args_os().skip(1))
            .env(IN_NAMESPACE_VARIABLE, "1")
            .env("PATH", path)
            .status();
        ensure!(status.context("cannot run `unshare`")?.success(), "the run has failed");
        return Ok(());
    }
    deployment::run(Command::new("ip").args(["link", "set", "lo", "up"]))?;
    let (inquest, mut directory) =
        (args.inquest.clone().unwrap_or(own.with_file_name("inquest")), tempfile::tempdir()?);
    let outcome = tokio::runtime::Runtime::new()?.block_on(test(args, &inquest, directory.path()));
    directory.disable_cleanup(outcome.is_err());
    outcome.with_context(|| format!("seed {}; the logs are in {}", args.seed, directory.path().display()))
}

async fn test(args: &Args, inquest: &Path, directory: &Path) -> Result<()> {
    let (deployment, mut random) =
        (Deployment::start(args, inquest, directory).await?, Rng::with_seed(args.seed));
    register_builds(&deployment, directory).await?;
    print_memory("Memory when idle and empty", &deployment);
    let mut faults: Vec<Fault> = deployment.names().into_iter().map(Fault::Kill).collect();
    faults.extend([Fault::CutConnections, Fault::FillDisk, Fault::UnreadableMessage]);
    faults.extend(deployment.nats_urls().map(|_| Fault::RepeatEvents));
    let mut faults = vec![faults; args.rounds.into()].concat();
    random.shuffle(&mut faults);

    let total = args.reports * FAILURES_PER_CRASH_KEY as u64 / (FAILURES_PER_CRASH_KEY as u64 - 1);
    let fleet = Fleet { reports: total, bugs: total / REPORTS_PER_BUG };
    let failures: Vec<Failure> = (0..total).map(|number| fleet.failure(number)).collect();
    let (connections, started) = (deployment.connections()?, Instant::now());
    for (number, fault) in faults.iter().enumerate() {
        let slice =
            &failures[number * failures.len() / faults.len()..(number + 1) * failures.len() / faults.len()];
        let sending =
            slice.chunks(BATCH).map(|batch| deliver(&connections, batch, random.fork())).collect::<Vec<_>>();
        let outcome =
            tokio::try_join!(try_join_all(sending), inject(&deployment, fault, number, random.fork()));
        outcome.with_context(|| format!("during fault {number}, {fault:?}"))?;
        eprintln!("{:>5.0?}  {fault:?}", started.elapsed());
    }
    let unreadable = faults.iter().filter(|fault| **fault == Fault::UnreadableMessage).count();
    let investigations = retry(|| checks::all(&connections[0], &failures, unreadable)).await?;
    println!(
        "{total} failures, a fifth of them sent as crash keys, are each counted once after {} faults in {:.0?}. \
         All {investigations} investigations have ended.",
        faults.len(),
        started.elapsed()
    );
    print_memory("Memory afterwards", &deployment);
    Ok(())
}

fn print_memory(title: &str, deployment: &Deployment) {
    let all: Vec<String> =
        deployment.memory().into_iter().map(|(name, mib)| format!("{name} {mib}")).collect();
    println!("{title}, in MiB: {}", all.join(", "));
}

/// Registers a build for each program and version, so that each new bucket opens an investigation.
async fn register_builds(deployment: &Deployment, directory: &Path) -> Result<()> {
    let script = "git init -q source && cd source && for name in a b; do echo $name >$name && git add . && \
                  git -c user.name=Harness -c user.email=harness@example.com commit -qm $name; done";
    deployment::run(Command::new("sh").args(["-c", script]).current_dir(directory))?;
    retry(|| deployment.call(&["doctor", "server"])).await?;
    for (program, version) in PROGRAMS.iter().flat_map(|program| VERSIONS.map(|version| (*program, version)))
    {
        let words = [
            "builds",
            "register",
            "--program",
            program,
            "--version",
            version,
            "--commit=HEAD",
            "--repo=source",
        ];
        retry(|| deployment.call(&words)).await?;
    }
    Ok(())
}

/// Retries until the attempt succeeds or [`RETRY_TIMEOUT`] has passed.
async fn retry<T, F: Future<Output = Result<T>>>(mut attempt: impl FnMut() -> F) -> Result<T> {
    let started = Instant::now();
    loop {
        match attempt().await {
            Err(_) if started.elapsed() < RETRY_TIMEOUT => sleep(Duration::from_millis(300)).await,
            outcome => return outcome,
        }
    }
}

/// Sends a batch until every failure is acknowledged. Some batches are then sent a second time.
async fn deliver(connections: &[Connection], batch: &[Failure], mut random: Rng) -> Result<()> {
    sleep(Duration::from_millis(random.u64(..SLICE_MILLISECONDS))).await;
    let (labelled, whole) = batch.split_at(batch.len() / FAILURES_PER_CRASH_KEY);
    for _ in 0..1 + u8::from(random.f64() < REPEATED_SHARE) {
        let mut any = || &connections[random.usize(..connections.len())];
        let mut asked = Vec::new();
        if !labelled.is_empty() {
            asked = retry(|| with_timeout(send::label_batch(any(), labelled))).await?;
        }
        for (failures, report) in [(whole, Failure::report as fn(_) -> _), (&asked, Failure::labelled_report)]
        {
            retry(|| {
                let sent = with_timeout(send::stream_reports(any(), failures.to_vec(), report));
                async { sent.await?.is_empty().then_some(()).context("reports were told to retry") }
            })
            .await?;
        }
    }
    Ok(())
}

async fn with_timeout<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(CALL_TIMEOUT, call).await?
}

async fn inject(deployment: &Deployment, fault: &Fault, number: usize, mut random: Rng) -> Result<()> {
    sleep(Duration::from_millis(random.u64(..SLICE_MILLISECONDS / 2))).await;
    match fault {
        Fault::Kill(name) => deployment.kill(name),
        Fault::CutConnections => deployment.proxies.cut(),
        Fault::FillDisk => deployment.fill_disk()?,
        Fault::RepeatEvents => retry(|| repeat_events(deployment)).await?,
        Fault::UnreadableMessage => {
            let (program, id) =
                (ProgramName::parse("projects/default/programs/ledger")?, format!("unreadable{number}"));
            let (server, garbage) = (retry(|| deployment.join_bus()).await?, vec![0xff_u8; 9]);
            retry(|| async { Ok(server.platform().submit_work(&program, &id, &garbage).await?) }).await?;
            server.platform().stopping().cancel();
        }
    }
    sleep(Duration::from_millis(SLICE_MILLISECONDS / 2 + random.u64(..SLICE_MILLISECONDS))).await;
    deployment.recover();
    // The next fault must not kill a second NATS server while this one is still catching up.
    if matches!(fault, Fault::Kill(name) if name.starts_with("nats")) {
        sleep(Duration::from_secs(5)).await;
    }
    Ok(())
}

/// Publishes the latest events again, without the message ids that NATS uses to drop duplicates.
async fn repeat_events(deployment: &Deployment) -> Result<()> {
    let servers: Vec<&str> = deployment.nats_urls().unwrap_or_default().split(',').collect();
    let context = async_nats::jetstream::new(async_nats::connect(servers).await?);
    let stream = context.get_stream("INQUEST_EVENTS").await?;
    let last = stream.cached_info().state.last_sequence;
    for sequence in last.saturating_sub(REPEATED_EVENTS) + 1..=last {
        let event = stream.get_raw_message(sequence).await?;
        context.publish(event.subject, event.payload).await?.await?;
    }
    Ok(())
}
