//! The small HTML components that many pages share.

use maud::{Markup, html};

use crate::{
    fields::Fields,
    formatting::{number, sentence, with_code},
};

pub(crate) fn card(title: &str, content: &Markup) -> Markup {
    html! { section.card { h2 { (title) } (content) } }
}

/// Renders text with a button that copies it, such as a command.
pub(crate) fn copyable(text: &str) -> Markup {
    html! { .copyable { pre tabindex="0" { (text) } button.quiet type="button" data-copy hidden { "Copy" } } }
}

/// Renders a drop-down list. Each option is a pair of its value and its text.
pub(crate) fn select<'a>(
    caption: &str,
    name: &str,
    chosen: &str,
    options: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Markup {
    html! {
        label {
            span { (caption) }
            select name=(name) { @for (value, text) in options { option value=(value) selected[value == chosen] { (text) } } }
        }
    }
}

/// Renders the links to the first and the next page of a list.
pub(crate) fn pager(query: &Fields, next_token: &str) -> Markup {
    html! {
        @if !query.get("page").is_empty() { a.button href=(query.with("page", "")) { "First page" } }
        @if !next_token.is_empty() { a.button href=(query.with("page", next_token)) rel="next" { "Next page" } }
    }
}

/// Renders a single-line text field.
pub(crate) fn input(caption: &str, name: &str, value: &str, hint: &str) -> Markup {
    html! { label { span { (caption) } input name=(name) value=(value) placeholder=(hint); } }
}

pub(crate) fn required_input(caption: &str, name: &str, hint: &str) -> Markup {
    html! { label { span { (caption) } input name=(name) placeholder=(hint) required; } }
}

/// Renders a hidden request id, so that a form which is submitted twice takes effect only once.
pub(crate) fn request_id() -> Markup {
    html! { input type="hidden" name="request_id" value=(inquest_platform::ids::random()); }
}

/// Renders an error or a warning.
pub(crate) fn warning(text: &str) -> Markup {
    html! { .notice.bad role="alert" { (with_code(&sentence(text))) } }
}

/// Renders the first `shown` items, and the remaining items in a collapsed section.
pub(crate) fn collapsed<T>(items: &[T], shown: usize, show: impl Fn(&[T]) -> Markup) -> Markup {
    let (first, rest) = items.split_at(shown.min(items.len()));
    html! {
        (show(first))
        @if !rest.is_empty() { details.more { summary { (number(rest.len() as u64)) " more" } (show(rest)) } }
    }
}
