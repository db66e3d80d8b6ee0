//! Progress of long work, on standard error.

use std::time::Duration;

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
