//! The forms that change a bucket, and their handlers.

use std::time::Duration;

use axum::response::Redirect;
use inquest_proto::{
    names::{ProgramName, Programs, id_of},
    v1::{
        bucket::State, bucket_service_client::BucketServiceClient,
        investigation_service_client::InvestigationServiceClient, *,
    },
};
use maud::{Markup, html};

use crate::{
    components::{input, request_id, required_input, select},
    context::RequestContext,
    error::{PageError, PageResult},
    fields::Fields,
    formatting::{actor, ago},
    urls::page_of,
};

const IGNORED_DAYS: [(&str, &str); 4] =
    [("", "Until it is reopened"), ("1", "A day"), ("7", "A week"), ("30", "30 days")];

/// Renders the row of actions on a bucket's page.
pub(super) fn bar(bucket: &Bucket) -> Markup {
    let (field, required) = (|caption, name, hint| input(caption, name, "", hint), required_input);
    let note = || field("Note", "note", "Optional, for the history");
    let investigate = html! {
        (field("Version", "version", "The latest of its versions that is registered"))
        (field("Last good version or revision", "good", "The build before"))
        (field("Your own test", "test", "Optional, such as: pytest -x"))
    };
    let request = html! {
        label.tick { input type="checkbox" name="dump" checked; "A full dump" }
        (field("Files", "files", "Paths, separated by commas"))
    };
    html! {
        .actions.writing {
            (menu("investigate", "Investigate", &investigate))
            @if matches!(bucket.state(), State::Resolved | State::Ignored) {
                form method="post" { button name="do" value="reopen" { "Reopen" } }
            } @else {
                (menu("resolve", "Resolve", &html! { (field("Fixed in", "versions", "The next version, or versions separated by commas")) (note()) }))
                (menu("ignore", "Ignore", &html! { (select("For", "days", "", IGNORED_DAYS)) (note()) }))
            }
            (menu("merge", "Merge", &html! { (required("Buckets to merge into this one", "others", "Ids or links, separated by commas")) (note()) }))
            (menu("request", "Ask for data", &request))
            (menu("assign", "Assign", &required("Assignee", "value", "A name or an address")))
            (menu("link", "Link a ticket", &required("Ticket", "value", "Its address or key")))
        }
    }
}

/// Renders a button that opens a small form.
fn menu(action: &str, title: &str, fields: &Markup) -> Markup {
    html! {
        details.menu name="menu" {
            summary.button.primary[action == "investigate"] { (title) }
            form.stacked method="post" {
                (request_id())
                (fields)
                button.primary name="do" value=(action) { (title) }
            }
        }
    }
}

/// Renders a small button that submits `action` with one value.
pub(super) fn inline_button(action: &str, value: &str, title: &str) -> Markup {
    html! { form.inline.writing method="post" { input type="hidden" name="value" value=(value); button.quiet name="do" value=(action) { (title) } } }
}

pub(super) fn comments(comments: &[Comment]) -> Markup {
    html! {
        ol.history {
            @for comment in comments {
                li {
                    p.comment { (comment.text) }
                    .sub { @if comment.author.is_empty() { (actor(&comment.actor, &comment.actor_description)) } @else { (comment.author) } ", " (ago(comment.create_time)) }
                }
            }
        }
        form.stacked.writing method="post" {
            (request_id())
            label { span { "Comment" } textarea name="text" rows="2" required {} }
            label { span { "Your name" } input name="author" autocomplete="name"; }
            p.actions { button name="do" value="comment" { "Add the comment" } }
        }
    }
}

/// Renders the evidence for a suggested merge or split, and the button that carries it out.
pub(super) fn suggestion(suggestion: &Suggestion) -> Markup {
    let (action, field, value, title) = match suggestion.merge_bucket.as_str() {
        "" => ("split", "variant", suggestion.split_variant.clone(), "Split it off"),
        other => ("merge", "others", id_of(other), "Merge it into this one"),
    };
    html! {
        p {
            (suggestion.evidence)
            @if !suggestion.merge_bucket.is_empty() { " " a href=(page_of(&suggestion.merge_bucket)) { "See that bucket." } }
            @for name in &suggestion.investigations { " " a href=(page_of(name)) { "Investigation " (id_of(name)) "." } }
        }
        form.actions.writing method="post" {
            input type="hidden" name=(field) value=(value);
            button name="do" value=(action) { (title) }
        }
    }
}

pub(crate) async fn submit(ctx: RequestContext, form: Fields) -> PageResult<Redirect> {
    let (mut buckets, text) = (ctx.service(BucketServiceClient::new), |field| form.get(field).to_owned());
    let name = buckets.get_bucket(GetBucketRequest { name: ctx.path.clone() }).await?.into_inner().name;
    let (program, note, request_id) = (ProgramName::of(&name)?, text("note"), text("request_id"));
    let updated = match form.get("do") {
        "investigate" => {
            let test = Some(TestCommand { command: text("test"), ..Default::default() })
                .filter(|it| !it.command.is_empty());
            let options = Some(InvestigationOptions { good: text("good"), test, ..Default::default() });
            let parent = Programs::One(program).to_string();
            let request = CreateInvestigationRequest {
                parent,
                bucket: name,
                version: text("version"),
                variant: text("variant"),
                options,
                request_id,
            };
            let opened = ctx.service(InvestigationServiceClient::new).create_investigation(request).await?;
            return Ok(Redirect::to(&page_of(&opened.get_ref().name)));
        }
        "resolve" => {
            buckets.resolve_bucket(ResolveBucketRequest { name, note, versions: form.list("versions") }).await
        }
        "ignore" => {
            let duration = form
                .get("days")
                .parse::<u16>()
                .ok()
                .map(|days| Duration::from_secs(u64::from(days) * 86_400).into());
            buckets.ignore_bucket(IgnoreBucketRequest { name, note, duration, request_id }).await
        }
        "reopen" => buckets.reopen_bucket(ReopenBucketRequest { name, note }).await,
        "merge" => {
            let words = form.get("others").split([',', ' ']).filter(|word| !word.is_empty());
            // Look in all programs, so that a bucket of another program gets a clear error instead of "not found".
            let all_programs = Programs::All(ctx.project()?);
            let others: Vec<_> = words
                .map(|word| all_programs.child("buckets", &id_of(word.split('?').next().unwrap_or(word))))
                .collect();
            if others.iter().all(|other| id_of(other) == id_of(&name)) {
                return Err(PageError::bad_request("name another bucket to merge into this one"));
            }
            buckets.merge_buckets(MergeBucketsRequest { name, note, others }).await
        }
        "split" | "unmerge" => {
            buckets
                .split_bucket(SplitBucketRequest {
                    name,
                    note,
                    variants: form.all("variant"),
                    merged_id: text("value"),
                })
                .await
        }
        action @ ("request" | "withdraw") => {
            let wanted = WantedData { full_dump: !form.get("dump").is_empty(), files: form.list("files") };
            let wanted_data = (action == "request").then_some(wanted);
            buckets
                .request_data(RequestDataRequest {
                    name,
                    note,
                    wanted_data,
                    request_id,
                    ..Default::default()
                })
                .await
        }
        "assign" => buckets.assign_bucket(AssignBucketRequest { name, note, assignee: text("value") }).await,
        "comment" => {
            buckets
                .comment_on_bucket(CommentOnBucketRequest {
                    name,
                    text: text("text"),
                    author: text("author"),
                    request_id,
                })
                .await
        }
        "link" => buckets.link_ticket(LinkTicketRequest { name, note, ticket: text("value") }).await,
        "unlink" => buckets.unlink_ticket(UnlinkTicketRequest { name, note, ticket: text("value") }).await,
        _ => return Err(PageError::unknown_action()),
    };
    Ok(Redirect::to(&page_of(&updated?.get_ref().name)))
}

/// Merges the buckets that are selected in the list into the first of them.
pub(crate) async fn merge_selected(ctx: RequestContext, form: Fields) -> PageResult<Redirect> {
    let mut others = form.all("bucket");
    if others.len() < 2 {
        return Err(PageError::bad_request("choose two or more buckets to merge"));
    }
    let request = MergeBucketsRequest { name: others.remove(0), others, note: String::new() };
    Ok(Redirect::to(&page_of(
        &ctx.service(BucketServiceClient::new).merge_buckets(request).await?.get_ref().name,
    )))
}
