//! The settings pages of a project.

pub(crate) mod grouping;
pub(crate) mod notifications;
pub(crate) mod programs;
pub(crate) mod project;
pub(crate) mod tokens;

use maud::{Markup, html};

use crate::{
    context::RequestContext,
    error::PageResult,
    layout::{self, Section},
};

/// Each page's path below the project, and its title.
const TABS: [(&str, &str); 5] = [
    ("settings", "Programs and builds"),
    ("settings/tokens", "DSNs and tokens"),
    ("settings/notifications", "Notifications"),
    ("settings/grouping", "Grouping rules"),
    ("settings/project", "Project"),
];

/// Renders a settings page, with links to the other settings pages beside it.
fn page(ctx: &RequestContext, content: &Markup) -> PageResult {
    let project = ctx.project()?;
    let is_here = |path: &str| ctx.path == format!("{project}/{path}");
    let title = TABS.iter().find(|(path, _)| is_here(path)).map_or("Settings", |(_, title)| title);
    let content = html! {
        .settings {
            nav aria-label="Settings" {
                @for (path, title) in TABS {
                    a href={ "/" (project) "/" (path) } aria-current=[is_here(path).then_some("page")] { (title) }
                }
            }
            div { h1 { (title) } (content) }
        }
    };
    Ok(layout::page(&project, Section::Settings, title, &ctx.hide_controls_if_read_only(content)))
}
