//! Renders an investigation's cause (the hunks that trigger the failure) and its checked patch.

use inquest_proto::{names::id_of, v1::Investigation};
use maud::{Markup, html};

use crate::{
    code,
    components::{card, copyable},
    formatting::{badge, enum_word, sentence, with_code},
    urls::page_of,
};

const SHOWN_HUNKS: usize = 3;

pub(super) fn cause(it: &Investigation) -> Option<Markup> {
    let hunks = it.narrowing()?.hunks.iter().filter(|hunk| hunk.decisive).take(SHOWN_HUNKS);
    let content = html! {
        p.muted { "Without this part of the commit, the failure does not show." }
        @for hunk in hunks {
            .file { (hunk.location()) }
            (code::diff(hunk.hunk.as_ref().map_or("", |hunk| &hunk.text)))
        }
    };
    Some(card("The cause", &content))
}

pub(super) fn patch(it: &Investigation) -> Option<Markup> {
    let fix = it.fix_proposal.as_ref().filter(|fix| !fix.patch.is_empty())?;
    let files = fix.patch.split("\ndiff --git ").filter_map(|file| {
        let (heading, hunks) = file.split_at(file.find("\n@@")?);
        Some((
            heading
                .lines()
                .rev()
                .find_map(|line| line.strip_prefix("+++ b/").or(line.strip_prefix("--- a/")))?,
            &hunks[1..],
        ))
    });
    let content = html! {
        p { (fix.description) " " (with_code(&fix.gives_up)) }
        @for (path, hunks) in files { .file { (path) } (code::diff(hunks)) }
        ul.reasons {
            @for outcome in fix.check.iter().flat_map(|check| &check.steps).filter_map(|step| step.outcome.as_ref()) {
                li { (sentence(&outcome.summary)) " " (badge(&enum_word(outcome.status().as_str_name()))) }
            }
        }
        .actions {
            a.button href={ (page_of(&it.name)) "/fix.patch" } download { "Download the patch" }
            (copyable(&format!("inquest check-fix {}", id_of(&it.name))))
        }
        p.sub { "Apply it with " code { "git apply" } ". The command checks a fix of your own." }
    };
    Some(card("A checked patch", &content))
}
