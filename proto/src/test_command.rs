//! The limits and checks for a user's own test.

use prost::Message;

use crate::v1::TestCommand;

impl TestCommand {
    /// The maximum encoded size. The test is included in every event of an investigation.
    pub const MAX_BYTES: usize = 256 << 10;

    /// Checks the test. The error is worded to follow the field's name.
    pub fn check(&self) -> Result<(), String> {
        let is_inside = |path: &&String| {
            !path.contains('\0') && path.split('/').all(|part| !matches!(part, "" | "." | ".."))
        };
        if self.command.trim().is_empty() && !self.project_test {
            Err("has no command".to_owned())
        } else if self.project_test && !self.command.is_empty() {
            Err("has a command, but also asks for the project's test".to_owned())
        } else if self.skip_build && !self.build.is_empty() {
            Err("has a build, but also asks to skip the build".to_owned())
        } else if self.command.contains('\0') || self.build.contains('\0') {
            Err("holds a NUL character".to_owned())
        } else if self.encoded_len() > Self::MAX_BYTES {
            Err("is larger than 256 KiB with its files".to_owned())
        } else if let Some(path) = self.files.keys().find(|path| !is_inside(path)) {
            Err(format!("has a file at {path:?}, which is not a plain path from the repository's root"))
        } else {
            Ok(())
        }
    }
}
