//! A token-bucket rate limiter with a separate bucket for each project.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use inquest_proto::names::ProjectName;

use crate::lock;

/// Tracks how much of a quota each project has used. A project may spend a whole period's amount at once, and the
/// amount refills evenly over the period.
#[derive(Default)]
pub struct RateLimiter(Mutex<HashMap<ProjectName, (f64, Instant)>>);

/// An amount that may be spent per period.
#[derive(Clone, Copy)]
pub struct Rate {
    amount: f64,
    period: Duration,
}

impl Rate {
    pub fn per_minute(amount: u32) -> Self {
        Self { amount: amount.into(), period: Duration::from_secs(60) }
    }

    pub fn per_day(amount: u64) -> Self {
        Self { amount: amount as f64, period: Duration::from_secs(24 * 3600) }
    }
}

impl RateLimiter {
    /// Spends `cost` if the quota allows it, and returns whether it did. A cost above the whole amount is allowed if
    /// nothing is currently spent.
    pub fn spend(&self, project: &ProjectName, cost: f64, rate: Rate, now: Instant) -> bool {
        let mut all = lock(&self.0);
        let (spent, since) = all.entry(project.clone()).or_insert((0.0, now));
        let refilled = rate.amount * now.saturating_duration_since(*since).div_duration_f64(rate.period);
        (*spent, *since) = ((*spent - refilled).max(0.0), now.max(*since));
        let is_allowed = *spent + cost <= rate.amount || (*spent == 0.0 && rate.amount > 0.0);
        if is_allowed {
            *spent += cost;
        }
        is_allowed
    }

    /// Refunds the cost of something that was not stored after all.
    pub fn refund(&self, project: &ProjectName, cost: f64) {
        if let Some((spent, _)) = lock(&self.0).get_mut(project) {
            *spent = (*spent - cost).max(0.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_project_has_its_own_quota_which_refills_over_time() {
        let (limiter, start) = (RateLimiter::default(), Instant::now());
        let is_allowed = |project, cost, hours: u64| {
            let now = start + Duration::from_secs(3600 * hours);
            limiter.spend(&ProjectName::new(project).unwrap(), cost, Rate::per_day(100), now)
        };
        assert!(is_allowed("shop", 60.0, 0) && !is_allowed("shop", 60.0, 0));
        assert!(is_allowed("bank", 160.0, 0) && !is_allowed("bank", 1.0, 0));
        assert!(!is_allowed("shop", 60.0, 4) && is_allowed("shop", 60.0, 5));
        limiter.refund(&ProjectName::new("bank").unwrap(), 160.0);
        assert!(is_allowed("bank", 100.0, 0) && !is_allowed("bank", 1.0, 0));
        assert!(!limiter.spend(&ProjectName::new("shut").unwrap(), 1.0, Rate::per_minute(0), start));
    }
}
