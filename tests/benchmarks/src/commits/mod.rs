//! Measures commit search on real regressions: its accuracy, the builds that it saves, its speed and its risk model.

mod accuracy;
mod args;
mod builds;
mod case;
mod fit;
mod risk;
mod speed;
mod traces;

use anyhow::{Context, Result};
use serde_json::Value;

pub(crate) use self::args::Args;
use self::args::Measure;
use self::case::Case;

pub(crate) fn run(args: &Args) -> Result<()> {
    let text = std::fs::read_to_string(&args.cases)
        .with_context(|| format!("cannot read {}", args.cases.display()))?;
    let all: Vec<Value> =
        text.lines().step_by(args.every.into()).map(serde_json::from_str).collect::<Result<_, _>>()?;
    // A feature that never worked has no culprit.
    let cases: Vec<Case> = all
        .into_iter()
        .filter(|case| !case["culprit"].is_null())
        .map(serde_json::from_value)
        .collect::<Result<_, _>>()?;
    match args.measure {
        Measure::Accuracy => accuracy::run(args, &cases),
        Measure::Traces => traces::run(args, &cases),
        Measure::Speed => speed::run(args, &cases),
        Measure::Risk => risk::run(args, &cases),
    }
}
