//! One bucket.

use inquest_proto::{
    names::{ProgramName, Programs, id_of},
    v1::{
        Bucket, BucketChange, Correlations, GetBucketRequest, GetCorrelationsRequest,
        GetInvestigationRequest, GetSeriesRequest, Investigation, ListBucketChangesRequest,
        ListInvestigationsRequest, ListSamplesRequest, ListVariantsRequest, Variant,
        bucket_service_client::BucketServiceClient, investigation::State,
        investigation_service_client::InvestigationServiceClient, series::Step,
        statistics_service_client::StatisticsServiceClient,
    },
};
use maud::{Markup, html};

use super::{actions, buckets::badges, investigation, samples, stack};
use crate::{
    charts,
    fields::{link, page_of},
    frame::{self, Section, card},
    visit::{Answer, Visit},
    words::{ago, counted, number, percent},
};

const SHOWN_VERSIONS: usize = 8;
const SHOWN_CHANGES: usize = 12;

pub(crate) async fn show(visit: Visit) -> Answer {
    let (project, buckets) = (visit.project()?, || visit.of(BucketServiceClient::new));
    let bucket = buckets().get_bucket(GetBucketRequest { name: visit.path.clone() }).await?.into_inner();
    let (name, statistics) = (|| bucket.name.clone(), || visit.of(StatisticsServiceClient::new));
    let step = if visit.query.get("step") == "hour" { Step::Hour } else { Step::Day };
    let (series, correlations, variants, samples, changes) = tokio::try_join!(
        async {
            statistics().get_series(GetSeriesRequest { name: name(), step: step.into(), size: 0 }).await
        },
        async { statistics().get_correlations(GetCorrelationsRequest { name: name() }).await },
        async { buckets().list_variants(ListVariantsRequest { parent: name(), ..Default::default() }).await },
        async { buckets().list_samples(ListSamplesRequest { parent: name(), ..Default::default() }).await },
        async {
            buckets()
                .list_bucket_changes(ListBucketChangesRequest {
                    parent: name(),
                    page_size: i32::MAX,
                    ..Default::default()
                })
                .await
        },
    )?;
    let (samples, request) =
        (samples.into_inner().samples, GetInvestigationRequest { name: bucket.investigation.clone() });
    // There may have been none, or it may have expired.
    let investigated = visit.of(InvestigationServiceClient::new).get_investigation(request).await.ok();
    let investigated = investigated.map(|it| it.into_inner());
    let proved = match &investigated {
        Some(latest) if latest.state() != State::Verified => earlier_proof(&visit, &bucket).await,
        _ => None,
    };
    let stack = stack::of_bucket(&visit, &bucket, &samples).await;
    let content = html! {
        p.crumbs {
            a href=(link(&format!("/{project}/buckets"), [("program", bucket.program.as_str())])) { (bucket.program) }
            " / " code { (bucket.id) } (badges(&bucket))
        }
        h1 { (bucket.signature) }
        @if let Some(trace) = bucket.trace.as_ref().filter(|trace| !trace.message.is_empty()) { p.message { (trace.message) } }
        (actions::bar(&bucket))
        @for it in proved.iter().chain(&investigated) { (investigation::headline(it, true)) }
        .columns {
            div {
                @for it in &bucket.suggestions {
                    (card(if it.merge_bucket.is_empty() { "This may be two bugs" } else { "This may be a duplicate" }, &actions::suggestion(it)))
                }
                (card("Stack", &stack))
                (card("Why these reports are together", &grouping(&bucket, &variants.get_ref().variants)))
                (card("Samples", &samples::list(&samples)))
            }
            aside {
                section.card { (facts(&bucket)) }
                section.card {
                    h2 {
                        "Hits"
                        span.switch {
                            a href="?" aria-current=[(step == Step::Day).then_some("true")] { "30 days" }
                            a href="?step=hour" aria-current=[(step == Step::Hour).then_some("true")] { "48 hours" }
                        }
                    }
                    (charts::hits(series.get_ref(), false))
                }
                (card("Versions", &versions(&bucket)))
                (card("Over-represented", &attributes(correlations.get_ref())))
                (card("History", &history(&changes.get_ref().changes)))
            }
        }
    };
    Ok(frame::page(&project, Section::Buckets, &bucket.signature, &visit.as_permitted(content)))
}

/// A later investigation that proves nothing must not hide one that did. It is sought among the program's latest.
async fn earlier_proof(visit: &Visit, bucket: &Bucket) -> Option<Investigation> {
    let parent = Programs::One(ProgramName::of(&bucket.name).ok()?).to_string();
    let request = ListInvestigationsRequest { parent, page_size: i32::MAX, ..Default::default() };
    let listed = visit.of(InvestigationServiceClient::new).list_investigations(request).await.ok()?;
    let is_own = |it: &Investigation| {
        it.bucket.as_ref().is_some_and(|of| of.id == bucket.id || bucket.merged_ids.contains(&of.id))
    };
    listed.into_inner().investigations.into_iter().find(|it| it.state() == State::Verified && is_own(it))
}

fn facts(bucket: &Bucket) -> Markup {
    html! {
        dl.facts {
            div { dt { "Hits" } dd.large { (number(bucket.count)) } }
            div { dt { "Users" } dd.large { @if bucket.user_count > 0 { (number(bucket.user_count)) } @else { "–" } } }
            div { dt { "First seen" } dd { (ago(bucket.first_seen_time)) } }
            div { dt { "Last seen" } dd { (ago(bucket.last_seen_time)) } }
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
                    dd { @if wanted.full_dump { "a full dump " } (wanted.files.join(", ")) (actions::small("withdraw", "", "Withdraw")) }
                }
            }
            @if let Some(solution) = &bucket.solution { .whole { dt { "Clients are told" } dd { (solution.text) " " (solution.uri) } } }
            @for ticket in &bucket.tickets {
                .whole {
                    dt { "Ticket" }
                    dd {
                        @if ticket.starts_with("https://") || ticket.starts_with("http://") { a href=(ticket) rel="noreferrer" { (ticket) } } @else { (ticket) }
                        (actions::small("unlink", ticket, "Unlink"))
                    }
                }
            }
        }
    }
}

fn grouping(bucket: &Bucket, variants: &[Variant]) -> Markup {
    html! {
        p { (bucket.explanation) }
        @if variants.len() > 1 {
            form method="post" {
                @for variant in variants {
                    label.variant {
                        input type="checkbox" name="variant" value=(variant.id);
                        span { b { (variant.signature) } span.muted { (variant.reason) } }
                        span.muted { (counted(variant.count, "hit")) }
                    }
                }
                p.actions.writing { button name="do" value="split" { "Split the chosen off" } button name="do" value="investigate" { "Investigate the first chosen" } }
            }
        }
        @for id in bucket.merged_ids.iter().take(SHOWN_CHANGES) {
            .muted { "Bucket " code { (id) } " was merged into this one." (actions::small("unmerge", id, "Take back")) }
        }
    }
}

fn versions(bucket: &Bucket) -> Markup {
    html! {
        table.shares {
            @for it in bucket.versions.iter().take(SHOWN_VERSIONS) {
                tr {
                    th scope="row" { @if it.version.is_empty() { "not named" } @else { (it.version) } }
                    td { (charts::bar(it.count as f64 / bucket.count.max(1) as f64)) }
                    td.right { (number(it.count)) }
                }
            }
        }
    }
}

fn attributes(found: &Correlations) -> Markup {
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

fn history(changes: &[BucketChange]) -> Markup {
    html! {
        ol.history {
            @for change in changes.iter().rev().take(SHOWN_CHANGES) {
                li {
                    (change.summary)
                    @if !change.note.is_empty() { " " q { (change.note) } }
                    @for other in change.other_buckets.iter().filter(|_| change.event == "bucket.split") { " " a href=(page_of(other)) { "See it" } }
                    .sub { (ago(change.time)) @if !change.actor.is_empty() { ", by " (id_of(&change.actor)) } }
                }
            }
        }
    }
}
