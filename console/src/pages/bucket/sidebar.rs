//! The sidebar of a bucket's page: its counts, triage state, versions and history.

use std::cmp::Reverse;

use inquest_proto::v1::{Bucket, BucketChange, Correlations, Series};
use maud::{Markup, html};

use crate::{
    charts,
    components::collapsed,
    formatting::{actor, ago, counted, number, percent},
    pages::actions,
    urls::page_of,
};

const SHOWN_VERSIONS: usize = 8;
const SHOWN_CHANGES: usize = 12;

/// Renders the bucket's counts and state. `selected` has the counts of the hits that match the page's filter.
pub(super) fn facts(bucket: &Bucket, selected: &Bucket) -> Markup {
    html! {
        dl.facts {
            div { dt { "Hits" } dd.large { (number(selected.selected_count)) } }
            div { dt { "Users" } dd.large { @if selected.selected_user_count > 0 { (number(selected.selected_user_count)) } @else { "–" } } }
            div { dt { "First seen anywhere" } dd { (ago(bucket.first_seen_time)) } }
            div { dt { "Last seen" } dd { (ago(selected.last_seen_time)) } }
            @if !bucket.environments.is_empty() { .whole { dt { "Environments" } dd { (bucket.environments.join(", ")) } } }
            @if !bucket.owners.is_empty() { .whole { dt { "Owners" } dd { (bucket.owners.join(", ")) } } }
            @if let Some(replay) = &bucket.replay { .whole { dt { "In the latest build" } dd { (replay.summary) } } }
            @if !bucket.assignee.is_empty() { .whole { dt { "Assignee" } dd { (bucket.assignee) (actions::inline_button("assign", "", "Unassign")) } } }
            @if !bucket.suggested_assignee.is_empty() {
                .whole { dt { "Author of the verified commit" } dd { (bucket.suggested_assignee) (actions::inline_button("assign", &bucket.suggested_assignee, "Assign")) } }
            }
            @if let Some(spike) = bucket.spike {
                .whole { dt { "Spike" } dd { "Up to " (counted(spike.machine_count, "machine")) " an hour, from " (format!("{:.1}", spike.usual_count)) } }
            }
            @if let Some(fix) = &bucket.resolution {
                .whole { dt { "Fixed in" } dd { @if fix.versions.is_empty() { "the version after " (fix.after_version) } @else { (fix.versions.join(", ")) } } }
            }
            @if bucket.ignore_expire_time.is_some() { .whole { dt { "No longer ignored" } dd { (ago(bucket.ignore_expire_time)) } } }
            @if let Some(request) = &bucket.data_request {
                @let wanted = request.wanted_data.clone().unwrap_or_default();
                .whole {
                    dt { "Asks " (counted(request.remaining_count, "more client")) " for" }
                    dd { @if wanted.full_dump { "a full dump " } (wanted.files.join(", ")) (actions::inline_button("withdraw", "", "Withdraw")) }
                }
            }
            @if let Some(solution) = &bucket.solution { .whole { dt { "Advice for clients" } dd { (solution.text) " " (solution.uri) } } }
            @for ticket in &bucket.tickets {
                .whole {
                    dt { "Ticket" }
                    dd {
                        @if ticket.starts_with("https://") || ticket.starts_with("http://") { a href=(ticket) rel="noreferrer" { (ticket) } } @else { (ticket) }
                        (actions::inline_button("unlink", ticket, "Unlink"))
                    }
                }
            }
        }
    }
}

/// Renders the versions, most hits first. With a chart, only the hits in that chart are counted.
pub(super) fn versions(bucket: &Bucket, chart: Option<&Series>) -> Markup {
    let mut versions: Vec<(&str, u64)> = match chart {
        Some(chart) => chart.versions.iter().map(|it| (&*it.version, it.counts.iter().sum())).collect(),
        None => bucket.versions.iter().map(|it| (&*it.version, it.count)).collect(),
    };
    versions.sort_by_key(|(_, count)| Reverse(*count));
    let total = chart.map_or(bucket.count, |chart| chart.counts.iter().sum());
    let unlisted = total.saturating_sub(versions.iter().map(|(_, count)| count).sum());
    versions.extend((unlisted > 0).then_some(("older ones", unlisted)));
    let table = |versions: &[(&str, u64)]| {
        html! {
            table.shares {
                @for (version, count) in versions {
                    tr {
                        th scope="row" { @if version.is_empty() { "not named" } @else { (version) } }
                        td { (charts::bar(*count as f64 / total.max(1) as f64)) }
                        td.right { (number(*count)) }
                    }
                }
            }
        }
    };
    html! { @if versions.is_empty() { p.muted { "None has a hit in the chart." } } (collapsed(&versions, SHOWN_VERSIONS, table)) }
}

pub(super) fn attributes(found: &Correlations) -> Markup {
    html! {
        @if found.correlations.is_empty() { p.muted { "Nothing sets its " (counted(found.machine_count, "machine")) " apart from the program's others." } }
        @for it in found.correlations.iter().filter(|it| it.explained_by.is_empty()) {
            p.finding { span.muted { (it.key) } " " b { (it.value) } }
            table.shares {
                tr { th scope="row" { "here" } td { (charts::bar(it.share)) } td.right { (percent(it.share)) } }
                tr.baseline { th scope="row" { "elsewhere" } td { (charts::bar(it.baseline_share)) } td.right { (percent(it.baseline_share)) } }
            }
        }
    }
}

pub(super) fn history(changes: &[BucketChange]) -> Markup {
    collapsed(&changes.iter().rev().collect::<Vec<_>>(), SHOWN_CHANGES, entries)
}

fn entries(changes: &[&BucketChange]) -> Markup {
    html! {
        ol.history {
            @for change in changes {
                li {
                    (change.summary)
                    @if !change.note.is_empty() { " " q { (change.note) } }
                    @for other in change.other_buckets.iter().filter(|_| change.event == "bucket.split") { " " a href=(page_of(other)) { "See it" } }
                    .sub { (ago(change.time)) @if !change.actor.is_empty() { ", by " (actor(&change.actor, &change.actor_description)) } }
                }
            }
        }
    }
}
