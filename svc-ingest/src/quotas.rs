//! Bounds what each project sends, so that none can crowd out the others.

use std::time::{Duration, Instant};

use inquest_platform::{Allowance, Projects, Rate};
use inquest_proto::{names::ProjectName, v1::refusal::Reason};

use crate::refusal::Refusal;

const DAY: Duration = Duration::from_secs(24 * 3600);

pub(crate) struct Quotas {
    projects: Projects,
    /// For a project that has no quota of its own.
    blob_bytes_a_day: u64,
    reports: Allowance,
    labels: Allowance,
    blobs: Allowance,
}

impl Quotas {
    pub(crate) fn new(projects: Projects, blob_bytes_a_day: usize) -> Self {
        let (reports, labels, blobs) = Default::default();
        Self { projects, blob_bytes_a_day: blob_bytes_a_day as u64, reports, labels, blobs }
    }

    pub(crate) async fn spend_report(&self, project: &ProjectName) -> Result<(), Refusal> {
        let rate = self.projects.quota(project).await?.reports_per_minute.map(Rate::per_minute);
        spend(&self.reports, project, 1.0, rate, "its minute's share of reports")
    }

    pub(crate) async fn spend_labels(&self, project: &ProjectName, count: usize) -> Result<(), Refusal> {
        let rate = self.projects.quota(project).await?.labels_per_minute.map(Rate::per_minute);
        spend(&self.labels, project, count as f64, rate, "its minute's share of labels")
    }

    /// A blob counts once for each day that it lives, whether or not its report is kept.
    pub(crate) async fn spend_blob(
        &self,
        project: &ProjectName,
        bytes: usize,
        lifetime: Duration,
    ) -> Result<(), Refusal> {
        let own = self.projects.quota(project).await?.upload_mib_per_day.map(|mib| u64::from(mib) << 20);
        let (cost, rate) = (
            bytes as f64 * lifetime.div_duration_f64(DAY),
            Rate::per_day(own.unwrap_or(self.blob_bytes_a_day)),
        );
        spend(&self.blobs, project, cost, Some(rate), "its day's share of dumps, attachments and long texts")
    }
}

fn spend(
    used: &Allowance,
    project: &ProjectName,
    cost: f64,
    rate: Option<Rate>,
    share: &str,
) -> Result<(), Refusal> {
    match rate.is_none_or(|rate| used.spend(project, cost, rate, Instant::now())) {
        true => Ok(()),
        false => Err(Refusal::new(Reason::Quota, format_args!("the project has sent {share}; retry later"))),
    }
}
