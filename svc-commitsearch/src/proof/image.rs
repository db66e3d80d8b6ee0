//! Rule 6: checks that the fault is in the commit, and not in the container image that all commits were tested in.
//!
//! That image was built from the bad revision. If the fault is in one of its generated files or packages, the first
//! commit to use that file or package fails, although it is not the culprit.

use inquest_commitsearch_engine::{CommitId, MAX_SNAPSHOT_BYTES};

use super::conclusion::Conclusion;
use super::history::RunStatus;
use super::runner::{Halt, ImageChoice};
use super::{MAX_PASSES, Proof};

/// The result of running a commit in another image.
#[derive(PartialEq)]
enum ImageResult {
    Fails,
    Passes,
    /// There is no such image, or the commit does not work in it.
    Unknown,
}

impl Proof<'_, '_> {
    /// Returns `None` if rule 6 holds, and otherwise the conclusion that the image may be at fault.
    pub(super) fn check_image(&mut self, commit: CommitId) -> Result<Option<Conclusion>, Halt> {
        if !self.tester.runner.has_builds_image() {
            return Ok(None);
        }
        let good = self.range.good;
        if let Ok(source) = self.tester.bug.repository.snapshot(good, MAX_SNAPSHOT_BYTES) {
            match self.try_in(ImageChoice::OfBuild(good, source.tar_gz), commit)? {
                ImageResult::Fails => return Ok(None),
                ImageResult::Passes => return Ok(Some(Conclusion::PassesInEarlierImage(commit))),
                ImageResult::Unknown => {}
            }
        }
        if self.try_in(ImageChoice::WithoutOwnFiles, commit)? == ImageResult::Fails {
            return Ok(None);
        }
        for parent in self.parents(commit) {
            if self.try_in(ImageChoice::WithoutOwnFiles, parent)? == ImageResult::Passes {
                return Ok(Some(Conclusion::FirstToNeedImageFiles(commit)));
            }
        }
        Ok(None)
    }

    /// Runs a commit in another image. The runs are not recorded, because they do not show how the commit behaves in
    /// the reported image.
    fn try_in(&mut self, image: ImageChoice, commit: CommitId) -> Result<ImageResult, Halt> {
        let runs = if self.is_flaky() { self.passes_needed().unwrap_or(MAX_PASSES) } else { 1 };
        let is_earlier = matches!(image, ImageChoice::OfBuild(..));
        if !self.tester.runner.use_image(image) {
            return Ok(ImageResult::Unknown);
        }
        let observed = self.tester.observe(commit, runs);
        self.tester.runner.use_image(ImageChoice::Reported);
        Ok(match observed {
            Ok(judged_runs) if judged_runs.iter().any(|it| it.shows_bug()) => ImageResult::Fails,
            Ok(judged_runs) if judged_runs.iter().all(|it| it.status == RunStatus::Pass) => {
                ImageResult::Passes
            }
            Ok(_) => ImageResult::Unknown,
            // The registry may have deleted the old image.
            Err(Halt::Refused(_)) if is_earlier => ImageResult::Unknown,
            Err(halt) => return Err(halt),
        })
    }
}
