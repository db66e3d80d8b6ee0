//! A TALK session: the ranked list beside the source.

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
    fields::{Fields, link, page_of},
    frame::{self, Section},
    visit::{Answer, Problem, Visit},
    words::{badge, counted, sentence, word},
};

const CONTEXT_LINES: u32 = 150;
/// The style sheet has the classes `heat1` to this.
const HOTTEST: f64 = 4.0;

pub(crate) async fn show(visit: Visit) -> Answer {
    let (project, request) = (visit.project()?, GetSessionRequest { name: visit.path.clone() });
    let session = visit.of(LocalizeServiceClient::new).get_session(request).await?.into_inner();
    let at = session.elements.iter().position(|element| element.name == visit.query.exact("at")).unwrap_or(0);
    let source = match session.elements.get(at) {
        Some(element) => read_source(&visit, &session, element).await,
        None => Err("Every line has a label.".into()),
    };
    let (program, here) = (ProgramName::of(&session.name)?, page_of(&session.name));
    let to = |element: &RankedElement| link(&here, [("at", element.name.as_str())]);
    let best = session.elements.iter().map(|element| element.score).fold(f64::MIN_POSITIVE, f64::max);
    let content = html! {
        p.crumbs {
            (program.id()) " / "
            @if session.investigation.is_empty() { "uploaded coverage" } @else { a href=(page_of(&session.investigation)) { "its investigation" } }
        }
        h1 { "Which line is wrong?" }
        p.muted role="status" {
            @if session.changes.is_empty() { "Label the top line, and the rest are ranked again." }
            @for change in &session.changes { (sentence(change)) " " }
        }
        .talk {
            div {
                @if !session.labels.is_empty() { (labels(&session.labels)) }
                ol.card.flush.ranking {
                    @for (rank, element) in session.elements.iter().enumerate() {
                        @let key = [(at + 1, "j"), (at.wrapping_sub(1), "k")].into_iter().find(|(own, _)| *own == rank).map(|it| it.1);
                        li.chosen[rank == at] {
                            a href=(to(element)) data-key=[key] aria-current=[(rank == at).then_some("true")] {
                                span.rank { (rank + 1) } code { (element.name) } (charts::bar(element.score / best))
                                code.source { (element.source.trim()) }
                            }
                        }
                    }
                }
            }
            section.card.flush.reading {
                @if let Some(element) = session.elements.get(at) { (judge(element, !session.labels.is_empty())) }
                @match &source {
                    Ok(excerpt) => (code::excerpt(excerpt, |line| {
                        let found = session.elements.iter().enumerate().find(|(_, it)| it.line == line && it.file == session.elements[at].file);
                        let heat = found.map(|(rank, it)| format!("heat{} {}", (HOTTEST * it.score / best).ceil().max(1.0), if rank == at { "chosen" } else { "" }));
                        let name = format!("{}:{line}", session.elements[at].file);
                        let label = session.labels.iter().find(|label| label.element == name).map(|it| word(it.judgement().as_str_name()));
                        (heat.or(label).unwrap_or_default(), found.map(|(_, element)| to(element)))
                    })),
                    Err(reason) => p.empty { (reason) },
                }
            }
        }
    };
    Ok(frame::page(&project, Section::Sessions, "Which line is wrong?", &visit.as_permitted(content)))
}

async fn read_source(
    visit: &Visit,
    session: &Session,
    element: &RankedElement,
) -> Result<SourceExcerpt, String> {
    let build = if session.investigation.is_empty() {
        let request = GetSpectraSetRequest { name: session.spectra_set.clone() };
        visit
            .of(LocalizeServiceClient::new)
            .get_spectra_set(request)
            .await
            .ok()
            .map(|set| set.into_inner().build)
    } else {
        investigation::get(visit, &session.investigation).await.ok().and_then(|it| Some(it.build?.name))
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
        code::read(visit, &build, vec![frame], CONTEXT_LINES).await?.pop().filter(|it| !it.lines.is_empty());
    excerpt.ok_or_else(|| "The build has no such file.".into())
}

fn judge(element: &RankedElement, can_undo: bool) -> Markup {
    html! {
        header {
            div {
                h2 { code { (element.name) } @if !element.function.is_empty() { span.muted { "in " (element.function) } } }
                @if element.failing_count > 0 {
                    p.muted {
                        "Run by " (element.failing_count) " failing and " (counted(element.passing_count, "passing test")) "."
                        @if element.indistinguishable_count > 0 { " No test tells it from " (counted(element.indistinguishable_count, "other")) "." }
                    }
                }
                (code::reasons(&element.reasons))
            }
            form.actions.writing method="post" {
                input type="hidden" name="element" value=(element.name);
                button name="do" value="clean" data-key="c" { "Clean " kbd { "c" } }
                button.danger name="do" value="faulty" data-key="f" { "Faulty " kbd { "f" } }
                button name="do" value="undo" data-key="u" disabled[!can_undo] { "Undo " kbd { "u" } }
            }
        }
    }
}

fn labels(labels: &[ElementLabel]) -> Markup {
    html! {
        form.card.labels method="post" {
            @for label in labels.iter().rev() {
                div {
                    (badge(&word(label.judgement().as_str_name()))) code { (label.element) }
                    button.quiet.writing name="undo" value=(label.element) aria-label={ "Undo " (label.element) } { "Undo" }
                }
            }
        }
    }
}

pub(crate) async fn label(visit: Visit, form: Fields) -> Answer<Redirect> {
    let (mut sessions, name) = (visit.of(LocalizeServiceClient::new), visit.path.clone());
    let judgement = match form.get("do") {
        "clean" => Judgement::Clean,
        "faulty" => Judgement::Faulty,
        "undo" | "" => {
            sessions.undo_label(UndoLabelRequest { name, element: form.exact("undo").into() }).await?;
            return Ok(Redirect::to(&page_of(&visit.path)));
        }
        _ => return Err(Problem::mistake("the form does not say what to do")),
    };
    let labels = vec![ElementLabel { element: form.exact("element").into(), judgement: judgement.into() }];
    sessions.label_elements(LabelElementsRequest { name, labels }).await?;
    Ok(Redirect::to(&page_of(&visit.path)))
}
