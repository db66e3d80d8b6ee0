//! The stages of an investigation, each with its evidence or its reason for passing.

use inquest_proto::{
    names::ProgramName,
    stages::Stage,
    v1::{
        GetJobRequest, Investigation, JobProgress, Localization, TestInput, Verification,
        investigation::State, symex_service_client::SymexServiceClient,
    },
};
use maud::{Markup, html};

use crate::{
    charts, code,
    fields::{link, page_of},
    frame::copyable,
    visit::Visit,
    words::{badge, counted, number, sentence, short, word},
};

const SHOWN_LINES: usize = 5;
const SHOWN_SUSPECTS: usize = 5;
const SHOWN_INPUT_BYTES: usize = 2000;

pub(super) async fn all(visit: &Visit, it: &Investigation) -> Markup {
    let mut stages = Vec::new();
    for &stage in Stage::ALL {
        stages.push((stage.title(), stage.outcome(it), evidence(visit, it, stage).await));
    }
    let at_work =
        stages.iter().position(|(_, outcome, _)| outcome.is_none()).filter(|_| it.state() == State::Running);
    html! {
        ol.stages.card {
            @for (at, (title, outcome, evidence)) in stages.iter().enumerate() {
                @let state = match (outcome, at_work) {
                    (Some(outcome), _) => word(outcome.status().as_str_name()),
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

/// What is shown below a stage's summary. Some stages have only the summary.
async fn evidence(visit: &Visit, it: &Investigation, stage: Stage) -> Markup {
    match stage {
        Stage::Reproduction => reproduction(visit, it).await,
        Stage::Localization => it.localization.as_ref().map(lines).unwrap_or_default(),
        Stage::CommitRanking => {
            let suspects = it.commit_ranking.as_ref().map_or(&[][..], |ranking| &ranking.suspects);
            code::suspects(&suspects[..suspects.len().min(SHOWN_SUSPECTS)], 0)
        }
        Stage::Verification => it.latest_verification().map(trials).unwrap_or_default(),
        _ => html! {},
    }
}

async fn reproduction(visit: &Visit, it: &Investigation) -> Markup {
    let Some(done) = &it.reproduction else {
        // The job has the investigation's id.
        let name = ProgramName::parse_child(&it.name, "investigations")
            .map(|(program, id)| program.child("jobs", &id));
        let job =
            visit.of(SymexServiceClient::new).get_job(GetJobRequest { name: name.unwrap_or_default() }).await;
        return job
            .ok()
            .and_then(|job| job.into_inner().progress)
            .map(|it| progress(&it))
            .unwrap_or_default();
    };
    let Some(input) = done.tests.as_ref().and_then(|tests| tests.reproducer.as_ref()?.input.as_ref()) else {
        return html! {};
    };
    let commit = it.build.as_ref().map_or("HEAD", |build| short(&build.commit));
    let sanitizer = if done.target.as_ref().is_some_and(|target| target.sanitizer != 0) {
        " --sanitize address"
    } else {
        ""
    };
    html! {
        @if let Some(source) = done.tests.as_ref().and_then(|tests| input.files.get(&tests.test_file)) {
            pre { code { (String::from_utf8_lossy(source)) } }
        } @else {
            (reproducer(input))
        }
        .actions {
            a.button href={ (page_of(&it.name)) "/reproducer.tar" } download { "Download the reproducer" }
            (copyable(&format!("tar xf reproducer.tar && inquest replay reproducer --repo . --rev {commit}{sanitizer}")))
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

fn reproducer(input: &TestInput) -> Markup {
    let quoted = |bytes: &[u8]| {
        let more = if bytes.len() > SHOWN_INPUT_BYTES { "…" } else { "" };
        format!("\"{}\"{more} ", bytes[..bytes.len().min(SHOWN_INPUT_BYTES)].escape_ascii())
    };
    html! {
        dl.input {
            @if !input.args.is_empty() { dt { "Arguments" } dd { code { @for arg in &input.args { (quoted(arg)) } } } }
            @if !input.stdin.is_empty() || input.args.is_empty() { dt { "Standard input" } dd { code { (quoted(&input.stdin)) } } }
            @for (name, value) in &input.env { dt { "Variable " (name) } dd { code { (quoted(value)) } } }
            @for (name, content) in &input.files { dt { "File " (name) } dd { code { (quoted(content)) } } }
        }
    }
}

fn lines(it: &Localization) -> Markup {
    let session = page_of(&it.session);
    html! {
        table.ranked {
            @for line in it.lines.iter().take(SHOWN_LINES) {
                tr {
                    td { a href=(link(&session, [("at", line.name.as_str())])) { code { (line.name) } } }
                    td.source.wide { code { (line.source.trim()) } }
                    td.right.muted { @if line.failing_count > 0 { (line.failing_count) " failing, " (line.passing_count) " passing" } }
                }
            }
        }
        @if !it.session.is_empty() { p.actions { a.button href=(session) { "Label lines" } } }
    }
}

fn trials(it: &Verification) -> Markup {
    html! {
        ul.trials {
            @for step in &it.steps {
                li title=(step.reason) { code.sha { (short(&step.sha)) } (badge(&word(step.result().as_str_name())))
                    @if step.failure_count > 0 && step.failure_count < step.run_count {
                        span.muted { " " (step.failure_count) " of " (counted(step.run_count, "run")) }
                    }
                }
            }
        }
    }
}
