//! What a project without reports shows: how to send the first.

use inquest_proto::names::ProjectName;
use maud::{Markup, html};

use super::settings::tokens;
use crate::{
    Console,
    frame::{self, Section},
    visit::Visit,
};

pub(super) async fn page(console: &Console, visit: &Visit, project: &ProjectName) -> Markup {
    let dsn = tokens::default_dsn(console, visit).await;
    let content = html! {
        .narrow data-live {
            h1 { "Send a first report" }
            p.muted { "The project " b { (project.id()) } " has none yet. Each is put into a bucket with the others of its bug." }
            @if let Some(dsn) = &dsn { (tokens::usage(project, dsn)) } @else {
                section.card {
                    h2 { "You need a DSN" }
                    p { "A DSN is the address that your programs send their reports to." }
                    @if visit.is_administrator() {
                        form method="post" action={ "/" (project) "/settings/tokens" } data-keep {
                            (frame::request_id()) input type="hidden" name="kind" value="dsn";
                            button.primary name="do" value="create" { "Make a DSN" }
                        }
                    } @else {
                        p.muted { "Ask an administrator for one. They make it under Settings, DSNs and tokens." }
                    }
                }
            }
            p.actions { a.button href={ "/" (project) "/buckets" } { "Look again" } }
        }
    };
    frame::page(project, Section::Buckets, "Send a first report", &content)
}
