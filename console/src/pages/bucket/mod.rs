//! One bucket.

mod sidebar;

use inquest_proto::{
    names::{ProgramName, Programs, ProjectName, id_of},
    v1::{
        Bucket, BucketFilter, Frame, GetBucketRequest, GetCorrelationsRequest, GetInvestigationRequest,
        GetProgramRequest, Investigation, ListBucketChangesRequest, ListBucketsRequest, ListCommentsRequest,
        ListInvestigationsRequest, ListVariantsRequest, Sample, Variant, bucket,
        bucket_service_client::BucketServiceClient, commit_search_service_client::CommitSearchServiceClient,
        investigation::State, investigation_service_client::InvestigationServiceClient,
        statistics_service_client::StatisticsServiceClient,
    },
};
use maud::{Markup, html};
use tonic::{Code, Status};

use super::{
    actions,
    buckets::badges,
    investigation,
    report::{self, failure},
    settings::programs,
};
use crate::{
    charts,
    fields::{link, page_of},
    frame::{self, Section, card, copyable},
    scope::Scope,
    visit::{Answer, Visit, optional},
    words::counted,
};

const CHART_DAYS: i32 = 30;
const SHOWN_CALLS: usize = 8;
const SHOWN_VARIANTS: usize = 10;

pub(crate) async fn show(visit: Visit) -> Answer {
    let (project, buckets) = (visit.project()?, || visit.of(BucketServiceClient::new));
    let bucket = buckets().get_bucket(GetBucketRequest { name: visit.path.clone() }).await?.into_inner();
    let (name, statistics) = (|| bucket.name.clone(), || visit.of(StatisticsServiceClient::new));
    let (scope, page_size) = (Scope::of(&visit.query), i32::MAX);
    let (chart, period) = scope.chart(&bucket.name, CHART_DAYS);
    let (series, correlations, variants, comments, changes, samples, selected) = tokio::try_join!(
        async { statistics().get_series(chart).await },
        async { statistics().get_correlations(GetCorrelationsRequest { name: name() }).await },
        async {
            buckets()
                .list_variants(ListVariantsRequest { parent: name(), page_size, ..Default::default() })
                .await
        },
        async {
            buckets()
                .list_comments(ListCommentsRequest { parent: name(), page_size, ..Default::default() })
                .await
        },
        async {
            buckets()
                .list_bucket_changes(ListBucketChangesRequest {
                    parent: name(),
                    page_size,
                    ..Default::default()
                })
                .await
        },
        report::samples(&visit, &bucket.name),
        selection(&visit, &bucket, &scope),
    )?;
    let (series, variants) = (series.into_inner(), variants.into_inner().variants);
    let samples: Vec<&Sample> =
        samples.iter().filter(|it| it.report.as_ref().is_some_and(|it| scope.holds(it))).collect();
    let wanted = samples.iter().find(|it| id_of(&it.name) == visit.query.get("report"));
    let is_missing = wanted.is_none() && !visit.query.get("report").is_empty();
    let featured = wanted.map_or_else(|| featured(&bucket, &samples, &variants), |sample| (*sample).clone());
    let (stacks, investigations, next_step) = tokio::join!(
        failure::stacks(&visit, &bucket, &featured),
        investigations(&visit, &bucket),
        next_step(&visit, &project, &bucket),
    );
    let versions = bucket.versions.iter().map(|it| it.version.as_str()).collect();
    let content = html! {
        p.crumbs {
            a href=(link(&format!("/{project}/buckets"), [("program", bucket.program.as_str())])) { (bucket.program) }
            " / " code { (bucket.id) } (badges(&bucket))
        }
        h1 { (bucket.signature) }
        (failure::messages(&featured.trace.clone().unwrap_or_default()))
        (actions::bar(&bucket))
        @if let Some(fix) = bucket.resolution.as_ref().filter(|it| !it.failing_versions.is_empty()) {
            (frame::warning(&format!("it has hits in {}, which should have the fix", fix.failing_versions.join(", "))))
        }
        @for it in &investigations { (investigation::headline(it, true)) }
        .columns {
            div {
                @for it in &bucket.suggestions {
                    (card(if it.merge_bucket.is_empty() { "This may be two bugs" } else { "This may be a duplicate" }, &actions::suggestion(it)))
                }
                section.card {
                    h2 { "Stack" @if !featured.name.is_empty() { span.switch { a href=(page_of(&featured.name)) { "See the whole report" } } } }
                    @if is_missing { p.muted { "The event that you searched for was counted here, but not kept whole. This is another report of the bucket." } }
                    (stacks)
                }
                (next_step)
                (card("Reports", &report::list(&bucket, &samples)))
                (card("Why these reports are together", &grouping(&bucket, &variants)))
                (card("Comments", &actions::comments(&comments.get_ref().comments)))
            }
            aside {
                section.card {
                    form.filters.compact autocomplete="off" data-submit-on-change {
                        (scope.choosers(versions, bucket.environments.iter().map(String::as_str).collect()))
                        noscript { button { "Show" } }
                    }
                    (sidebar::facts(&bucket, &selected))
                }
                (card(&format!("{} in {period}", counted(series.counts.iter().sum::<u64>(), "hit")), &charts::hits(&series, false)))
                (card("Versions", &sidebar::versions(&bucket, Some(&series).filter(|_| !scope.is_everything()))))
                (card(if scope.is_everything() { "Over-represented" } else { "Over-represented among all its hits" }, &sidebar::attributes(correlations.get_ref())))
                (card("History", &sidebar::history(&changes.get_ref().changes)))
            }
        }
    };
    Ok(frame::page(&project, Section::Buckets, &bucket.signature, &visit.as_permitted(content)))
}

/// The bucket with the numbers of a scope. It has none if it has no hit there.
async fn selection(visit: &Visit, bucket: &Bucket, scope: &Scope<'_>) -> Result<Bucket, Status> {
    if scope.is_everything() {
        return Ok(bucket.clone());
    }
    let (parent, filter) = (
        ProgramName::of(&bucket.name)?.to_string(),
        BucketFilter { text: bucket.id.clone(), ..scope.filter() },
    );
    let request = ListBucketsRequest { parent, filter: Some(filter), ..Default::default() };
    let listed = visit.of(BucketServiceClient::new).list_buckets(request).await?.into_inner().buckets;
    Ok(listed.into_iter().find(|it| it.id == bucket.id).unwrap_or_default())
}

/// The newest sample that fits the bucket's title, which those of a bucket that was merged in may not.
fn featured(bucket: &Bucket, samples: &[&Sample], variants: &[Variant]) -> Sample {
    let fits = |sample: &&&Sample| {
        variants.iter().any(|it| it.id == sample.variant && it.signature == bucket.signature)
    };
    let without_sample = || Sample { trace: bucket.trace.clone(), ..Sample::default() };
    samples.iter().find(fits).map_or_else(without_sample, |sample| (*sample).clone())
}

/// The latest, after one that has proved more. There may have been none, or they may have expired.
async fn investigations(visit: &Visit, bucket: &Bucket) -> Vec<Investigation> {
    let request = GetInvestigationRequest { name: bucket.investigation.clone() };
    let Ok(latest) = visit.of(InvestigationServiceClient::new).get_investigation(request).await else {
        return Vec::new();
    };
    let proved =
        if latest.get_ref().state() == State::Verified { None } else { earlier_proof(visit, bucket).await };
    proved.into_iter().chain([latest.into_inner()]).collect()
}

/// What the program lacks for this bucket to be investigated.
async fn next_step(visit: &Visit, project: &ProjectName, bucket: &Bucket) -> Markup {
    let Some(program) = ProgramName::of(&bucket.name).ok().filter(|_| !bucket.match_command.is_empty())
    else {
        return html! {};
    };
    let (mut service, settings) =
        (visit.of(CommitSearchServiceClient::new), programs::page_of(project, program.id()));
    let registered = optional(service.get_program(GetProgramRequest { name: program.to_string() })).await;
    let has_version = bucket.versions.iter().any(|it| !it.version.is_empty());
    html! {
        section.card {
            h2 { "Find the commit behind it" }
            @if registered.is_err_and(|status| status.code() == Code::NotFound) {
                (programs::gains(program.id()))
                p.actions { a.button.primary href=(settings) { "Connect a repository" } }
            } @else {
                @if has_version { p { "No registered build matches these reports, so nothing says which commit they come from." } }
                @else { p { "These reports name no version. An investigation then takes the build that was registered last." } }
                p.actions { a.button href=(settings) { "Register a build" } }
                (copyable(&bucket.match_command))
            }
        }
    }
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

fn grouping(bucket: &Bucket, variants: &[Variant]) -> Markup {
    html! {
        p { (bucket.explanation) }
        @if variants.len() > 1 {
            form method="post" {
                (frame::folded(variants, SHOWN_VARIANTS, |variants| html! {
                    @for variant in variants {
                        label.variant {
                            input.writing type="checkbox" name="variant" value=(variant.id);
                            span {
                                b { (variant.signature) }
                                @if let Some(trace) = &variant.trace { span { (trace.message.lines().next().unwrap_or_default()) } }
                                code { (calls(variant)) } span.sub { (variant.reason) }
                            }
                            span.muted { (counted(variant.count, "hit")) }
                        }
                    }
                }))
                @if matches!(bucket.state(), bucket::State::Resolved | bucket::State::Ignored) {
                    p.sub.writing { "What you split off becomes a bucket of its own, which is open." }
                }
                p.actions.writing { button name="do" value="split" { "Split the chosen off" } button name="do" value="investigate" { "Investigate the first chosen" } }
            }
        }
        @for id in &bucket.merged_ids {
            .muted { "Bucket " code { (id) } " was merged into this one." (actions::small("unmerge", id, "Take back")) }
        }
    }
}

/// The innermost frames, by which variants with one title can be told apart.
fn calls(variant: &Variant) -> String {
    let frames = variant.trace.iter().flat_map(|trace| &trace.frames).take(SHOWN_CALLS);
    let name = |frame: &Frame| match frame.line {
        0 => Some(frame.function.clone()).filter(|it| !it.is_empty()).unwrap_or_else(|| "??".into()),
        line => format!("{}:{line}", frame.function),
    };
    frames.map(name).collect::<Vec<_>>().join(" ← ")
}
