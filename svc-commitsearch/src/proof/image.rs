//! Rule 6: the fault is the commit's, and does not lie in the container image that every commit was tried in.
//!
//! That image was made from the bad revision. If one of its generated files or packages holds the fault, the first
//! commit to use that part fails, although it is innocent.

use inquest_commitsearch_engine::{CommitId, MAX_SNAPSHOT_BYTES};

use super::conclusion::Conclusion;
use super::history::RunStatus;
use super::runner::{Halt, ImageChoice};
use super::{MAX_PASSES, Proof};

/// What runs in another image show.
#[derive(PartialEq)]
enum ImageResult {
    Fails,
    Passes,
    /// There is no such image, or the commit does not work in it.
    Unknown,
}

impl Proof<'_, '_> {
    /// Nothing if the rule holds.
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

    /// These runs are not recorded, since they say nothing about the commit in the reported image.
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
            // Registries remove old images.
            Err(Halt::Refused(_)) if is_earlier => ImageResult::Unknown,
            Err(halt) => return Err(halt),
        })
    }
}
