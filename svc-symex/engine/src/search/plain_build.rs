//! Links an AddressSanitizer error to a report from a build without the sanitizer.
//!
//! Such a report shows where corrupted memory was used, whereas the sanitizer shows where it was corrupted, which may
//! be far away. The two are the same bug if the same input makes a plain build crash as reported.

use std::collections::HashMap;
use std::path::Path;

use inquest_stacktrace::{Match, Trace};
use inquest_symex_runner::Input;

use super::Campaign;
use crate::{Build, Error, Replayer};

/// After this many inputs with the same error, only one in eight further inputs is tried.
const BACKOFF_AFTER: u32 = 64;

/// The same program, built without a sanitizer.
pub(super) struct PlainBuild {
    replayer: Replayer,
    seen_counts: HashMap<String, u32>,
}

impl PlainBuild {
    pub(super) fn open(binary: &Path, campaign: &Campaign) -> Result<Self, Error> {
        let options = campaign.options;
        let replayer =
            Replayer::open_with_access(binary, options.run_timeout, &options.readable, &options.env)?;
        Ok(Self { replayer, seen_counts: HashMap::new() })
    }

    /// Whether an input that causes the sanitizer error with this signature makes the plain build crash as reported.
    pub(super) fn confirms(&mut self, input: &Input, signature: &str, report: &Trace) -> Result<bool, Error> {
        let seen = self.seen_counts.entry(signature.to_owned()).or_default();
        *seen += 1;
        if *seen > BACKOFF_AFTER && !seen.is_multiple_of(BACKOFF_AFTER / 8) {
            return Ok(false);
        }
        let outcome = self.replayer.outcome(input)?;
        Ok(outcome
            .failure()
            .is_some_and(|crash| self.replayer.compare(report, crash, Build::Reported).level == Match::Same))
    }
}
