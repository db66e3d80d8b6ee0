//! The version, environment and period that a page's numbers are for.

use std::time::{Duration, SystemTime};

use inquest_proto::{
    Timestamp, time,
    v1::{BucketFilter, GetSeriesRequest, Report, series::Step},
};
use maud::{Markup, html};

use crate::{
    fields::{Fields, link},
    frame::select,
};

pub(crate) const DAY: Duration = Duration::from_secs(24 * 3600);
const PERIODS: [(&str, &str); 4] = [("", "Ever"), ("1", "In 24 h"), ("7", "In 7 days"), ("30", "In 30 days")];
const MAX_DAYS: u8 = 30;

pub(crate) struct Scope<'q> {
    query: &'q Fields,
    pub(crate) version: &'q str,
    pub(crate) environment: &'q str,
    days: Option<u8>,
    start: Option<Timestamp>,
}

impl<'q> Scope<'q> {
    pub(crate) fn of(query: &'q Fields) -> Self {
        let days = query.get("days").parse().ok().filter(|days| (1..=MAX_DAYS).contains(days));
        let start = days.map(|days| time::timestamp(SystemTime::now() - DAY * days.into()));
        Self { query, version: query.get("version"), environment: query.get("environment"), days, start }
    }

    pub(crate) fn is_everything(&self) -> bool {
        self.version.is_empty() && self.environment.is_empty() && self.days.is_none()
    }

    pub(crate) fn filter(&self) -> BucketFilter {
        let (version, environment) = (self.version.into(), self.environment.into());
        BucketFilter { version, environment, start_time: self.start, ..BucketFilter::default() }
    }

    pub(crate) fn holds(&self, report: &Report) -> bool {
        ["", &report.version].contains(&self.version)
            && ["", Report::environment_in(&report.attributes)].contains(&self.environment)
            && self.start.zip(report.event_time).is_none_or(|(start, time)| time.seconds >= start.seconds)
    }

    /// The chart of its hits, and that chart's period in words. Without a period it shows `usual_days`.
    pub(crate) fn chart(&self, name: &str, usual_days: i32) -> (GetSeriesRequest, String) {
        // A period starts within a step, so it takes one more.
        let (step, size, period) = match self.days {
            Some(1) => (Step::Hour, 25, "24 hours".to_owned()),
            Some(days) => (Step::Day, i32::from(days) + 1, format!("{days} days")),
            None => (Step::Day, usual_days, format!("{usual_days} days")),
        };
        let BucketFilter { version, environment, start_time, .. } = self.filter();
        (
            GetSeriesRequest {
                name: name.to_owned(),
                step: step.into(),
                size,
                version,
                environment,
                start_time,
            },
            period,
        )
    }

    /// The address of a bucket's page with the same scope. It shows the report with this id, if it has kept that.
    pub(crate) fn link(&self, path: &str, report: &str) -> String {
        let own = ["version", "environment", "days"].map(|name| (name, self.query.get(name)));
        link(path, own.into_iter().chain([("report", report)]))
    }

    /// The boxes that choose it. One with nothing to choose from is left out.
    pub(crate) fn choosers(&self, versions: Vec<&str>, environments: Vec<&str>) -> Markup {
        let chooser = |label: &str, name: &str, mut known: Vec<&str>| {
            let chosen = self.query.get(name);
            known.retain(|it| !it.is_empty());
            let unknown = Some(chosen).filter(|it| !it.is_empty() && !known.contains(it));
            let options: Vec<_> = unknown.into_iter().chain(known).map(|it| (it, it)).collect();
            html! { @if !options.is_empty() { (select(label, name, chosen, [("", "All")].into_iter().chain(options))) } }
        };
        html! {
            (chooser("Version", "version", versions))
            (chooser("Environment", "environment", environments))
            (select("Hit", "days", self.query.get("days"), PERIODS))
        }
    }
}
