//! Source, and commits with their hunks.

use inquest_proto::v1::{
    Frame, ReadSourceRequest, SourceExcerpt, Suspect, commit_search_service_client::CommitSearchServiceClient,
};
use maud::{Markup, html};

use crate::{
    charts,
    visit::{Visit, optional},
    words::{ago, badge, percent, sentence, short, with_code, without_resource_names},
};

/// For each frame, the lines around it in a build; or why there are none.
pub(crate) async fn read(
    visit: &Visit,
    build: &str,
    frames: Vec<Frame>,
    context_lines: u32,
) -> Result<Vec<SourceExcerpt>, String> {
    let request = ReadSourceRequest { name: build.to_owned(), frames, context_lines };
    let answer = optional(visit.of(CommitSearchServiceClient::new).read_source(request)).await;
    Ok(answer.map_err(|status| sentence(&without_resource_names(status.message())))?.excerpts)
}

/// `dress` gives a line's class, and the page that it leads to.
pub(crate) fn excerpt(excerpt: &SourceExcerpt, dress: impl Fn(u32) -> (String, Option<String>)) -> Markup {
    html! {
        .code tabindex="0" {
            .lines {
                @for (number, text) in (excerpt.first_line..).zip(&excerpt.lines) {
                    @let (class, link) = dress(number);
                    div class=(class) {
                        @if let Some(link) = link { a.number href=(link) tabindex="-1" { (number) } } @else { span.number { (number) } }
                        code { (text) }
                    }
                }
            }
        }
    }
}

/// The first few are unfolded.
pub(crate) fn suspects(suspects: &[Suspect], unfolded: usize) -> Markup {
    html! {
        @for (at, suspect) in suspects.iter().enumerate() {
            details.suspect open[at < unfolded] {
                summary data-row {
                    code.sha { (short(&suspect.sha)) }
                    span.subject { (suspect.subject) }
                    @if suspect.verified { (badge("verified")) } @else if suspect.score >= 1.0 {
                        // A chance is relative to the other candidates, so a lone one has all of it.
                        (badge("the only candidate"))
                    } @else {
                        span.chance title="The estimated chance that it is the culprit" { (charts::bar(suspect.score)) (percent(suspect.score)) }
                    }
                }
                p.muted {
                    (suspect.author) ", " (ago(suspect.commit_time))
                    @if !suspect.repository.is_empty() { ", in " (suspect.repository) }
                }
                (reasons(&suspect.reasons))
                @if let Some(hunk) = suspect.hunk.as_ref().filter(|hunk| !hunk.text.is_empty()) {
                    .file { (hunk.file) ":" (hunk.line) }
                    (diff(&hunk.text))
                }
            }
        }
    }
}

/// Lines of a unified diff, without their `@@` headings.
pub(crate) fn diff(text: &str) -> Markup {
    html! {
        .code tabindex="0" {
            .lines {
                @for line in text.lines().filter(|line| !line.starts_with("@@")) {
                    .added[line.starts_with('+')].removed[line.starts_with('-')] { code { (line) } }
                }
            }
        }
    }
}

pub(crate) fn reasons(reasons: &[String]) -> Markup {
    html! { @if !reasons.is_empty() { ul.reasons { @for reason in reasons { li { (with_code(reason)) } } } } }
}
