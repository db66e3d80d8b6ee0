//! The page of a localization session: the ranked lines beside their source, with buttons to label them.

use axum::response::Redirect;
use inquest_proto::{
    names::ProgramName,
    v1::{
        ElementLabel, Frame, GetSessionRequest, GetSpectraSetRequest, LabelElementsRequest, RankedElement,
        Session, SourceExcerpt, UndoLabelRequest, element_label::Judgement,
        localize_service_client::LocalizeServiceClient,
    },
};
use maud::{Markup, html};

use super::investigation;
use crate::{
    charts, code,
    context::RequestContext,
    error::{PageError, PageResult},
    fields::Fields,
    formatting::{badge, counted, enum_word, sentence},
    layout::{self, Section},
    urls::{link, page_of},
};

const CONTEXT_LINES: u32 = 150;
/// The maximum number of elements that the API returns.
const MAX_ROWS: usize = 2000;
/// The style sheet has the classes `heat1` to `heat4`.
const HEAT_LEVELS: f64 = 4.0;

pub(crate) async fn show(ctx: RequestContext) -> PageResult {
    let (project, rows) = (ctx.project()?, ctx.query.get("rows"));
    let request = GetSessionRequest { name: ctx.path.clone(), max_elements: rows.parse().unwrap_or(0) };
    let session = ctx.service(LocalizeServiceClient::new).get_session(request).await?.into_inner();
    let wanted = ctx.query.exact("at");
    let label = session.labels.iter().find(|label| label.element == wanted);
    let listed = session.elements.iter().position(|element| element.name == wanted);
    let at = listed.or(label.is_none().then_some(0));
    let chosen = label.map(labelled_element).or_else(|| session.elements.get(at?).cloned());
    let source = match &chosen {
        Some(element) => read_source(&ctx, &session, element).await,
        None => Err("Every line has a label.".into()),
    };
    let (program, here) = (ProgramName::of(&session.name)?, page_of(&session.name));
    let to = |name: &str| link(&here, [("at", name), ("rows", rows)]);
    let (name, file) = chosen.as_ref().map_or(("", ""), |it| (&it.name, &it.file));
    let unlisted = u64::from(session.unlabelled_count).saturating_sub(session.elements.len() as u64);
    let can_undo =
        session.labels.iter().any(|label| label.client_id == ctx.browser_id || label.actor.is_empty());
    let best = session.elements.iter().map(|element| element.score).fold(f64::MIN_POSITIVE, f64::max);
    let content = html! {
        // Live updates keep the same line selected. Otherwise a key press could label a line that another user's label
        // has just moved up.
        p.crumbs data-live=(to(name)) {
            (program.id()) " / "
            @if session.investigation.is_empty() { "uploaded coverage" } @else { a href=(page_of(&session.investigation)) { @if session.title.is_empty() { "its investigation" } @else { (session.title) } } }
        }
        h1 { "Which line is wrong?" }
        p.muted role="status" {
            @if session.changes.is_empty() { "Label the top line, and the rest are ranked again." }
            @for change in &session.changes { (sentence(change)) " " }
        }
        .talk {
            div {
                (labels(&session.labels, &ctx.browser_id, to))
                ol.card.flush.ranking {
                    @for (rank, element) in session.elements.iter().enumerate() {
                        @let key = [(at.map_or(0, |at| at + 1), "j"), (at.unwrap_or(0).wrapping_sub(1), "k")].into_iter().find(|(own, _)| *own == rank).map(|it| it.1);
                        li.chosen[at == Some(rank)] {
                            a href=(to(&element.name)) data-key=[key] aria-current=[(at == Some(rank)).then_some("true")] {
                                span.rank { (rank + 1) } code { (element.name) } (charts::bar(element.score / best))
                                code.source { (element.source.trim()) }
                            }
                        }
                    }
                    @if unlisted > 0 {
                        li.rest {
                            (counted(unlisted, "less suspicious line")) " follow. "
                            @if session.elements.len() < MAX_ROWS { a href=(ctx.query.with("rows", &(4 * session.elements.len()).to_string())) { "Show more" } }
                        }
                    }
                }
            }
            section.card.flush.reading {
                @if let Some(element) = &chosen { (label_controls(element, can_undo)) }
                @match &source {
                    Ok(excerpt) => (code::excerpt(excerpt, |line| {
                        let found = session.elements.iter().find(|it| it.line == line && it.file == file);
                        let own = found.map_or_else(|| format!("{file}:{line}"), |it| it.name.clone());
                        let heat = found.map(|it| format!("heat{}", (HEAT_LEVELS * it.score / best).ceil().max(1.0)));
                        let label = session.labels.iter().find(|label| label.element == own);
                        let class = heat.or(label.map(|it| enum_word(it.judgement().as_str_name())));
                        let link = class.as_ref().map(|_| to(&own));
                        (class.unwrap_or_default() + if own == name { " chosen" } else { "" }, link)
                    })),
                    Err(reason) => p.empty { (reason) },
                }
            }
        }
    };
    Ok(layout::page(
        &project,
        Section::Sessions,
        "Which line is wrong?",
        &ctx.hide_controls_if_read_only(content),
    ))
}

/// Rebuilds an element from its label. A labelled line is no longer in the ranking, so its location comes from its
/// name.
fn labelled_element(label: &ElementLabel) -> RankedElement {
    let (file, line) = label.element.rsplit_once(':').unwrap_or((&label.element, ""));
    let (name, line) = (label.element.clone(), line.parse().unwrap_or(0));
    RankedElement {
        name,
        file: file.to_owned(),
        line,
        judgement: label.judgement,
        ..RankedElement::default()
    }
}

async fn read_source(
    ctx: &RequestContext,
    session: &Session,
    element: &RankedElement,
) -> Result<SourceExcerpt, String> {
    let build = if session.investigation.is_empty() {
        let request = GetSpectraSetRequest { name: session.spectra_set.clone() };
        ctx.service(LocalizeServiceClient::new)
            .get_spectra_set(request)
            .await
            .ok()
            .map(|set| set.into_inner().build)
    } else {
        investigation::get(ctx, &session.investigation).await.ok().and_then(|it| Some(it.build?.name))
    };
    let build = build
        .filter(|name| !name.is_empty())
        .ok_or("The source is shown for coverage that names a registered build.")?;
    let frame = Frame {
        file: element.file.clone(),
        line: element.line.max(1),
        function: element.function.clone(),
        ..Frame::default()
    };
    let excerpt =
        code::read(ctx, &build, vec![frame], CONTEXT_LINES).await?.pop().filter(|it| !it.lines.is_empty());
    excerpt.ok_or_else(|| "The build has no such file.".into())
}

fn label_controls(element: &RankedElement, can_undo: bool) -> Markup {
    let is_labelled = element.judgement() != Judgement::Unspecified;
    html! {
        header {
            div {
                h2 { code { (element.name) } @if is_labelled { (badge(&enum_word(element.judgement().as_str_name()))) } @if !element.function.is_empty() { span.muted { "in " (element.function) } } }
                @if element.failing_count > 0 {
                    p.muted {
                        "Run by " (element.failing_count) " failing and " (counted(element.passing_count, "passing test")) "."
                        @if element.indistinguishable_count > 0 { " No test distinguishes it from " (counted(element.indistinguishable_count, "other")) "." }
                    }
                }
                (code::reasons(&element.reasons))
            }
            form.actions.writing method="post" {
                input type="hidden" name="element" value=(element.name);
                button name="do" value="clean" data-key="c" disabled[is_labelled] { "Clean " kbd { "c" } }
                button.danger name="do" value="faulty" data-key="f" disabled[is_labelled] { "Faulty " kbd { "f" } }
                button name="do" value="undo" data-key="u" disabled[!can_undo] title="Removes your own latest label" { "Undo " kbd { "u" } }
            }
        }
    }
}

fn labels(labels: &[ElementLabel], browser_id: &str, to: impl Fn(&str) -> String) -> Markup {
    html! {
        form.card.labels method="post" hidden[labels.is_empty()] {
            @for label in labels.iter().rev() {
                div {
                    (badge(&enum_word(label.judgement().as_str_name()))) a href=(to(&label.element)) { code { (label.element) } }
                    @if label.client_id != browser_id { span.sub { "by somebody else" } }
                    button.quiet.writing name="undo" value=(label.element) aria-label={ "Undo " (label.element) } { "Undo" }
                }
            }
        }
    }
}

pub(crate) async fn label(ctx: RequestContext, form: Fields) -> PageResult<Redirect> {
    let (mut sessions, name) = (ctx.service(LocalizeServiceClient::new), ctx.path.clone());
    let client_id = ctx.browser_id.clone();
    let judgement = match form.get("do") {
        "clean" => Judgement::Clean,
        "faulty" => Judgement::Faulty,
        "undo" | "" => {
            sessions
                .undo_label(UndoLabelRequest { name, element: form.exact("undo").into(), client_id })
                .await?;
            return Ok(Redirect::to(&page_of(&ctx.path)));
        }
        _ => return Err(PageError::unknown_action()),
    };
    let labels = vec![ElementLabel {
        element: form.exact("element").into(),
        judgement: judgement.into(),
        ..Default::default()
    }];
    sessions.label_elements(LabelElementsRequest { name, labels, client_id }).await?;
    Ok(Redirect::to(&page_of(&ctx.path)))
}
