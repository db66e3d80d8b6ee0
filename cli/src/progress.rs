//! Progress of long work, on standard error.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::output::plain;

/// A spinner on a terminal. Elsewhere only the finished steps are printed.
#[derive(Clone)]
pub(crate) struct Progress(ProgressBar);

impl Progress {
    pub(crate) fn start() -> Self {
        let style = ProgressStyle::with_template("{spinner:.cyan} {elapsed:>3.dim} {wide_msg}");
        let spinner =
            ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        spinner.enable_steady_tick(Duration::from_millis(120));
        Self(spinner.with_finish(indicatif::ProgressFinish::AndClear))
    }

    /// Says what is going on now.
    pub(crate) fn doing(&self, activity: &str) {
        self.0.set_message(plain(activity).into_owned());
    }

    /// Prints a line that stays. Users' text in it must be made plain first.
    pub(crate) fn done(&self, line: &str) {
        self.0.suspend(|| {
            use std::io::Write;
            let _ = writeln!(std::io::stderr(), "{line}");
        });
    }

    /// Removes the spinner, before the result is printed.
    pub(crate) fn clear(&self) {
        self.0.finish_and_clear();
    }
}

/// Progress that also shows in a log, as lines that come ever more rarely.
pub(crate) struct Ticker {
    progress: Progress,
    started: Instant,
    next_line: Duration,
}

impl Ticker {
    const FIRST_LINE: Duration = Duration::from_secs(2);
    const MAX_PAUSE: Duration = Duration::from_secs(60);

    pub(crate) fn new(progress: &Progress) -> Self {
        Self { progress: progress.clone(), started: Instant::now(), next_line: Self::FIRST_LINE }
    }

    pub(crate) fn doing(&mut self, activity: &str) {
        self.progress.doing(activity);
        let elapsed = self.started.elapsed();
        if self.progress.0.is_hidden() && elapsed >= self.next_line {
            self.progress.done(&format!("{:>5} s  {}", elapsed.as_secs(), plain(activity)));
            self.next_line = elapsed + elapsed.min(Self::MAX_PAUSE);
        }
    }
}
