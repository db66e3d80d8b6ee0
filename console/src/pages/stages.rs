//! Renders the stages of an investigation, each with its evidence or the reason why it was skipped.

use inquest_proto::{
    names::ProgramName,
    stages::Stage,
    v1::{
        GetJobRequest, Investigation, JobProgress, Localization, Match, RankedElement, Verification,
        VerificationStep, investigation::State, symex_service_client::SymexServiceClient,
    },
};
use maud::{Markup, html};

use crate::{
    charts, code,
    components::collapsed,
    context::{RequestContext, optional},
    formatting::{badge, counted, enum_word, number, sentence, short_sha},
    urls::{link, page_of},
};

const SHOWN_LINES: usize = 5;
const SHOWN_SUSPECTS: usize = 5;

pub(super) async fn all(ctx: &RequestContext, it: &Investigation) -> Markup {
    let mut stages = Vec::new();
    for &stage in Stage::ALL {
        stages.push((stage.title(), stage.outcome(it), evidence(ctx, it, stage).await));
    }
    let running =
        stages.iter().position(|(_, outcome, _)| outcome.is_none()).filter(|_| it.state() == State::Running);
    html! {
        ol.stages.card {
            @for (at, (title, outcome, evidence)) in stages.iter().enumerate() {
                @let state = match (outcome, running) {
                    (Some(outcome), _) => enum_word(outcome.status().as_str_name()),
                    (None, Some(working)) => if working == at { "running" } else { "waiting" }.into(),
                    (None, None) => "not reached".into(),
                };
                li.(state.replace(' ', "-")) {
                    h2 { (title) (badge(&state)) }
                    @if let Some(outcome) = outcome {
                        p { (sentence(&outcome.summary)) }
                        @if !outcome.detail.is_empty() { pre.text tabindex="0" { (outcome.detail) } }
                    }
                    (evidence)
                }
            }
        }
    }
}

/// Renders the evidence below a stage's summary. Some stages have none.
async fn evidence(ctx: &RequestContext, it: &Investigation, stage: Stage) -> Markup {
    match stage {
        Stage::Reproduction if it.reproduction.is_none() && it.state() == State::Running => {
            generation_progress(ctx, it).await
        }
        Stage::Localization => it.localization.as_ref().map(lines).unwrap_or_default(),
        Stage::CommitRanking => {
            let suspects = it.commit_ranking.as_ref().map_or(&[][..], |ranking| &ranking.suspects);
            collapsed(suspects, SHOWN_SUSPECTS, |suspects| code::suspects(suspects, 0))
        }
        Stage::Verification => it.latest_verification().map(tried_commits).unwrap_or_default(),
        _ => html! {},
    }
}

/// Renders the progress of test generation.
async fn generation_progress(ctx: &RequestContext, it: &Investigation) -> Markup {
    // The job has the investigation's id.
    let name =
        ProgramName::parse_child(&it.name, "investigations").map(|(program, id)| program.child("jobs", &id));
    let request = GetJobRequest { name: name.unwrap_or_default() };
    match optional(ctx.service(SymexServiceClient::new).get_job(request)).await {
        Ok(job) => job.progress.map(|it| progress(&it)).unwrap_or_default(),
        Err(status) if status.code() == tonic::Code::NotFound => html! {},
        Err(_) => {
            html! { p.problem { "The service that generates tests does not answer. The search continues when it is back." } }
        }
    }
}

fn progress(it: &JobProgress) -> Markup {
    html! {
        p { (sentence(&it.activity)) }
        @if it.line_count == 0 {
            p.muted { (counted(it.run_count, "run")) " so far." }
        } @else {
            p.muted { (counted(it.run_count, "run")) " have covered " (number(it.covered_line_count)) " of " (counted(it.line_count, "line")) "." }
            (charts::bar(f64::from(it.covered_line_count) / f64::from(it.line_count)))
        }
    }
}

fn lines(it: &Localization) -> Markup {
    let session = page_of(&it.session);
    let table = |lines: &[RankedElement]| {
        html! {
            table.ranked {
                @for line in lines {
                    tr {
                        td { a href=(link(&session, [("at", line.name.as_str())])) { code { (line.name) } } }
                        td.source.wide { code { (line.source.trim()) } }
                        td.right.muted { @if line.failing_count > 0 { (line.failing_count) " failing, " (line.passing_count) " passing" } }
                    }
                }
            }
        }
    };
    html! {
        (collapsed(&it.lines, SHOWN_LINES, table))
        @if !it.session.is_empty() { p.actions { a.button href=(session) { "Label lines" } } }
    }
}

/// Renders each tested commit, in the order of their first runs.
fn tried_commits(it: &Verification) -> Markup {
    let is_culprit =
        |step: &VerificationStep| it.culprit.as_ref().is_some_and(|culprit| culprit.sha == step.sha);
    html! {
        ol.trials {
            @for step in &it.steps {
                li.chosen[is_culprit(step)] {
                    code.sha { (short_sha(&step.sha)) }
                    span.subject { (step.subject) @if is_culprit(step) { " " (badge("the culprit")) } }
                    span.muted {
                        @if step.failure_count > 0 && step.failure_count < step.run_count { (step.failure_count) " of " }
                        @if step.run_count > 0 { (counted(step.run_count, "run")) }
                    }
                    (badge(&enum_word(step.result().as_str_name())))
                    @if !step.reason.is_empty() { .sub { (sentence(&step.reason)) } }
                    @else if step.r#match() == Match::Similar { .sub { "It fails in a similar way, but not as reported." } }
                }
            }
        }
    }
}
