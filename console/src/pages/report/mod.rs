//! The page of one sample, which is a report that a bucket stores in full.

pub(super) mod failure;
mod frames;
mod metadata;
mod values;

use axum::http::StatusCode;
use inquest_proto::{
    names::id_of,
    v1::{
        Bucket, GetBucketRequest, ListSamplesRequest, Report, Sample,
        bucket_service_client::BucketServiceClient,
    },
};
use maud::{Markup, html};
use tonic::Status;

use crate::{
    components::{self, card},
    context::RequestContext,
    error::{PageError, PageResult},
    formatting::{ago, counted},
    layout::{self, Section},
    urls::page_of,
};

/// The attributes that best distinguish the samples in a list.
const DISTINGUISHING_ATTRIBUTES: [&str; 5] = ["transaction", "server_name", "host", "os", "os.name"];
const LISTED_ATTRIBUTES: usize = 2;
const LISTED_SAMPLES: usize = 8;

/// Returns a bucket's samples, newest first.
pub(super) async fn samples(ctx: &RequestContext, bucket: &str) -> Result<Vec<Sample>, Status> {
    let request = ListSamplesRequest { parent: bucket.to_owned(), page_size: i32::MAX, ..Default::default() };
    let mut samples = ctx.service(BucketServiceClient::new).list_samples(request).await?.into_inner().samples;
    samples.sort_by_key(|sample| time_of(sample).map(|time| (time.seconds, time.nanos)));
    samples.reverse();
    Ok(samples)
}

fn time_of(sample: &Sample) -> Option<inquest_proto::Timestamp> {
    sample.report.as_ref().and_then(|report| report.event_time).or(sample.receive_time)
}

pub(crate) async fn show(ctx: RequestContext) -> PageResult {
    let (project, (name, _)) = (ctx.project()?, ctx.path.rsplit_once("/samples/").unwrap_or_default());
    let request = GetBucketRequest { name: name.to_owned() };
    let bucket = ctx.service(BucketServiceClient::new).get_bucket(request).await?.into_inner();
    let samples = samples(&ctx, &bucket.name).await?;
    let at = samples.iter().position(|sample| id_of(&sample.name) == id_of(&ctx.path));
    let gone = "the bucket does not hold this report, which may have expired";
    let at = at.ok_or_else(|| PageError::Failed(StatusCode::NOT_FOUND, gone.into()))?;
    let sample = &samples[at];
    let (report, trace) =
        (sample.report.clone().unwrap_or_default(), sample.trace.clone().unwrap_or_default());
    let context = trace.context.clone().unwrap_or_default();
    let stacks = failure::stacks(&ctx, &bucket, sample).await;
    let content = html! {
        .heading {
            p.crumbs {
                a href=(page_of(&bucket.name)) { (bucket.program) " / " code { (bucket.id) } } " / report " code { (id_of(&sample.name)) }
            }
            (navigation(&samples, at))
        }
        h1 { (bucket.signature) }
        (failure::messages(&trace))
        .columns {
            div {
                (card("Stack", &stacks))
                @if let Some(request) = &context.request { (card("Request", &metadata::request(request))) }
                @if !report.breadcrumbs.is_empty() { (card("Breadcrumbs", &metadata::timeline(&report, &trace))) }
                @if !context.details.is_empty() { (card("Added by the program", &values::table(&context.details, false))) }
                @if !report.text().is_empty() {
                    details.card { summary { "The text as it was sent" } pre.text tabindex="0" { (inquest_text::decode(report.text())) } }
                }
            }
            aside {
                section.card { (metadata::facts(&project, &report, time_of(sample))) (metadata::files(sample, &report)) }
                @if !report.attributes.is_empty() { (card("Attributes", &metadata::attributes(&project, &report))) }
                @if !context.packages.is_empty() {
                    details.card { summary { (counted(context.packages.len() as u64, "package")) } (values::pairs(&context.packages)) }
                }
            }
        }
    };
    Ok(layout::page(&project, Section::Buckets, &bucket.signature, &content))
}

fn navigation(samples: &[Sample], at: usize) -> Markup {
    let step = |to: Option<usize>, key: &str, title: &str| match to.and_then(|to| samples.get(to)) {
        Some(sample) => {
            html! { a.button href=(page_of(&sample.name)) data-key=(key) { (title) " " kbd { (key) } } }
        }
        None => html! { button disabled { (title) " " kbd { (key) } } },
    };
    html! {
        nav.actions aria-label="Reports" {
            (step(at.checked_sub(1), "[", "Newer"))
            span.muted { (at + 1) " of " (samples.len()) }
            (step(Some(at + 1), "]", "Older"))
        }
    }
}

/// Renders the list of a bucket's samples, with a link to each.
pub(super) fn list(bucket: &Bucket, samples: &[&Sample]) -> Markup {
    let rows = |samples: &[&Sample]| html! { ol.samples { @for sample in samples { (row(sample)) } } };
    html! {
        @if samples.is_empty() {
            p.muted { "None of these hits is stored in full." }
        } @else {
            (components::collapsed(samples, LISTED_SAMPLES, rows))
            p.sub { "Of its " (counted(bucket.count, "hit")) ", up to 20 are stored in full: the first five, and the first of each recent version, environment and day." }
        }
    }
}

fn row(sample: &Sample) -> Markup {
    let report = sample.report.clone().unwrap_or_default();
    let environment = Report::environment_in(&report.attributes);
    let mut attributes: Vec<_> =
        report.attributes.iter().filter(|(_, value)| *value != environment).collect();
    attributes.sort_by_key(|(key, _)| !DISTINGUISHING_ATTRIBUTES.contains(&key.as_str()));
    let files = metadata::blobs(sample, &report).count() as u64;
    html! {
        li {
            a href=(page_of(&sample.name)) { (ago(time_of(sample))) }
            b { (report.version) } span { (environment) }
            span.muted { @for (key, value) in attributes.iter().take(LISTED_ATTRIBUTES) { (key) "=" (value) " " } }
            @if files > 0 { span.badge.note { (counted(files, "file")) } }
        }
    }
}
