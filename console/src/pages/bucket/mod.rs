//! The page of one bucket.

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
    components::{self, card, copyable},
    context::{RequestContext, optional},
    error::PageResult,
    formatting::counted,
    hit_filter::HitFilter,
    layout::{self, Section},
    urls::{link, page_of},
};

const CHART_DAYS: i32 = 30;
const SHOWN_FRAMES: usize = 8;
const SHOWN_VARIANTS: usize = 10;

pub(crate) async fn show(ctx: RequestContext) -> PageResult {
    let (project, buckets) = (ctx.project()?, || ctx.service(BucketServiceClient::new));
    let bucket = buckets().get_bucket(GetBucketRequest { name: ctx.path.clone() }).await?.into_inner();
    let (name, statistics) = (|| bucket.name.clone(), || ctx.service(StatisticsServiceClient::new));
    let (hit_filter, page_size) = (HitFilter::from_query(&ctx.query), i32::MAX);
    let (chart, period) = hit_filter.chart(&bucket.name, CHART_DAYS);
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
        report::samples(&ctx, &bucket.name),
        with_filtered_counts(&ctx, &bucket, &hit_filter),
    )?;
    let (series, variants) = (series.into_inner(), variants.into_inner().variants);
    let samples: Vec<&Sample> =
        samples.iter().filter(|it| it.report.as_ref().is_some_and(|it| hit_filter.matches(it))).collect();
    let wanted = samples.iter().find(|it| id_of(&it.name) == ctx.query.get("report"));
    let is_missing = wanted.is_none() && !ctx.query.get("report").is_empty();
    let featured =
        wanted.map_or_else(|| featured_sample(&bucket, &samples, &variants), |sample| (*sample).clone());
    let (stacks, investigations, next_step) = tokio::join!(
        failure::stacks(&ctx, &bucket, &featured),
        investigations(&ctx, &bucket),
        next_step(&ctx, &project, &bucket),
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
            (components::warning(&format!("it has hits in {}, which should have the fix", fix.failing_versions.join(", "))))
        }
        @for it in &investigations { (investigation::headline(it, true)) }
        .columns {
            div {
                @for it in &bucket.suggestions {
                    (card(if it.merge_bucket.is_empty() { "This may be two bugs" } else { "This may be a duplicate" }, &actions::suggestion(it)))
                }
                section.card {
                    h2 { "Stack" @if !featured.name.is_empty() { span.switch { a href=(page_of(&featured.name)) { "See the whole report" } } } }
                    @if is_missing { p.muted { "The event that you searched for was counted here, but not stored in full. This is another report of the bucket." } }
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
                        (hit_filter.controls(versions, bucket.environments.iter().map(String::as_str).collect()))
                        noscript { button { "Show" } }
                    }
                    (sidebar::facts(&bucket, &selected))
                }
                (card(&format!("{} in {period}", counted(series.counts.iter().sum::<u64>(), "hit")), &charts::hits(&series, false)))
                (card("Versions", &sidebar::versions(&bucket, Some(&series).filter(|_| !hit_filter.is_everything()))))
                (card(if hit_filter.is_everything() { "Over-represented" } else { "Over-represented among all its hits" }, &sidebar::attributes(correlations.get_ref())))
                (card("History", &sidebar::history(&changes.get_ref().changes)))
            }
        }
    };
    Ok(layout::page(&project, Section::Buckets, &bucket.signature, &ctx.hide_controls_if_read_only(content)))
}

/// Returns the bucket with the counts of the filtered hits. The counts are zero if no hit matches the filter.
async fn with_filtered_counts(
    ctx: &RequestContext,
    bucket: &Bucket,
    hit_filter: &HitFilter<'_>,
) -> Result<Bucket, Status> {
    if hit_filter.is_everything() {
        return Ok(bucket.clone());
    }
    let (parent, filter) = (
        ProgramName::of(&bucket.name)?.to_string(),
        BucketFilter { text: bucket.id.clone(), ..hit_filter.bucket_filter() },
    );
    let request = ListBucketsRequest { parent, filter: Some(filter), ..Default::default() };
    let listed = ctx.service(BucketServiceClient::new).list_buckets(request).await?.into_inner().buckets;
    Ok(listed.into_iter().find(|it| it.id == bucket.id).unwrap_or_default())
}

/// Returns the newest sample with the bucket's signature. Samples from a merged bucket may have another signature.
fn featured_sample(bucket: &Bucket, samples: &[&Sample], variants: &[Variant]) -> Sample {
    let fits = |sample: &&&Sample| {
        variants.iter().any(|it| it.id == sample.variant && it.signature == bucket.signature)
    };
    let without_sample = || Sample { trace: bucket.trace.clone(), ..Sample::default() };
    samples.iter().find(fits).map_or_else(without_sample, |sample| (*sample).clone())
}

/// Returns the bucket's latest investigation. If that verified no commit, an earlier investigation that did comes
/// first. The list is empty if there is none or it has expired.
async fn investigations(ctx: &RequestContext, bucket: &Bucket) -> Vec<Investigation> {
    let request = GetInvestigationRequest { name: bucket.investigation.clone() };
    let Ok(latest) = ctx.service(InvestigationServiceClient::new).get_investigation(request).await else {
        return Vec::new();
    };
    let verified =
        if latest.get_ref().state() == State::Verified { None } else { earlier_verified(ctx, bucket).await };
    verified.into_iter().chain([latest.into_inner()]).collect()
}

/// Renders what the user must set up before this bucket can be investigated.
async fn next_step(ctx: &RequestContext, project: &ProjectName, bucket: &Bucket) -> Markup {
    let Some(program) = ProgramName::of(&bucket.name).ok().filter(|_| !bucket.match_command.is_empty())
    else {
        return html! {};
    };
    let (mut service, settings) =
        (ctx.service(CommitSearchServiceClient::new), programs::page_of(project, program.id()));
    let registered = optional(service.get_program(GetProgramRequest { name: program.to_string() })).await;
    let has_version = bucket.versions.iter().any(|it| !it.version.is_empty());
    html! {
        section.card {
            h2 { "Find the commit behind it" }
            @if registered.is_err_and(|status| status.code() == Code::NotFound) {
                (programs::repository_benefits(program.id()))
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

/// Finds a verified investigation of the bucket among the program's latest, so that a later inconclusive investigation
/// does not hide it.
async fn earlier_verified(ctx: &RequestContext, bucket: &Bucket) -> Option<Investigation> {
    let parent = Programs::One(ProgramName::of(&bucket.name).ok()?).to_string();
    let request = ListInvestigationsRequest { parent, page_size: i32::MAX, ..Default::default() };
    let listed = ctx.service(InvestigationServiceClient::new).list_investigations(request).await.ok()?;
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
                (components::collapsed(variants, SHOWN_VARIANTS, |variants| html! {
                    @for variant in variants {
                        label.variant {
                            input.writing type="checkbox" name="variant" value=(variant.id);
                            span {
                                b { (variant.signature) }
                                @if let Some(trace) = &variant.trace { span { (trace.message.lines().next().unwrap_or_default()) } }
                                code { (top_frames(variant)) } span.sub { (variant.reason) }
                            }
                            span.muted { (counted(variant.count, "hit")) }
                        }
                    }
                }))
                @if matches!(bucket.state(), bucket::State::Resolved | bucket::State::Ignored) {
                    p.sub.writing { "What you split off becomes a bucket of its own, which is open." }
                }
                p.actions.writing { button name="do" value="split" { "Split off the selected" } button name="do" value="investigate" { "Investigate the first selected" } }
            }
        }
        @for id in &bucket.merged_ids {
            .muted { "Bucket " code { (id) } " was merged into this one." (actions::inline_button("unmerge", id, "Unmerge")) }
        }
    }
}

/// Formats a variant's innermost frames, which distinguish variants with the same signature.
fn top_frames(variant: &Variant) -> String {
    let frames = variant.trace.iter().flat_map(|trace| &trace.frames).take(SHOWN_FRAMES);
    let name = |frame: &Frame| match frame.line {
        0 => Some(frame.function.clone()).filter(|it| !it.is_empty()).unwrap_or_else(|| "??".into()),
        line => format!("{}:{line}", frame.function),
    };
    frames.map(name).collect::<Vec<_>>().join(" ← ")
}
