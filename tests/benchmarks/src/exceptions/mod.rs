//! Reproduces real exceptions and panics from their reports alone, and verifies their culprits.

mod args;
mod case;
mod chain;
mod fixes;
mod fuzzers;
mod lines;
mod searches;

use std::fs;

use anyhow::{Context, Result};

pub(crate) use self::args::Args;
use self::case::Case;

pub(crate) fn run(args: &Args) -> Result<()> {
    let list = args.data.join("cases.jsonl");
    let text = fs::read_to_string(&list).with_context(|| format!("cannot read {}", list.display()))?;
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    let mut cases = lines.map(serde_json::from_str).collect::<Result<Vec<Case>, _>>()?;
    cases.retain(|it| {
        args.language.contains(&it.language)
            && (args.only.is_empty() || args.only.iter().any(|id| it.id.starts_with(id)))
    });
    cases.retain(|case| {
        args.fuzzers.as_ref().is_none_or(|directory| fuzzers::harness_of(case, directory).is_file())
    });
    if args.fit {
        lines::fit_weights(&cases, args)
    } else if let Some(hiding) = &args.check_fixes {
        fixes::run(&cases, hiding, args)
    } else if args.ablate.is_empty() && args.peers.is_none() && args.fuzzers.is_none() {
        chain::run(&cases, args)
    } else {
        searches::run(&cases, args)
    }
}
