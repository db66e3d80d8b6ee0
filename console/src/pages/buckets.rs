//! The list of buckets.

use std::time::{Duration, SystemTime};

use axum::extract::State as Shared;
use inquest_proto::{
    names::Programs,
    time,
    v1::{
        Bucket, BucketFilter, GetCurveRequest, GetSeriesRequest, ListBucketsRequest,
        ListProgramSummariesRequest, ProgramSummary, bucket::State,
        bucket_service_client::BucketServiceClient, list_buckets_request::Order,
        statistics_service_client::StatisticsServiceClient,
    },
};
use maud::{Markup, html};

use super::welcome;
use crate::{
    Console, charts,
    fields::{Fields, page_of},
    frame::{self, Section, select},
    visit::{Answer, Visit},
    words::{ago, badge, counted, number, word},
};

const DAY: Duration = Duration::from_secs(24 * 3600);
const CHART_DAYS: i32 = 14;
const STATES: [(&str, &str); 7] = [
    ("", "Unresolved"),
    ("new", "New in 24 h"),
    ("spiking", "Spiking"),
    ("regressed", "Regressed"),
    ("resolved", "Resolved"),
    ("ignored", "Ignored"),
    ("all", "All"),
];
const PERIODS: [(&str, &str); 4] = [("", "Ever"), ("1", "In 24 h"), ("7", "In 7 days"), ("30", "In 30 days")];
const ORDERS: [(&str, &str, Order); 4] = [
    ("", "Most hits", Order::Hits),
    ("users", "Most users", Order::Users),
    ("latest", "Last seen", Order::LastSeen),
    ("newest", "First seen", Order::FirstSeen),
];

pub(crate) async fn list(Shared(console): Shared<Console>, visit: Visit) -> Answer {
    let (project, query) = (visit.project()?, &visit.query);
    let parent = match query.exact("program") {
        "" => Programs::All(project.clone()).to_string(),
        program => project.program(program)?.to_string(),
    };
    let order = ORDERS.iter().find(|(name, ..)| *name == query.get("order")).map_or(Order::Hits, |it| it.2);
    let (filter, page_token) = (Some(filter(query)), query.get("page").to_owned());
    let listing = ListBucketsRequest {
        parent: parent.clone(),
        filter: filter.clone(),
        order: order.into(),
        page_token,
        page_size: 0,
    };
    let summaries = ListProgramSummariesRequest {
        parent: project.to_string(),
        page_size: i32::MAX,
        ..Default::default()
    };
    let (buckets, statistics) =
        (|| visit.of(BucketServiceClient::new), || visit.of(StatisticsServiceClient::new));
    let (page, curve, series, programs) = tokio::try_join!(
        async { buckets().list_buckets(listing).await },
        async { buckets().get_curve(GetCurveRequest { parent: parent.clone(), filter, size: 0 }).await },
        async {
            statistics()
                .get_series(GetSeriesRequest { name: parent.clone(), size: CHART_DAYS, step: 0 })
                .await
        },
        async { statistics().list_program_summaries(summaries).await },
    )?;
    let (page, curve, programs) = (page.into_inner(), curve.into_inner(), programs.into_inner().programs);
    if programs.is_empty() {
        return Ok(welcome::page(&console, &project, None));
    }
    let content = html! {
        h1 { "Buckets" }
        .pair {
            section.card {
                h2 { (counted(series.get_ref().counts.iter().sum::<u64>(), "hit")) " in " (CHART_DAYS) " days" }
                (charts::hits(series.get_ref(), query.exact("program").is_empty()))
            }
            @if curve.total_count > 0 {
                section.card.wide {
                    h2 { "Half of the hits are in " (number(curve.buckets_for_half)) " of " (counted(curve.bucket_count, "bucket")) }
                    (charts::curve(&curve))
                }
            }
        }
        (filters(query, &programs))
        form method="post" {
            .card.flush { @if page.buckets.is_empty() { p.empty { "No bucket passes this filter." } } @else { (table(&page.buckets)) } }
            p.actions {
                span.muted { (counted(page.total_size, "bucket")) }
                @if page.buckets.len() > 1 { button.wide.writing title="The first of them stays" { "Merge the chosen" } }
                (frame::pager(query, &page.next_page_token))
            }
        }
    };
    Ok(frame::page(&project, Section::Buckets, "Buckets", &visit.as_permitted(content)))
}

fn filter(query: &Fields) -> BucketFilter {
    let days_ago = |days: u8| time::timestamp(SystemTime::now() - DAY * days.into());
    let states: &[State] = match query.get("state") {
        "all" => &[],
        "regressed" => &[State::Regressed],
        "resolved" => &[State::Resolved],
        "ignored" => &[State::Ignored],
        _ => &[State::Open, State::Regressed],
    };
    BucketFilter {
        states: states.iter().map(|state| *state as i32).collect(),
        text: query.get("q").into(),
        version: query.get("version").into(),
        start_time: query.get("days").parse().ok().map(days_ago),
        new_since_time: (query.get("state") == "new").then(|| days_ago(1)),
        spiking: query.get("state") == "spiking",
        ..BucketFilter::default()
    }
}

fn filters(query: &Fields, programs: &[ProgramSummary]) -> Markup {
    let names = programs.iter().map(|it| (it.program.as_str(), it.program.as_str()));
    let chosen = programs.iter().find(|it| it.program == query.exact("program"));
    html! {
        form.filters role="search" data-submit-on-change {
            label.grow {
                span { "Search" }
                input type="search" name="q" value=(query.get("q")) placeholder="A function, a message, a ticket or an id" data-key="/";
            }
            (select("Program", "program", query.exact("program"), [("", "All")].into_iter().chain(names)))
            @if chosen.is_some() || !query.get("version").is_empty() {
                @let known = chosen.iter().flat_map(|it| &it.versions).map(String::as_str).filter(|it| *it != query.get("version"));
                @let versions = [query.get("version")].into_iter().filter(|it| !it.is_empty()).chain(known);
                (select("Version", "version", query.get("version"), [("", "All")].into_iter().chain(versions.map(|it| (it, it)))))
            }
            (select("State", "state", query.get("state"), STATES))
            (select("Hit", "days", query.get("days"), PERIODS))
            (select("Order", "order", query.get("order"), ORDERS.map(|(name, text, _)| (name, text))))
            button { "Show" }
        }
    }
}

fn table(buckets: &[Bucket]) -> Markup {
    html! {
        table.rows {
            thead { tr {
                th.wide { span.unseen { "Choose" } } th { "Bucket" } th.wide { "14 days" } th.right { "Hits" }
                th.right.wide { "Users" } th.right.wide { "Last seen" }
            } }
            @for bucket in buckets {
                tr {
                    td.tick.wide { input type="checkbox" name="bucket" value=(bucket.name) aria-label={ "Choose " (bucket.signature) }; }
                    td.main {
                        a href=(page_of(&bucket.name)) data-row { (bucket.signature) }
                        .sub {
                            (bucket.program) " " (bucket.last_version) (badges(bucket))
                            @if !bucket.investigation.is_empty() { a href=(page_of(&bucket.investigation)) { "investigation" } }
                        }
                    }
                    td.wide { (charts::sparkline(&bucket.daily_counts)) }
                    td.right.strong { (number(bucket.selected_count)) }
                    td.right.wide { @if bucket.user_count > 0 { (number(bucket.user_count)) } @else { "–" } }
                    td.right.muted.wide { (ago(bucket.last_seen_time)) }
                }
            }
        }
    }
}

/// What sets a bucket apart from an ordinary open one.
pub(super) fn badges(bucket: &Bucket) -> Markup {
    let is_new = bucket
        .first_seen_time
        .is_some_and(|first| time::now().seconds - first.seconds < DAY.as_secs() as i64);
    html! {
        @if bucket.state() != State::Open { (badge(&word(bucket.state().as_str_name()))) }
        @if bucket.spike.is_some() { (badge("spiking")) }
        @if is_new { (badge("new")) }
    }
}
