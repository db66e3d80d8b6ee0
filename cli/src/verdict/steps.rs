//! The commits of a proof, as they are tried.

use std::collections::HashMap;

use console::style;
use inquest_proto::stages::Stage;
use inquest_proto::v1::{Verification, VerificationStep, verification_step};
use serde_json::{Value, json};

use super::text::short_sha;
use crate::output::{enum_word, plain};
use crate::progress::Progress;

const SUBJECT_COLUMNS: usize = 40;

/// Prints a line for a commit when it is first tried, and again when further runs change its result.
#[derive(Default)]
pub(crate) struct StepPrinter(HashMap<String, verification_step::Result>);

impl StepPrinter {
    pub(crate) fn print_new(&mut self, so_far: &Verification, progress: &Progress) {
        if self.0.is_empty() && !so_far.steps.is_empty() {
            progress.done(&format!("  {:<8} trying commits", Stage::Verification.name()));
        }
        for step in &so_far.steps {
            if self.0.insert(step.sha.clone(), step.result()) != Some(step.result()) {
                let subject = console::truncate_str(&step.subject, SUBJECT_COLUMNS, "...");
                let line = format!("{:11}{} ({subject}) {}", "", short_sha(&step.sha), result_in_words(step));
                progress.done(&style(plain(&line)).dim().for_stderr().to_string());
            }
        }
    }
}

fn result_in_words(step: &VerificationStep) -> String {
    match step.result() {
        verification_step::Result::Passes => "passes".to_owned(),
        verification_step::Result::Fails if step.failure_count == step.run_count => "fails".to_owned(),
        verification_step::Result::Fails => {
            format!("fails in {} of {} runs", step.failure_count, step.run_count)
        }
        _ => format!("is skipped: {}", step.reason),
    }
}

/// The value of the key `steps`.
pub(crate) fn steps_json(verification: &Verification) -> Value {
    let step = |step: &VerificationStep| {
        json!({
            "sha": step.sha,
            "subject": step.subject,
            "result": enum_word(step.result().as_str_name()),
            "reason": step.reason,
            "runs": step.run_count,
            "failures": step.failure_count,
            "match": match_json(step.r#match()),
        })
    };
    verification.steps.iter().map(step).collect()
}

/// The value of a key `match`, which is null when nothing was compared.
pub(crate) fn match_json(level: inquest_proto::v1::Match) -> Value {
    (level != inquest_proto::v1::Match::Unspecified).then(|| enum_word(level.as_str_name())).into()
}
