//! Wraps one thread's runner with adaptive timeouts, phase deadlines and run counters.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use inquest_stacktrace::Frame;
use inquest_symex_runner::{self as runner, Input, Outcome, Runner, RunnerConfig};
use inquest_symex_search::clock::{self, Instant};

use super::Campaign;
use super::plain_build::PlainBuild;
use crate::coverage::Footprint;
use crate::{Error, Phase, TestRun};

/// Most runs time out after this many times the typical run time, so that hangs cost little.
const TIMEOUT_FACTOR: u32 = 10;
const MIN_TYPICAL_TIME: Duration = Duration::from_micros(200);
/// A busy machine can keep a run waiting for about this long.
const WALL_TIME_STEP: Duration = Duration::from_millis(40);
/// The typical run time is a moving average over about this many runs.
const TIMING_WINDOW: u32 = 64;
/// A repeatable search gives every run this long, so that a busy machine does not change which runs time out.
const REPEATABLE_LIMIT: Duration = Duration::from_millis(200);
/// The real duration of a phase may be at most this many times its duration on a simulated clock.
const REAL_TIME_FACTOR: u32 = 6;

pub(crate) struct TimedRunner<'a> {
    pub campaign: &'a Campaign<'a>,
    pub runner: Runner,
    pub(super) plain_build: Option<PlainBuild>,
    phase: Phase,
    /// When the phase ends, counted from the campaign's start.
    phase_end: Duration,
    /// The end of the phase in real time. It matters only when the clock is simulated and the program is slow.
    real_phase_end: Duration,
    typical_time: Option<Duration>,
    min_limit: Duration,
}

impl<'a> TimedRunner<'a> {
    pub(crate) fn start(campaign: &'a Campaign<'a>) -> Result<Self, Error> {
        let config = RunnerConfig {
            fixed_args: campaign.options.fixed_args.clone(),
            timeout: campaign.options.run_timeout,
            readable: campaign.options.readable.clone(),
            env: campaign.options.env.clone(),
            is_for_many_runs: true,
            reuses_process: campaign.options.techniques.rewinding,
            detects_use_after_return: campaign
                .target
                .as_ref()
                .is_none_or(|it| it.report.trace().kind.contains("after-return")),
            ..RunnerConfig::default()
        };
        let plain_build = campaign
            .options
            .plain_binary
            .as_ref()
            .map(|path| PlainBuild::open(path, campaign))
            .transpose()?;
        let runner = Runner::start(campaign.program.clone(), config)?;
        Ok(Self {
            plain_build,
            campaign,
            runner,
            phase: Phase::Searching,
            phase_end: Duration::MAX,
            typical_time: None,
            min_limit: if clock::is_simulated() { REPEATABLE_LIMIT } else { Duration::ZERO },
            real_phase_end: Duration::MAX,
        })
    }

    /// Switches to a phase of the search itself, which has no deadline of its own.
    pub(super) fn set_search_phase(&mut self, phase: Phase) {
        self.phase = phase;
        self.campaign.report_progress(phase);
    }

    /// Starts a phase after the search, which lasts `time` at most.
    pub(crate) fn enter(&mut self, phase: Phase, time: Duration) {
        self.phase = phase;
        self.phase_end = self.campaign.elapsed().saturating_add(time);
        self.real_phase_end = self.campaign.real_elapsed().saturating_add(time * REAL_TIME_FACTOR);
        self.campaign.report_progress(phase);
    }

    pub(crate) fn is_out_of_time(&self) -> bool {
        match self.phase {
            Phase::TryingExamples | Phase::Searching => self.campaign.is_search_over(),
            _ => {
                self.campaign.is_cancelled()
                    || self.campaign.elapsed() >= self.phase_end
                    || self.campaign.real_elapsed() >= self.real_phase_end
            }
        }
    }

    pub(crate) fn typical_time(&self) -> Duration {
        self.typical_time.unwrap_or(self.campaign.options.run_timeout)
    }

    /// Runs an input as quickly as possible, with a timeout based on the program's typical run time.
    pub(crate) fn run(&mut self, input: &Input) -> Result<Outcome, Error> {
        self.prepare(TIMEOUT_FACTOR);
        let started = Instant::now();
        let outcome = self.runner.run_reusing_process(input)?;
        self.record_time(&outcome, started.elapsed());
        Ok(outcome)
    }

    /// Like [`Self::run`], with `factor` times the timeout.
    pub(crate) fn run_longer(&mut self, input: &Input, factor: u32) -> Result<Outcome, Error> {
        self.prepare(TIMEOUT_FACTOR * factor);
        Ok(self.runner.run_reusing_process(input)?)
    }

    /// Runs in a new process with the user's full timeout.
    pub(crate) fn run_with_full_timeout(&mut self, input: &Input) -> Result<Outcome, Error> {
        self.prepare(u32::MAX);
        Ok(self.runner.run(input)?)
    }

    /// Raises the timeout of later runs to the time that this input needs. Infinite recursion, for example, is slow to
    /// crash.
    pub(crate) fn extend_timeout_for(&mut self, input: &Input) -> Result<(), Error> {
        if self.run(input)? == Outcome::TimedOut {
            let started = Instant::now();
            self.run_with_full_timeout(input)?;
            self.min_limit = if clock::is_simulated() { Duration::MAX } else { 2 * started.elapsed() };
        }
        Ok(())
    }

    /// Like [`Self::run_with_full_timeout`]. If the run hangs, also returns the stack at which it was stuck.
    pub(crate) fn locate_hang(&mut self, input: &Input) -> Result<(Outcome, Vec<Frame>), Error> {
        self.prepare(u32::MAX);
        let started = Instant::now();
        let (outcome, frames) = self.runner.run_locating_hang(input)?;
        // A forked run is slower than a typical run, but it provides the first estimate.
        if self.typical_time.is_none() || outcome == Outcome::TimedOut {
            self.record_time(&outcome, started.elapsed());
        }
        Ok((outcome, frames))
    }

    /// Like [`Self::locate_hang`], with a short timeout.
    pub(crate) fn locate_slowness(&mut self, input: &Input) -> Result<(Outcome, Vec<Frame>), Error> {
        self.prepare(TIMEOUT_FACTOR);
        Ok(self.runner.run_locating_hang(input)?)
    }

    pub(crate) fn trace(&mut self, input: &Input) -> Result<runner::ExecutionTrace, Error> {
        self.campaign.counters.traced_runs.fetch_add(1, Relaxed);
        self.prepare(TIMEOUT_FACTOR);
        Ok(self.runner.trace(input)?)
    }

    /// Runs an input with the full timeout and collects the lines that it covers.
    pub(crate) fn test(&mut self, input: &Input) -> Result<TestRun, Error> {
        self.prepare(u32::MAX);
        let campaign = self.campaign;
        let run = if campaign.seeks_hang() { TestRun::of_possible_hang } else { TestRun::of };
        Ok(TestRun { input: campaign.options.with_fixed_args(input), ..run(&mut self.runner, input)? })
    }

    /// The footprint of the last run.
    pub(crate) fn footprint(&self) -> Footprint {
        Footprint::new(self.runner.hits())
    }

    /// Counts the next run and sets its limit to `factor` times the typical run time.
    fn prepare(&mut self, factor: u32) {
        self.campaign.counters.runs.fetch_add(1, Relaxed);
        self.campaign.report_progress_if_due(self.phase);
        let maximum = self.campaign.options.run_timeout;
        let limit =
            self.typical_time().max(MIN_TYPICAL_TIME).saturating_mul(factor).max(self.min_limit).min(maximum);
        self.runner.set_processor_time(limit);
        // Rounding to whole steps avoids changing the socket's timeout for every run.
        let steps = limit.saturating_mul(2).div_duration_f64(WALL_TIME_STEP).ceil();
        self.runner.set_timeout(WALL_TIME_STEP.mul_f64(steps).min(maximum));
    }

    fn record_time(&mut self, outcome: &Outcome, time: Duration) {
        if *outcome == Outcome::TimedOut {
            self.campaign.counters.timeouts.fetch_add(1, Relaxed);
        } else {
            self.typical_time =
                Some((self.typical_time.unwrap_or(time) * (TIMING_WINDOW - 1) + time) / TIMING_WINDOW);
        }
    }
}
