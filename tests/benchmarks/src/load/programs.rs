//! Measures how the server's cost of listing all programs grows with their number.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use inquest_proto::v1::Report;

use super::fleet::{Failure, Fleet};
use super::subject::Subject;
use super::{send, usage};
use crate::tools;

const SIZES: [u64; 2] = [8_000, 32_000];
const LISTINGS: u32 = 20;
/// The time for the server to finish its background work on the new programs.
const SETTLING_TIME: Duration = Duration::from_secs(5);

pub(super) async fn run(subject: &Subject) -> Result<()> {
    let (fleet, mut sent, mut costs) = (Fleet { reports: SIZES[1], bugs: 1 }, 0, Vec::new());
    for size in SIZES {
        let failures = (sent..size).map(|number| fleet.failure(number)).collect();
        send::reports(&subject.connection, failures, in_own_program).await?;
        sent = size;
        let started = std::time::Instant::now();
        while listed(subject)? < size {
            ensure!(
                started.elapsed() < inquest_platform::testing::TEST_TIMEOUT,
                "not all programs are listed"
            );
            tokio::time::sleep(SETTLING_TIME / 5).await;
        }
        tokio::time::sleep(SETTLING_TIME).await;

        let before = usage::cpu_time(subject.server.process_id())?;
        (0..LISTINGS).try_for_each(|_| listed(subject).map(drop))?;
        let cost = (usage::cpu_time(subject.server.process_id())? - before) / LISTINGS;
        println!("{size} programs: {cost:.0?} of the server's CPU time for each `stats programs`");
        costs.push(cost);
    }
    println!("Four times the programs cost {:.1} times as much.", costs[1].div_duration_f64(costs[0]));
    Ok(())
}

fn in_own_program(failure: Failure) -> Report {
    Report { program: format!("p-{}", failure.request_id()).replace(' ', "-"), ..failure.report() }
}

fn listed(subject: &Subject) -> Result<u64> {
    let list: serde_json::Value =
        serde_json::from_str(&tools::output(subject.server.client().args(["stats", "programs"]))?)?;
    Ok(list["programs"].as_array().context("there is no list")?.len() as u64)
}
