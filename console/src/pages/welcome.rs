//! The page for a project without reports, which explains how to send the first report.

use inquest_proto::names::ProjectName;
use maud::{Markup, html};

use super::settings::tokens;
use crate::{
    components,
    context::RequestContext,
    layout::{self, Section},
    state::Console,
};

pub(super) async fn page(console: &Console, ctx: &RequestContext, project: &ProjectName) -> Markup {
    let dsn = tokens::default_dsn(console, ctx).await;
    let content = html! {
        .narrow data-live {
            h1 { "Send a first report" }
            p.muted { "The project " b { (project.id()) } " has none yet. Each is put into a bucket with the others of its bug." }
            @if let Some(dsn) = &dsn { (tokens::usage(project, dsn)) } @else {
                section.card {
                    h2 { "You need a DSN" }
                    p { "A DSN is the address that your programs send their reports to." }
                    @if ctx.is_administrator() {
                        form method="post" action={ "/" (project) "/settings/tokens" } data-keep {
                            (components::request_id()) input type="hidden" name="kind" value="dsn";
                            button.primary name="do" value="create" { "Create a DSN" }
                        }
                    } @else {
                        p.muted { "Ask an administrator for one. They create it under Settings, DSNs and tokens." }
                    }
                }
            }
            p.actions { a.button href={ "/" (project) "/buckets" } { "Look again" } }
        }
    };
    layout::page(project, Section::Buckets, "Send a first report", &content)
}
