//! Selects which hits a page counts: those of one version, environment and period.

use std::time::{Duration, SystemTime};

use inquest_proto::{
    Timestamp, time,
    v1::{BucketFilter, GetSeriesRequest, Report, series::Step},
};
use maud::{Markup, html};

use crate::{components::select, fields::Fields, urls::link};

pub(crate) const DAY: Duration = Duration::from_secs(24 * 3600);
const PERIODS: [(&str, &str); 4] = [("", "Ever"), ("1", "In 24 h"), ("7", "In 7 days"), ("30", "In 30 days")];
const MAX_DAYS: u8 = 30;

pub(crate) struct HitFilter<'q> {
    query: &'q Fields,
    pub(crate) version: &'q str,
    pub(crate) environment: &'q str,
    days: Option<u8>,
    start: Option<Timestamp>,
}

impl<'q> HitFilter<'q> {
    pub(crate) fn from_query(query: &'q Fields) -> Self {
        let days = query.get("days").parse().ok().filter(|days| (1..=MAX_DAYS).contains(days));
        let start = days.map(|days| time::timestamp(SystemTime::now() - DAY * days.into()));
        Self { query, version: query.get("version"), environment: query.get("environment"), days, start }
    }

    pub(crate) fn is_everything(&self) -> bool {
        self.version.is_empty() && self.environment.is_empty() && self.days.is_none()
    }

    pub(crate) fn bucket_filter(&self) -> BucketFilter {
        let (version, environment) = (self.version.into(), self.environment.into());
        BucketFilter { version, environment, start_time: self.start, ..BucketFilter::default() }
    }

    pub(crate) fn matches(&self, report: &Report) -> bool {
        ["", &report.version].contains(&self.version)
            && ["", Report::environment_in(&report.attributes)].contains(&self.environment)
            && self.start.zip(report.event_time).is_none_or(|(start, time)| time.seconds >= start.seconds)
    }

    /// Returns the request for a chart of the selected hits, and the chart's period as text. If no period is selected,
    /// the chart shows `default_days`.
    pub(crate) fn chart(&self, name: &str, default_days: i32) -> (GetSeriesRequest, String) {
        // The period starts in the middle of a step, so the chart needs one extra step.
        let (step, size, period) = match self.days {
            Some(1) => (Step::Hour, 25, "24 hours".to_owned()),
            Some(days) => (Step::Day, i32::from(days) + 1, format!("{days} days")),
            None => (Step::Day, default_days, format!("{default_days} days")),
        };
        let BucketFilter { version, environment, start_time, .. } = self.bucket_filter();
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

    /// Returns the URL of a bucket's page with the same filter. That page shows the report with the id `report`, if it
    /// is stored.
    pub(crate) fn link(&self, path: &str, report: &str) -> String {
        let own = ["version", "environment", "days"].map(|name| (name, self.query.get(name)));
        link(path, own.into_iter().chain([("report", report)]))
    }

    /// Renders the drop-down lists of the filter. A list without options is omitted.
    pub(crate) fn controls(&self, versions: Vec<&str>, environments: Vec<&str>) -> Markup {
        let drop_down = |caption: &str, name: &str, mut known: Vec<&str>| {
            let chosen = self.query.get(name);
            known.retain(|it| !it.is_empty());
            let unknown = Some(chosen).filter(|it| !it.is_empty() && !known.contains(it));
            let options: Vec<_> = unknown.into_iter().chain(known).map(|it| (it, it)).collect();
            html! { @if !options.is_empty() { (select(caption, name, chosen, [("", "All")].into_iter().chain(options))) } }
        };
        html! {
            (drop_down("Version", "version", versions))
            (drop_down("Environment", "environment", environments))
            (select("Hit", "days", self.query.get("days"), PERIODS))
        }
    }
}
