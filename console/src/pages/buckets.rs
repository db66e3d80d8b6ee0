//! The page that lists buckets.

use std::{collections::BTreeSet, time::SystemTime};

use axum::{extract::State as Shared, http::StatusCode};
use inquest_proto::{
    names::Programs,
    time,
    v1::{
        Bucket, BucketFilter, GetCurveRequest, ListBucketsRequest, ProgramSummary, bucket::State,
        bucket_service_client::BucketServiceClient, list_buckets_request::Order,
        statistics_service_client::StatisticsServiceClient,
    },
};
use maud::{Markup, html};

use super::{lists, welcome};
use crate::{
    charts,
    components::{self, select},
    context::RequestContext,
    error::{PageError, PageResult},
    fields::Fields,
    formatting::{ago, badge, counted, enum_word, number},
    hit_filter::{DAY, HitFilter},
    layout::{self, Section},
    state::Console,
    urls::page_of,
};

const CHART_DAYS: i32 = 14;
const EVENT_ID_DIGITS: usize = 32;
const STATES: [(&str, &str); 7] = [
    ("", "Unresolved"),
    ("new", "New in 24 h"),
    ("spiking", "Spiking"),
    ("regressed", "Regressed"),
    ("resolved", "Resolved"),
    ("ignored", "Ignored"),
    ("all", "All"),
];
const ORDERS: [(&str, &str, Order); 4] = [
    ("", "Most hits", Order::Hits),
    ("users", "Most users", Order::Users),
    ("latest", "Last seen", Order::LastSeen),
    ("newest", "First seen", Order::FirstSeen),
];

pub(crate) async fn list(Shared(console): Shared<Console>, ctx: RequestContext) -> PageResult {
    let (project, query) = (ctx.project()?, &ctx.query);
    let parent = match query.exact("program") {
        "" => Programs::All(project.clone()).to_string(),
        program => project.program(program)?.to_string(),
    };
    let order = ORDERS.iter().find(|(name, ..)| *name == query.get("order")).map_or(Order::Hits, |it| it.2);
    let (hit_filter, page_token) = (HitFilter::from_query(query), query.get("page").to_owned());
    let (chart, period) = hit_filter.chart(&parent, CHART_DAYS);
    let filter = filter(query, &hit_filter);
    let (event_id, filter) = (filter.event_id.clone(), Some(filter));
    let listing = ListBucketsRequest {
        parent: parent.clone(),
        filter: filter.clone(),
        order: order.into(),
        page_token,
        page_size: 0,
    };
    let (buckets, statistics) =
        (|| ctx.service(BucketServiceClient::new), || ctx.service(StatisticsServiceClient::new));
    let (page, curve, series, programs) = tokio::try_join!(
        async { buckets().list_buckets(listing).await },
        async { buckets().get_curve(GetCurveRequest { parent: parent.clone(), filter, size: 0 }).await },
        async { statistics().get_series(chart).await },
        lists::program_summaries(&ctx, &project),
    )?;
    let (page, curve) = (page.into_inner(), curve.into_inner());
    if programs.is_empty() {
        return Ok(welcome::page(&console, &ctx, &project).await);
    }
    if !query.exact("program").is_empty() && programs.iter().all(|it| it.program != query.exact("program")) {
        return Err(PageError::Failed(
            StatusCode::NOT_FOUND,
            format!("no program named {:?} has sent a report", query.exact("program")),
        ));
    }
    // The chart follows the program, version, environment and period, but ignores the search and the state.
    let is_searched = !query.get("q").is_empty() || !query.get("state").is_empty();
    let content = html! {
        h1 { "Buckets" }
        .pair {
            section.card {
                h2 { (counted(series.get_ref().counts.iter().sum::<u64>(), "hit")) " in " (period) @if is_searched { span.sub { "in all buckets" } } }
                (charts::hits(series.get_ref(), query.exact("program").is_empty()))
            }
            @if curve.total_count > 0 {
                section.card.wide {
                    h2 { "Half of the hits are in " (number(curve.buckets_for_half)) " of " (counted(curve.bucket_count, "bucket")) }
                    (charts::curve(&curve))
                }
            }
        }
        (filters(query, &hit_filter, &programs))
        form method="post" {
            .card.flush { @if page.buckets.is_empty() { p.empty { "No bucket matches this filter." } } @else { (table(&page.buckets, order, |page| hit_filter.link(page, &event_id))) } }
            p.actions {
                span.muted { (counted(page.total_size, "bucket")) }
                @if page.buckets.len() > 1 { button.wide.writing title="The others are merged into the first" { "Merge the selected" } }
                (components::pager(query, &page.next_page_token))
            }
        }
    };
    Ok(layout::page(&project, Section::Buckets, "Buckets", &ctx.hide_controls_if_read_only(content)))
}

fn filter(query: &Fields, hit_filter: &HitFilter) -> BucketFilter {
    let states: &[State] = match query.get("state") {
        "all" => &[],
        // A search without a state covers all states.
        "" if !query.get("q").is_empty() => &[],
        "regressed" => &[State::Regressed],
        "resolved" => &[State::Resolved],
        "ignored" => &[State::Ignored],
        _ => &[State::Open, State::Regressed],
    };
    BucketFilter {
        states: states.iter().map(|state| *state as i32).collect(),
        new_since_time: (query.get("state") == "new").then(|| time::timestamp(SystemTime::now() - DAY)),
        spiking: query.get("state") == "spiking",
        ..search(query.get("q"), hit_filter.bucket_filter())
    }
}

/// Adds the search box's text to the filter. Besides plain words, it accepts `user:ID`, `owner:TEAM`, `assignee:NAME`,
/// `KEY=VALUE` and an event's id. Double quotes allow spaces within a value.
fn search(text: &str, mut filter: BucketFilter) -> BucketFilter {
    let (mut words, mut is_quoted) = (Vec::new(), false);
    let ends_word = |character: char| {
        is_quoted ^= character == '"';
        character.is_whitespace() && !is_quoted
    };
    for word in text.split(ends_word).map(|word| word.replace('"', "")).filter(|word| !word.is_empty()) {
        let digits = word.replace('-', "");
        match (word.split_once(':'), word.split_once('=')) {
            (Some(("user", id)), _) => filter.user = id.into(),
            (Some(("owner", name)), _) => filter.owner = name.into(),
            (Some(("assignee", name)), _) => filter.assignee = name.into(),
            (_, Some((key, value))) if !key.is_empty() && !value.is_empty() => {
                filter.attributes.insert(key.into(), value.into());
            }
            _ if digits.len() == EVENT_ID_DIGITS && digits.bytes().all(|it| it.is_ascii_hexdigit()) => {
                filter.event_id = digits;
            }
            _ => words.push(word),
        }
    }
    BucketFilter { text: words.join(" "), ..filter }
}

fn filters(query: &Fields, hit_filter: &HitFilter, programs: &[ProgramSummary]) -> Markup {
    let names = programs.iter().map(|it| (it.program.as_str(), it.program.as_str()));
    let chosen = programs.iter().find(|it| it.program == query.exact("program"));
    let shown = programs.iter().filter(|it| chosen.is_none_or(|chosen| chosen.program == it.program));
    let environments: BTreeSet<&str> = shown.flat_map(|it| &it.environments).map(String::as_str).collect();
    let versions = chosen.iter().flat_map(|it| &it.versions).map(String::as_str).collect();
    html! {
        form.filters role="search" autocomplete="off" data-submit-on-change {
            label.grow {
                span { "Search" }
                input type="search" name="q" value=(query.get("q")) placeholder="Words, an id, user:ID or KEY=VALUE" data-key="/";
            }
            (select("Program", "program", query.exact("program"), [("", "All")].into_iter().chain(names)))
            (hit_filter.controls(versions, Vec::from_iter(environments)))
            (select("State", "state", query.get("state"), STATES))
            (select("Order", "order", query.get("order"), ORDERS.map(|(name, text, _)| (name, text))))
            button { "Show" }
        }
    }
}

fn table(buckets: &[Bucket], order: Order, link: impl Fn(&str) -> String) -> Markup {
    // A narrow screen has room for only one count, so it shows the count that the list is sorted by.
    let by_users = order == Order::Users;
    html! {
        table.rows {
            thead { tr {
                th.wide { span.unseen { "Choose" } } th { "Bucket" } th.wide { "14 days" } th.right.wide[by_users] { "Hits" }
                th.right.wide[!by_users] { "Users" } th.right.wide { "Last seen" }
            } }
            @for bucket in buckets {
                tr {
                    td.tick.wide { input.writing type="checkbox" name="bucket" value=(bucket.name) aria-label={ "Choose " (bucket.signature) }; }
                    td.main {
                        a href=(link(&page_of(&bucket.name))) data-row { (bucket.signature) }
                        .sub {
                            (bucket.program) " " (bucket.last_version) (badges(bucket))
                            @for person in bucket.owners.iter().chain([&bucket.assignee]).filter(|it| !it.is_empty()) { span.person { (person) } }
                            @if !bucket.investigation.is_empty() { a href=(page_of(&bucket.investigation)) { "investigation" } }
                        }
                    }
                    td.wide { (charts::sparkline(&bucket.daily_counts)) }
                    td.right.strong.wide[by_users] { (number(bucket.selected_count)) }
                    td.right.wide[!by_users] { @if bucket.selected_user_count > 0 { (number(bucket.selected_user_count)) } @else { "–" } }
                    td.right.muted.wide { (ago(bucket.last_seen_time)) }
                }
            }
        }
    }
}

/// Renders badges for a bucket that is new, spiking, or not open.
pub(super) fn badges(bucket: &Bucket) -> Markup {
    let is_new = bucket
        .first_seen_time
        .is_some_and(|first| time::now().seconds - first.seconds < DAY.as_secs() as i64);
    html! {
        @if bucket.state() != State::Open { (badge(&enum_word(bucket.state().as_str_name()))) }
        @if bucket.spike.is_some() { (badge("spiking")) }
        @if is_new { (badge("new")) }
    }
}
