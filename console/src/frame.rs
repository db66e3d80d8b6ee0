//! What surrounds every page, and the small parts that many share.

use inquest_proto::names::ProjectName;
use maud::{DOCTYPE, Markup, html};

use crate::fields::Fields;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Section {
    Buckets,
    Investigations,
    Sessions,
    Commits,
    Settings,
}

const SECTIONS: [(Section, &str, &str); 5] = [
    (Section::Buckets, "buckets", "Buckets"),
    (Section::Investigations, "investigations", "Investigations"),
    (Section::Sessions, "sessions", "Sessions"),
    (Section::Commits, "commits", "Commits"),
    (Section::Settings, "notifications", "Settings"),
];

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
        main #main { (content) }
        footer { (keys()) }
    };
    document(title, &body)
}

/// A page outside any project.
pub(crate) fn bare(title: &str, content: &Markup) -> Markup {
    document(title, &html! { main.bare { p.brand { (logo()) "Inquest" } .card { (content) } } })
}

pub(crate) fn sign_out() -> Markup {
    html! { form method="post" action="/sign-out" { button.quiet { "Sign out" } } }
}

fn logo() -> Markup {
    html! { img src="/assets/icon.svg" alt="" width="22" height="22"; }
}

fn keys() -> Markup {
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

pub(crate) fn card(title: &str, content: &Markup) -> Markup {
    html! { section.card { h2 { (title) } (content) } }
}

/// Text to take elsewhere, such as a command.
pub(crate) fn copyable(text: &str) -> Markup {
    html! { .copyable { pre tabindex="0" { (text) } button.quiet type="button" data-copy hidden { "Copy" } } }
}

/// Options as their values and their texts.
pub(crate) fn select<'a>(
    label: &str,
    name: &str,
    chosen: &str,
    options: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Markup {
    html! {
        label {
            span { (label) }
            select name=(name) { @for (value, text) in options { option value=(value) selected[value == chosen] { (text) } } }
        }
    }
}

pub(crate) fn pager(query: &Fields, next_token: &str) -> Markup {
    html! {
        @if !query.get("page").is_empty() { a.button href=(query.with("page", "")) { "First page" } }
        @if !next_token.is_empty() { a.button href=(query.with("page", next_token)) rel="next" { "Next page" } }
    }
}
