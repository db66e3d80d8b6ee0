//! The settings page for a project's watched environments and its privacy.

use axum::response::Redirect;
use inquest_proto::{
    FieldMask,
    v1::{
        GetProjectRequest, Privacy, Project, UpdateProjectRequest,
        project_service_client::ProjectServiceClient,
    },
};
use maud::html;

use crate::{components::input, context::RequestContext, error::PageResult, fields::Fields};

pub(crate) async fn show(ctx: RequestContext) -> PageResult {
    let request = GetProjectRequest { name: ctx.project()?.to_string() };
    let project = ctx.service(ProjectServiceClient::new).get_project(request).await?.into_inner();
    let privacy = project.privacy.unwrap_or_default();
    let content = html! {
        @if !ctx.query.get("saved").is_empty() { .notice.good role="status" { "Saved." } }
        form.card method="post" {
            fieldset.stacked disabled[!ctx.is_administrator()] {
                h2 { "Environments" }
                (input("Watched environments, separated by commas", "watched", &project.watched_environments.join(", "), "All"))
                p.sub { "Hits in other environments are counted, but cause no spike, regression or automatic investigation." }
                h2 { "Privacy" }
                label.tick { input type="checkbox" name="variables" checked[privacy.drop_variables()]; "Do not store local variables" }
                label.tick { input type="checkbox" name="bodies" checked[privacy.drop_request_bodies()]; "Do not store the bodies of requests" }
                p.sub { "Secrets and personal data are removed in any case." }
                @if ctx.is_administrator() { div { button.primary { "Save" } } } @else { p.muted { "Only an administrator can change these." } }
            }
        }
    };
    super::page(&ctx, &content)
}

pub(crate) async fn save(ctx: RequestContext, form: Fields) -> PageResult<Redirect> {
    let is_ticked = |name| Some(!form.get(name).is_empty());
    let project = Project {
        name: ctx.project()?.to_string(),
        privacy: Some(Privacy {
            drop_variables: is_ticked("variables"),
            drop_request_bodies: is_ticked("bodies"),
        }),
        watched_environments: form.list("watched"),
        ..Project::default()
    };
    let update_mask = Some(FieldMask { paths: vec!["privacy".into(), "watched_environments".into()] });
    ctx.service(ProjectServiceClient::new)
        .update_project(UpdateProjectRequest { project: Some(project), update_mask })
        .await?;
    Ok(Redirect::to(&format!("/{}?saved=yes", ctx.path)))
}
