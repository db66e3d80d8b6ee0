//! The interface through which libraries tell the user what they are doing.

use inquest_proto::v1::{StageOutcome, Verification};

/// Receives the progress and the warnings of an operation. Every text is one line, and may contain users' data.
pub trait Progress: Sync {
    /// Reports the step that is running now, such as "building the program".
    fn activity(&self, text: &str);

    /// Reports the latest counters of a long step. It may be called many times a second.
    fn status(&self, text: &str);

    /// Reports a message that should stay visible, such as a warning.
    fn note(&self, text: &str);

    /// Reports that a stage of an investigation, or one check of a fix, has ended.
    fn stage_ended(&self, name: &str, outcome: &StageOutcome);

    /// Reports all the commits that a verification has tried so far.
    fn commits_tried(&self, so_far: &Verification);
}
