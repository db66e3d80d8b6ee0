//! Directed search: from a stack trace to an input that crashes in the same way, and its neighbours.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use inquest_stacktrace::{Comparison, Frame, Trace};
use inquest_symex_runner::Program;
use inquest_symex_search::shrink;

use crate::direction::Direction;
use crate::neighbours::neighbours;
use crate::report::{Report, Symbols, signature};
use crate::search::{Campaign, Candidate, Target, TimedRunner};
use crate::{Build, Control, Crash, Error, Options, Outcome, Phase, Summary, TestRun};

const SHRINKING_TIME: Duration = Duration::from_secs(3);
const MAX_SHRINK_RUNS: usize = 1500;
/// The number of runs in which a nondeterministic crash must occur again.
const MAX_CONFIRMATIONS: usize = 3;
const MAX_NAMED_FUNCTIONS: usize = 5;

#[derive(Clone, Debug)]
pub struct Reproduction {
    pub result: Result<Reproducer, Miss>,
    /// The other distinct crashes that the search found, with shrunk inputs.
    pub other_crashes: Vec<Crash>,
    /// Whether the search ended early because of [`Options::hand_over_after`].
    pub is_handed_over: bool,
    pub summary: Summary,
}

#[derive(Clone, Debug)]
pub struct Reproducer {
    /// The shrunk input with its crash.
    pub run: TestRun,
    /// The input as it was given or found.
    pub unshrunk: TestRun,
    /// How the crash compares with the report. It is either the same or similar.
    pub comparison: Comparison,
    pub found_after: Duration,
    /// Runs that crash as reported, each with different line coverage. The reproducer is the first.
    pub failing: Vec<TestRun>,
    /// Runs that exit, each with different line coverage. The runs closest to the reproducer come first.
    pub passing: Vec<TestRun>,
}

/// Why a report was not reproduced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Miss {
    /// The trace is not from native code.
    NotNative,
    NotInBinary {
        functions: Vec<String>,
    },
    NeverReached {
        frame: Frame,
    },
    /// The line ran without crashing. `needs_sanitizer` means that this build may be unable to detect the error.
    NoCrash {
        frame: Frame,
        needs_sanitizer: bool,
    },
    /// The report's function crashed, but in another way.
    OtherCrash {
        crash: Box<Trace>,
    },
    /// An input crashed as reported once, and not again.
    Unrepeatable,
    Cancelled,
}

/// Searches for an input that makes a binary built by `inquest-cc` crash as in `report`.
pub fn reproduce(
    binary: &Path,
    report: &Trace,
    options: &Options,
    control: &Control,
) -> Result<Reproduction, Error> {
    options.check()?;
    let program = Arc::new(Program::load(binary)?);
    let options = &options.fitted_to(&program);
    let symbols = Symbols::of(&program);
    let direction = Direction::new(&program, &symbols, report).filter(|_| report.format.is_native());
    let target = direction
        .map(|direction| Target { report: Report::new(report, &symbols, Build::Reported), direction });
    let campaign = Campaign::new(program, options, *control, target);
    let (mut other_crashes, mut is_handed_over) = (Vec::new(), false);
    let result = match campaign.direction() {
        None if report.format.is_native() => Err(not_in_binary(report)),
        None => Err(Miss::NotNative),
        Some(direction) => {
            let mut executor = campaign.search()?;
            is_handed_over = campaign.is_handed_over();
            let best_match = campaign.findings().best_match.clone().filter(|_| !is_handed_over);
            let result = match best_match {
                Some(found) => finish(&mut executor, found)?.ok_or(Miss::Unrepeatable),
                None => Err(explain(&campaign, direction, report)),
            };
            if options.wants_neighbours {
                other_crashes = shrink_other_crashes(&mut executor)?;
            }
            result
        }
    };
    Ok(Reproduction { result, other_crashes, is_handed_over, summary: campaign.summary() })
}

/// Shrinks the unrelated crashes, which the search left unshrunk to save time.
fn shrink_other_crashes(executor: &mut TimedRunner) -> Result<Vec<Crash>, Error> {
    let campaign = executor.campaign;
    let mut crashes: Vec<Crash> = campaign.findings().crashes.values().cloned().collect();
    crashes.retain(|crash| !campaign.is_at_site(&crash.trace));
    if !crashes.is_empty() {
        executor.enter(Phase::Shrinking, SHRINKING_TIME);
    }
    for Crash { input, trace } in &mut crashes {
        let wanted = signature(trace);
        let shrunk = shrink(input, MAX_SHRINK_RUNS, &mut |smaller| -> Result<bool, Error> {
            if executor.is_out_of_time() {
                return Ok(false);
            }
            match executor.run(smaller)? {
                Outcome::Failed(found) if signature(&found) == wanted => *trace = *found,
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        *input = campaign.options.with_fixed_args(&shrunk);
    }
    Ok(crashes)
}

fn finish(executor: &mut TimedRunner, found: Candidate) -> Result<Option<Reproducer>, Error> {
    let campaign = executor.campaign;
    if !campaign.seeks_hang() {
        executor.extend_timeout_for(&found.input)?;
    }
    executor.enter(Phase::Shrinking, SHRINKING_TIME);
    let is_as_good = |crash: &Trace| campaign.level(crash) >= found.level && campaign.is_at_site(crash);
    let shrunk = shrink(&found.input, MAX_SHRINK_RUNS, &mut |smaller| -> Result<bool, Error> {
        Ok(!executor.is_out_of_time()
            && match executor.run(smaller)? {
                // The confirmation below checks whether this is the reported hang.
                Outcome::TimedOut => campaign.seeks_hang(),
                outcome => outcome.failure().is_some_and(is_as_good),
            })
    })?;
    for input in [&shrunk, &found.input].into_iter().flat_map(|input| [input; MAX_CONFIRMATIONS]) {
        let run = executor.test(input)?;
        let crash = run.outcome.failure().filter(|crash| is_as_good(crash));
        let Some(comparison) = crash.and_then(|crash| campaign.compare(crash)) else { continue };
        let (failing, passing) = match campaign.options.wants_neighbours {
            true => neighbours(executor, input, &found.input, &run)?,
            false => (vec![run.clone()], Vec::new()),
        };
        let unshrunk = Some(executor.test(&found.input)?).filter(|it| it.outcome.failure().is_some());
        let unshrunk = unshrunk.unwrap_or_else(|| run.clone());
        return Ok(Some(Reproducer {
            run,
            unshrunk,
            comparison,
            found_after: found.found_after,
            failing,
            passing,
        }));
    }
    Ok(None)
}

fn not_in_binary(report: &Trace) -> Miss {
    let names = report.frames.iter().map(|frame| frame.function.clone()).filter(|name| !name.is_empty());
    Miss::NotInBinary { functions: names.take(MAX_NAMED_FUNCTIONS).collect() }
}

fn explain(campaign: &Campaign, direction: &Direction, report: &Trace) -> Miss {
    let frame = direction.frame.clone();
    let nearby_crash = campaign.findings().nearby_crash.clone();
    if campaign.is_cancelled() {
        Miss::Cancelled
    } else if let Some(crash) = nearby_crash {
        Miss::OtherCrash { crash: Box::new(crash) }
    } else if direction.site.iter().any(|block| campaign.corpus().covers(*block)) {
        let is_silent = report.fault().needs_sanitizer();
        Miss::NoCrash { frame, needs_sanitizer: is_silent && !campaign.program.has_address_sanitizer() }
    } else {
        Miss::NeverReached { frame }
    }
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ADVICE: &str = "try a larger budget or a seed input, and no bounds on the input";
        match self {
            Self::NotNative => f.write_str("inputs are generated only for traces of C and C++ programs"),
            Self::NotInBinary { functions } if functions.is_empty() => {
                f.write_str("the report names no function; it needs symbols")
            }
            Self::NotInBinary { functions } => {
                write!(f, "this binary has none of the report's frames ({})", functions.join(", "))
            }
            Self::NeverReached { frame } => write!(f, "no input reached {frame}; {ADVICE}"),
            Self::NoCrash { frame, needs_sanitizer: true } => write!(
                f,
                "inputs reached {frame} but none crashed there; build with -fsanitize=address to see this error"
            ),
            Self::NoCrash { frame, .. } => {
                write!(f, "inputs reached {frame} but none crashed there; {ADVICE}")
            }
            Self::OtherCrash { crash } => {
                let location = crash.frames.first().map(Frame::to_string).unwrap_or_default();
                write!(
                    f,
                    "an input crashed with {} in {location}, which is not the report's crash",
                    crash.kind
                )
            }
            Self::Unrepeatable => {
                f.write_str("an input crashed as reported once, but the crash does not repeat")
            }
            Self::Cancelled => f.write_str("the search was cancelled"),
        }
    }
}
