//! One report that a bucket has kept whole.

mod circumstances;
pub(super) mod failure;
mod frames;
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
    fields::page_of,
    frame::{self, Section, card},
    visit::{Answer, Problem, Visit},
    words::{ago, counted},
};

/// What sets one sample apart from the others in their list.
const TELLING_ATTRIBUTES: [&str; 5] = ["transaction", "server_name", "host", "os", "os.name"];
const LISTED_ATTRIBUTES: usize = 2;
const LISTED_SAMPLES: usize = 8;

/// Newest first.
pub(super) async fn samples(visit: &Visit, bucket: &str) -> Result<Vec<Sample>, Status> {
    let request = ListSamplesRequest { parent: bucket.to_owned(), page_size: i32::MAX, ..Default::default() };
    let mut samples = visit.of(BucketServiceClient::new).list_samples(request).await?.into_inner().samples;
    samples.sort_by_key(|sample| time_of(sample).map(|time| (time.seconds, time.nanos)));
    samples.reverse();
    Ok(samples)
}

fn time_of(sample: &Sample) -> Option<inquest_proto::Timestamp> {
    sample.report.as_ref().and_then(|report| report.event_time).or(sample.receive_time)
}

pub(crate) async fn show(visit: Visit) -> Answer {
    let (project, (name, _)) = (visit.project()?, visit.path.rsplit_once("/samples/").unwrap_or_default());
    let request = GetBucketRequest { name: name.to_owned() };
    let bucket = visit.of(BucketServiceClient::new).get_bucket(request).await?.into_inner();
    let samples = samples(&visit, &bucket.name).await?;
    let at = samples.iter().position(|sample| id_of(&sample.name) == id_of(&visit.path));
    let gone = "the bucket does not hold this report, which may have expired";
    let at = at.ok_or_else(|| Problem::Refused(StatusCode::NOT_FOUND, gone.into()))?;
    let sample = &samples[at];
    let (report, trace) =
        (sample.report.clone().unwrap_or_default(), sample.trace.clone().unwrap_or_default());
    let context = trace.context.clone().unwrap_or_default();
    let stacks = failure::stacks(&visit, &bucket, sample).await;
    let content = html! {
        .heading {
            p.crumbs {
                a href=(page_of(&bucket.name)) { (bucket.program) " / " code { (bucket.id) } } " / report " code { (id_of(&sample.name)) }
            }
            (steps(&samples, at))
        }
        h1 { (bucket.signature) }
        (failure::messages(&trace))
        .columns {
            div {
                (card("Stack", &stacks))
                @if let Some(request) = &context.request { (card("Request", &circumstances::request(request))) }
                @if !report.breadcrumbs.is_empty() { (card("Breadcrumbs", &circumstances::timeline(&report, &trace))) }
                @if !context.details.is_empty() { (card("Added by the program", &values::table(&context.details, false))) }
                @if !report.text().is_empty() {
                    details.card { summary { "The text as it was sent" } pre.text tabindex="0" { (String::from_utf8_lossy(report.text())) } }
                }
            }
            aside {
                section.card { (circumstances::facts(&project, &report, time_of(sample))) (circumstances::files(sample, &report)) }
                @if !report.attributes.is_empty() { (card("Attributes", &circumstances::attributes(&project, &report))) }
                @if !context.packages.is_empty() {
                    details.card { summary { (counted(context.packages.len() as u64, "package")) } (values::pairs(&context.packages)) }
                }
            }
        }
    };
    Ok(frame::page(&project, Section::Buckets, &bucket.signature, &content))
}

fn steps(samples: &[Sample], at: usize) -> Markup {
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

/// A bucket's samples, each with the way to its page.
pub(super) fn list(bucket: &Bucket, samples: &[&Sample]) -> Markup {
    let rows = |samples: &[&Sample]| html! { ol.samples { @for sample in samples { (row(sample)) } } };
    html! {
        @if samples.is_empty() {
            p.muted { "None of these hits is kept whole." }
        } @else {
            (frame::folded(samples, LISTED_SAMPLES, rows))
            p.sub { "Of its " (counted(bucket.count, "hit")) ", up to 20 are kept whole: the first five, and the first of each recent version, environment and day." }
        }
    }
}

fn row(sample: &Sample) -> Markup {
    let report = sample.report.clone().unwrap_or_default();
    let environment = Report::environment_in(&report.attributes);
    let mut attributes: Vec<_> =
        report.attributes.iter().filter(|(_, value)| *value != environment).collect();
    attributes.sort_by_key(|(key, _)| !TELLING_ATTRIBUTES.contains(&key.as_str()));
    let files = circumstances::blobs(sample, &report).count() as u64;
    html! {
        li {
            a href=(page_of(&sample.name)) { (ago(time_of(sample))) }
            b { (report.version) } span { (environment) }
            span.muted { @for (key, value) in attributes.iter().take(LISTED_ATTRIBUTES) { (key) "=" (value) " " } }
            @if files > 0 { span.badge.note { (counted(files, "file")) } }
        }
    }
}
