//! One thread's runner, with the clock and the counters that every run passes.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use inquest_symex_runner::{self as runner, Input, Outcome, Runner, RunnerConfig};

use super::Campaign;
use crate::coverage::Footprint;
use crate::{Error, Phase};

/// Most runs are given this many times the usual run's time, so that hangs cost little.
const PATIENCE: u32 = 10;
const MIN_TIMEOUT: Duration = Duration::from_millis(40);
/// The usual time follows about this many of the latest runs.
const TIMING_WINDOW: u32 = 64;

pub(crate) struct Executor<'a> {
    pub campaign: &'a Campaign<'a>,
    pub runner: Runner,
    phase: Phase,
    /// When the phase ends, counted from the campaign's start.
    phase_end: Duration,
    usual_time: Option<Duration>,
}

impl<'a> Executor<'a> {
    pub(crate) fn start(campaign: &'a Campaign<'a>) -> Result<Self, Error> {
        let config = RunnerConfig {
            fixed_args: campaign.options.fixed_args.clone(),
            timeout: campaign.options.run_timeout,
            readable: campaign.options.readable.clone(),
            ..RunnerConfig::default()
        };
        let runner = Runner::start(campaign.program.clone(), config)?;
        Ok(Self { campaign, runner, phase: Phase::Searching, phase_end: Duration::MAX, usual_time: None })
    }

    /// Starts a phase after the search, which lasts `time` at most.
    pub(crate) fn enter(&mut self, phase: Phase, time: Duration) {
        self.phase = phase;
        self.phase_end = self.campaign.elapsed().saturating_add(time);
        self.campaign.report_progress(phase);
    }

    pub(crate) fn is_out_of_time(&self) -> bool {
        match self.phase {
            Phase::Searching => self.campaign.is_search_over(),
            _ => self.campaign.is_cancelled() || self.campaign.elapsed() >= self.phase_end,
        }
    }

    pub(crate) fn usual_time(&self) -> Duration {
        self.usual_time.unwrap_or(self.campaign.options.run_timeout)
    }

    /// Runs with a time-out that fits the program's usual speed.
    pub(crate) fn run(&mut self, input: &Input) -> Result<Outcome, Error> {
        self.run_within(input, self.short_timeout())
    }

    /// Runs with the user's whole time-out.
    pub(crate) fn run_patiently(&mut self, input: &Input) -> Result<Outcome, Error> {
        self.run_within(input, self.campaign.options.run_timeout)
    }

    pub(crate) fn trace(&mut self, input: &Input) -> Result<runner::Trace, Error> {
        self.campaign.counters.traced_runs.fetch_add(1, Relaxed);
        self.prepare(self.short_timeout());
        Ok(self.runner.trace(input)?)
    }

    pub(crate) fn lines(&mut self, input: &Input) -> Result<(Outcome, Vec<runner::Line>), Error> {
        self.prepare(self.campaign.options.run_timeout);
        Ok(self.runner.lines(input)?)
    }

    /// The footprint of the last run.
    pub(crate) fn footprint(&self) -> Footprint {
        Footprint::new(self.runner.hits())
    }

    fn short_timeout(&self) -> Duration {
        self.usual_time().saturating_mul(PATIENCE).max(MIN_TIMEOUT).min(self.campaign.options.run_timeout)
    }

    fn prepare(&mut self, timeout: Duration) {
        self.campaign.counters.runs.fetch_add(1, Relaxed);
        self.campaign.report_progress_if_due(self.phase);
        self.runner.set_timeout(timeout);
    }

    fn run_within(&mut self, input: &Input, timeout: Duration) -> Result<Outcome, Error> {
        self.prepare(timeout);
        let started = Instant::now();
        let outcome = self.runner.run(input)?;
        if outcome == Outcome::TimedOut {
            self.campaign.counters.timeouts.fetch_add(1, Relaxed);
        } else {
            let time = started.elapsed();
            self.usual_time =
                Some((self.usual_time.unwrap_or(time) * (TIMING_WINDOW - 1) + time) / TIMING_WINDOW);
        }
        Ok(outcome)
    }
}
