//! The HTML that surrounds every page: the document, the navigation and the footer.

use inquest_proto::names::ProjectName;
use maud::{DOCTYPE, Markup, html};

/// An entry of the navigation bar.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Section {
    Buckets,
    Investigations,
    Sessions,
    Commits,
    Settings,
}

/// Each section's path under the project, and its title.
const SECTIONS: [(Section, &str, &str); 5] = [
    (Section::Buckets, "buckets", "Buckets"),
    (Section::Investigations, "investigations", "Investigations"),
    (Section::Sessions, "sessions", "Sessions"),
    (Section::Commits, "commits", "Commits"),
    (Section::Settings, "settings", "Settings"),
];

/// Renders a page of a project.
pub(crate) fn page(project: &ProjectName, section: Section, title: &str, content: &Markup) -> Markup {
    let body = html! {
        a.skip href="#main" { "Skip to the content" }
        header.top {
            a.brand href={ "/" (project) "/buckets" } { (logo()) "Inquest" }
            nav aria-label="Sections" {
                @for (number, (own, path, name)) in (1..).zip(SECTIONS) {
                    a href={ "/" (project) "/" (path) } data-key=(number) aria-current=[(own == section).then_some("page")] { (name) }
                }
            }
            a.project href="/projects" title="Choose another project" { (project.id()) }
            (sign_out())
        }
        p #offline role="alert" hidden { "The server does not answer, so this page may be out of date. It keeps trying." }
        main #main { (content) }
        footer { (keyboard_help()) }
    };
    document(title, &body)
}

/// Renders a page that belongs to no project, and so has no navigation.
pub(crate) fn standalone_page(title: &str, content: &Markup) -> Markup {
    document(title, &html! { main.bare { p.brand { (logo()) "Inquest" } .card { (content) } } })
}

pub(crate) fn sign_out() -> Markup {
    html! { form method="post" action="/sign-out" { button.quiet { "Sign out" } } }
}

fn logo() -> Markup {
    html! { img src="/assets/icon.svg" alt="" width="22" height="22"; }
}

fn keyboard_help() -> Markup {
    html! { kbd { "1" } "–" kbd { (SECTIONS.len()) } " sections · " kbd { "/" } " search · " kbd { "j" } " " kbd { "k" } " rows · times are in UTC" }
}

fn document(title: &str, body: &Markup) -> Markup {
    let version = env!("CARGO_PKG_VERSION");
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Inquest" }
                link rel="icon" href="/assets/icon.svg";
                link rel="stylesheet" href={ "/assets/console.css?" (version) };
                script type="module" src={ "/assets/console.js?" (version) } {}
            }
            body { (body) }
        }
    }
}
