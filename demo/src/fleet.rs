//! Simulates a fleet: the rollout of the demo's program, and two weeks of reports from it and from other programs.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use anyhow::{Result, bail};
use fastrand::Rng;
use inquest_client::Client;
use inquest_proto::{
    Timestamp,
    names::ProgramName,
    time,
    v1::{
        Build, CreateBuildRequest, DeployBuildRequest, Report, SubmitReportRequest,
        commit_search_service_client::CommitSearchServiceClient, ingest_service_client::IngestServiceClient,
        report::Content,
    },
};

use crate::example::{BAD, GOOD, PROGRAM};

const HOURS: u64 = 14 * 24;
const USERS: u32 = 4000;
const CONCURRENT_REPORTS: usize = 64;
/// Each build's version and commit, and how many hours ago each of the rings started to run it.
const BUILDS: [(&str, &str, [u64; 3]); 3] =
    [(GOOD, GOOD, [900, 850, 800]), ("v1.0.1", "v1.1~22", [400, 380, 340]), (BAD, BAD, [110, 70, 30])];
const RINGS: [&str; 3] = ["canary", "early", "everyone"];
const ATTRIBUTES: [(&str, &[&str]); 3] = [
    ("environment", &["production", "production", "production", "production", "production", "staging"]),
    ("os", &["Debian 12", "Debian 12", "Ubuntu 24.04", "Ubuntu 24.04", "Ubuntu 22.04", "Fedora 42"]),
    ("region", &["eu-west", "eu-west", "eu-north", "us-east", "us-east", "us-west", "ap-south"]),
];

#[derive(serde::Deserialize)]
struct Fleet {
    /// Each program's versions, newest first, with how many hours ago each was released.
    releases: BTreeMap<String, Vec<(String, u64)>>,
    bugs: Vec<Bug>,
}

#[derive(serde::Deserialize)]
struct Bug {
    program: String,
    /// Pairs of a start time in hours ago and a rate in reports a day, newest first.
    rates: Vec<(u64, f64)>,
    /// An attribute that nine in ten of its reports have.
    mostly: Option<(String, String)>,
    /// The report's text. It is absent for the demo's own crash.
    text: Option<String>,
}

fn hours_ago(hours: f64) -> Timestamp {
    time::timestamp(SystemTime::now() - Duration::from_secs_f64(hours * 3600.0))
}

/// Registers the builds of the demo's program, and deploys each to the rings.
pub(crate) async fn roll_out(client: &Client, program: &ProgramName) -> Result<()> {
    let mut service = client.service(CommitSearchServiceClient::new);
    for (version, commit, starts) in BUILDS {
        let build = Some(Build { version: version.into(), commit: commit.into(), ..Build::default() });
        let request = CreateBuildRequest { parent: program.to_string(), build, ..Default::default() };
        let name = service.create_build(request).await?.into_inner().name;
        for (ring, hours) in RINGS.into_iter().zip(starts) {
            let deploy_time = Some(hours_ago(hours as f64));
            service
                .deploy_build(DeployBuildRequest { name: name.clone(), ring: ring.into(), deploy_time })
                .await?;
        }
    }
    Ok(())
}

/// Sends the fleet's reports. `crash` is the report of the demo's own bug.
pub(crate) async fn report(client: &Client, crash: &Content) -> Result<()> {
    for batch in simulate(crash)?.chunks(CONCURRENT_REPORTS) {
        let send = async |report: &Report| {
            let (parent, report) = (client.project.to_string(), Some(report.clone()));
            let request = SubmitReportRequest { parent, report, ..Default::default() };
            client.service(IngestServiceClient::new).submit_report(request).await
        };
        futures_util::future::try_join_all(batch.iter().map(send)).await?;
    }
    Ok(())
}

/// Returns the fleet's reports, oldest first.
fn simulate(crash: &Content) -> Result<Vec<Report>> {
    let Fleet { mut releases, bugs } = toml::from_str(include_str!("fleet.toml"))?;
    releases.insert(PROGRAM.into(), vec![(BAD.into(), HOURS)]);
    let (mut random, mut reports) = (Rng::with_seed(1), Vec::new());
    for hour in (0..HOURS).rev() {
        let daytime = 1.0 + 0.6 * (hour as f64 * std::f64::consts::TAU / 24.0).cos();
        for bug in &bugs {
            let Some((_, rate)) = bug.rates.iter().find(|(start, _)| hour < *start) else { continue };
            let Some((version, _)) = releases[&bug.program].iter().find(|(_, start)| hour < *start) else {
                bail!("{} has no version {hour} hours ago", bug.program);
            };
            let expected = rate / 24.0 * daytime * (0.5 + random.f64());
            for _ in 0..(expected + random.f64()) as u32 {
                let attributes = ATTRIBUTES
                    .map(|(name, values)| (name.into(), values[random.usize(..values.len())].into()));
                reports.push(Report {
                    program: bug.program.clone(),
                    version: version.clone(),
                    content: Some(
                        bug.text.clone().map_or_else(|| crash.clone(), |text| Content::Text(text.into())),
                    ),
                    event_time: Some(hours_ago(hour as f64 + random.f64())),
                    attributes: attributes
                        .into_iter()
                        .chain(bug.mostly.clone().filter(|_| random.u8(..10) > 0))
                        .collect(),
                    user: (random.u32(..USERS) * random.u32(..USERS) / USERS).to_string(),
                    ..Report::default()
                });
            }
        }
    }
    Ok(reports)
}
