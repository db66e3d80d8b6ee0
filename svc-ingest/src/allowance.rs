//! Bounds the room that a project's new blobs take, whether or not their reports are kept.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use inquest_platform::lock;
use inquest_proto::{names::ProjectName, v1::refusal::Reason};

use crate::refusal::Refusal;

const DAY: Duration = Duration::from_secs(24 * 3600);

/// Each project may spend a day's bytes at once, and gets them back evenly over a day.
pub(crate) struct Allowance {
    bytes_a_day: f64,
    spent: Mutex<HashMap<ProjectName, (f64, Instant)>>,
}

impl Allowance {
    pub(crate) fn new(bytes_a_day: usize) -> Self {
        Self { bytes_a_day: bytes_a_day as f64, spent: Mutex::default() }
    }

    /// A blob counts once for each day that it lives. One larger than the whole passes while nothing is spent.
    pub(crate) fn spend(
        &self,
        project: &ProjectName,
        bytes: usize,
        lifetime: Duration,
        now: Instant,
    ) -> Result<(), Refusal> {
        let cost = bytes as f64 * lifetime.div_duration_f64(DAY);
        let mut all = lock(&self.spent);
        let (spent, since) = all.entry(project.clone()).or_insert((0.0, now));
        let returned = self.bytes_a_day * now.saturating_duration_since(*since).div_duration_f64(DAY);
        (*spent, *since) = ((*spent - returned).max(0.0), now.max(*since));
        if *spent > 0.0 && *spent + cost > self.bytes_a_day {
            let problem =
                "the project has sent its day's share of dumps, attachments and long texts; retry later";
            return Err(Refusal::new(Reason::Backlog, problem));
        }
        *spent += cost;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_project_has_its_own_room_which_comes_back_with_time() {
        let (allowance, start) = (Allowance::new(100), Instant::now());
        let passes = |project, bytes, days, hours: u64| {
            let (project, now) =
                (ProjectName::new(project).unwrap(), start + Duration::from_secs(3600 * hours));
            allowance.spend(&project, bytes, DAY * days, now).is_ok()
        };
        assert!(passes("shop", 60, 1, 0) && !passes("shop", 60, 1, 0) && !passes("shop", 2, 30, 0));
        assert!(passes("bank", 60, 1, 0));
        assert!(!passes("shop", 60, 1, 4) && passes("shop", 60, 1, 5));
    }
}
