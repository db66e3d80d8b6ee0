//! The pages on which a team sets its project up.

pub(crate) mod grouping;
pub(crate) mod notifications;
pub(crate) mod programs;
pub(crate) mod project;
pub(crate) mod tokens;

use maud::{Markup, html};

use crate::{
    frame::{self, Section},
    visit::{Answer, Visit},
};

/// Each page's path below the project, and its title.
const TABS: [(&str, &str); 5] = [
    ("settings", "Programs and builds"),
    ("settings/tokens", "DSNs and tokens"),
    ("settings/notifications", "Notifications"),
    ("settings/grouping", "Grouping rules"),
    ("settings/project", "Project"),
];

/// Puts a page's content beside the list of the others.
fn page(visit: &Visit, content: &Markup) -> Answer {
    let project = visit.project()?;
    let is_here = |path: &str| visit.path == format!("{project}/{path}");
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
    Ok(frame::page(&project, Section::Settings, title, &visit.as_permitted(content)))
}
