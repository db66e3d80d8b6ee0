//! Records the crashes and hangs that the search finds, after confirming each in a new process.

use std::time::Duration;

use inquest_stacktrace::{FaultKind, Frame, Match, Trace, short_name};
use inquest_symex_runner::{Input, Outcome};
use inquest_symex_search::clock::Instant;
use inquest_symex_search::shrink;

use super::{RunKind, TimedRunner};
use crate::replay::trace_of_hang;
use crate::report::signature;
use crate::{Crash, Error};

const MAX_CRASHES: usize = 256;
const MAX_SHRINKING_TIME: Duration = Duration::from_secs(5);
const MAX_SHRINK_RUNS: usize = 4000;
/// After a crash has failed confirmation this many times, only one in this many further occurrences is checked.
const MAX_UNCONFIRMED: u32 = 32;

/// Records a crash, and returns the kind of run that it counts as.
pub(super) fn record_crash(
    executor: &mut TimedRunner,
    input: &Input,
    trace: &Trace,
) -> Result<RunKind, Error> {
    let campaign = executor.campaign;
    let name = signature(trace);
    if let Some((plain_build, target)) = executor.plain_build.as_mut().zip(campaign.target.as_ref())
        && matches!(trace.fault(), FaultKind::Checked(_))
        && campaign.level(trace) != Match::Same
        && plain_build.confirms(&campaign.options.with_fixed_args(input), &name, target.report.trace())?
    {
        campaign.confirmed_signature.get_or_init(|| name.clone());
    }
    let level = campaign.level(trace);
    let is_nearby = campaign
        .direction()
        .zip(trace.frames.first())
        .is_some_and(|(direction, top)| short_name(&top.function) == short_name(&direction.frame.function));
    let run_kind =
        if is_nearby || level > Match::Unrelated { RunKind::CrashedNearby } else { RunKind::Crashed };

    let mut findings = campaign.findings();
    if level == Match::Similar
        && findings.similar_stacks.len() < MAX_CRASHES
        && findings.similar_stacks.insert(trace.frames.clone())
    {
        findings.near_misses.push(input.clone());
    }
    let is_new_finding = level > findings.best_level()
        || (findings.claimed.len() < MAX_CRASHES && !findings.claimed.contains(&name));
    if !is_new_finding {
        return Ok(run_kind);
    }
    let seen = findings.seen_counts.entry(name.clone()).or_default();
    *seen += 1;
    if *seen > MAX_UNCONFIRMED && !seen.is_multiple_of(MAX_UNCONFIRMED) {
        return Ok(run_kind);
    }
    drop(findings);
    let Some(crash) = confirmed(executor, input, &name)? else { return Ok(run_kind) };

    campaign.offer_match(input, trace, level);
    let mut findings = campaign.findings();
    if is_nearby {
        findings.nearby_crash.get_or_insert_with(|| trace.clone());
    }
    let is_new = findings.claimed.insert(name.clone());
    drop(findings);
    if is_new {
        let crash = if campaign.target.is_some() { crash } else { shrunk(executor, crash, &name)? };
        campaign.add_crash(name, crash);
    }
    Ok(run_kind)
}

/// Reruns a slow input with the full timeout, unless it is stuck at the location of a known hang. Returns the last run
/// if that run ended by itself.
pub(super) fn record_if_hang(
    executor: &mut TimedRunner,
    input: Input,
) -> Result<Option<(Input, Outcome)>, Error> {
    let campaign = executor.campaign;
    let (outcome, frames) = executor.locate_slowness(&input)?;
    if outcome != Outcome::TimedOut {
        return Ok(Some((input, outcome)));
    }
    if campaign.findings().claimed.contains(&signature(&trace_of_hang(&frames))) {
        return Ok(None);
    }
    let smaller = shrink_while_slow(executor, &input)?;
    // The smaller input may be merely slow.
    let mut last = None;
    for input in [smaller, input] {
        if executor.is_out_of_time() || last.as_ref().is_some_and(|(tried, _)| *tried == input) {
            break;
        }
        let (outcome, frames) = executor.locate_hang(&input)?;
        if outcome == Outcome::TimedOut {
            add_hang(executor, input, &frames);
            return Ok(None);
        }
        last = Some((input, outcome));
    }
    Ok(last)
}

/// Records the hang of a seed that has already run for the full timeout and was stuck in `frames`.
pub(super) fn record_given_hang(
    executor: &mut TimedRunner,
    input: &Input,
    frames: &[Frame],
) -> Result<(), Error> {
    let smaller = shrink_while_slow(executor, input)?;
    if smaller != *input && !executor.is_out_of_time() {
        let (_, frames) = executor.locate_hang(&smaller)?;
        add_hang(executor, smaller, &frames);
    }
    add_hang(executor, input.clone(), frames);
    Ok(())
}

fn shrink_while_slow(executor: &mut TimedRunner, input: &Input) -> Result<Input, Error> {
    let deadline = Instant::now() + executor.campaign.options.run_timeout;
    shrink(input, MAX_SHRINK_RUNS, &mut |smaller| -> Result<bool, Error> {
        Ok(Instant::now() < deadline
            && !executor.is_out_of_time()
            && executor.run_longer(smaller, 2)? == Outcome::TimedOut)
    })
}

/// Stores the first input for each hang location. Empty `frames` mean that the run did not hang or could not be
/// located.
fn add_hang(executor: &TimedRunner, input: Input, frames: &[Frame]) {
    let trace = trace_of_hang(frames);
    let (campaign, name) = (executor.campaign, signature(&trace));
    campaign.offer_match(&input, &trace, campaign.level(&trace));
    if !frames.is_empty() && campaign.findings().claimed.insert(name.clone()) {
        campaign.add_crash(name, Crash { input, trace });
    }
}

fn confirmed(executor: &mut TimedRunner, input: &Input, name: &str) -> Result<Option<Crash>, Error> {
    let Outcome::Failed(trace) = executor.run_with_full_timeout(input)? else { return Ok(None) };
    Ok((signature(&trace) == name).then(|| Crash { input: input.clone(), trace: *trace }))
}

fn shrunk(executor: &mut TimedRunner, crash: Crash, name: &str) -> Result<Crash, Error> {
    let campaign = executor.campaign;
    let is_slow = executor.run(&crash.input)? == Outcome::TimedOut;
    let deadline = Instant::now() + MAX_SHRINKING_TIME;
    let input = shrink(&crash.input, MAX_SHRINK_RUNS, &mut |smaller| -> Result<bool, Error> {
        if campaign.is_cancelled() || campaign.is_overdue() || Instant::now() > deadline {
            return Ok(false);
        }
        let outcome = if is_slow { executor.run_with_full_timeout(smaller) } else { executor.run(smaller) }?;
        Ok(matches!(outcome, Outcome::Failed(it) if signature(&it) == name))
    })?;
    Ok(confirmed(executor, &input, name)?.unwrap_or(crash))
}
