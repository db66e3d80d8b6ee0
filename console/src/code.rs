//! Renders source code, diffs and suspect commits.

use inquest_proto::v1::{
    Frame, ReadSourceRequest, SourceExcerpt, Suspect, commit_search_service_client::CommitSearchServiceClient,
};
use maud::{Markup, html};

use crate::{
    charts,
    context::{RequestContext, optional},
    formatting::{ago, badge, percent, sentence, short_sha, with_code, without_resource_names},
};

/// Returns the source lines around each frame in a build, or a sentence that explains why there are none.
pub(crate) async fn read(
    ctx: &RequestContext,
    build: &str,
    frames: Vec<Frame>,
    context_lines: u32,
) -> Result<Vec<SourceExcerpt>, String> {
    let request = ReadSourceRequest { name: build.to_owned(), frames, context_lines };
    let answer = optional(ctx.service(CommitSearchServiceClient::new).read_source(request)).await;
    Ok(answer.map_err(|status| sentence(&without_resource_names(status.message())))?.excerpts)
}

/// Renders source lines. `style_line` maps a line's number to its CSS class and to the URL that it links to.
pub(crate) fn excerpt(
    excerpt: &SourceExcerpt,
    style_line: impl Fn(u32) -> (String, Option<String>),
) -> Markup {
    html! {
        .code tabindex="0" {
            .lines {
                @for (number, text) in (excerpt.first_line..).zip(&excerpt.lines) {
                    @let (class, link) = style_line(number);
                    div class=(class) {
                        @if let Some(link) = link { a.number href=(link) tabindex="-1" { (number) } } @else { span.number { (number) } }
                        code { (text) }
                    }
                }
            }
        }
    }
}

/// Renders suspect commits. The first `expanded` of them show their details.
pub(crate) fn suspects(suspects: &[Suspect], expanded: usize) -> Markup {
    html! {
        @for (at, suspect) in suspects.iter().enumerate() {
            details.suspect open[at < expanded] {
                summary data-row {
                    code.sha { (short_sha(&suspect.sha)) }
                    span.subject { (suspect.subject) }
                    @if suspect.verified { (badge("verified")) } @else if suspect.score >= 1.0 {
                        // A score is relative to the other candidates, so a single candidate always has 100%.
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

/// Renders a unified diff without its `@@` lines.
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
