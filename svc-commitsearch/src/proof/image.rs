//! Rule 6: the fault is the commit's, and does not lie in the container image that every commit was tried in.
//!
//! That image was made from the bad revision. If one of its generated files or packages holds the fault, the first
//! commit to use that part fails, although it is innocent.

use inquest_commitsearch_engine::{CommitId, MAX_SNAPSHOT_BYTES};

use super::history::Seen;
use super::wording::Conclusion;
use super::{Halt, MAX_PASSES, Proof};

/// The image in which jobs run.
#[derive(Default)]
pub enum ImageChoice {
    /// That of the build which failed.
    #[default]
    Reported,
    /// The same, without the files that it adds to the application's source.
    WithoutOwnFiles,
    /// That of an earlier build, which was made from this commit and this source.
    OfBuild(CommitId, Vec<u8>),
}

/// What runs in another image show.
#[derive(PartialEq)]
enum Outcome {
    Fails,
    Passes,
    /// There is no such image, or the commit does not work in it.
    Unknown,
}

impl Proof<'_, '_> {
    /// Nothing if the rule holds.
    pub(super) fn doubt_from_image(&mut self, commit: CommitId) -> Result<Option<Conclusion>, Halt> {
        if !self.tester.runner.has_builds_image() {
            return Ok(None);
        }
        let good = self.range.good;
        if let Ok(source) = self.tester.bug.repository.snapshot(good, MAX_SNAPSHOT_BYTES) {
            match self.try_in(ImageChoice::OfBuild(good, source.tar_gz), commit)? {
                Outcome::Fails => return Ok(None),
                Outcome::Passes => return Ok(Some(Conclusion::PassesInEarlierImage(commit))),
                Outcome::Unknown => {}
            }
        }
        if self.try_in(ImageChoice::WithoutOwnFiles, commit)? == Outcome::Fails {
            return Ok(None);
        }
        for parent in self.parents(commit) {
            if self.try_in(ImageChoice::WithoutOwnFiles, parent)? == Outcome::Passes {
                return Ok(Some(Conclusion::FirstToNeedImageFiles(commit)));
            }
        }
        Ok(None)
    }

    /// These runs are not recorded, since they say nothing about the commit in the reported image.
    fn try_in(&mut self, image: ImageChoice, commit: CommitId) -> Result<Outcome, Halt> {
        let runs = if self.is_flaky() { self.passes_needed().unwrap_or(MAX_PASSES) } else { 1 };
        let is_earlier = matches!(image, ImageChoice::OfBuild(..));
        if !self.tester.runner.use_image(image) {
            return Ok(Outcome::Unknown);
        }
        let observed = self.tester.observe(commit, runs);
        self.tester.runner.use_image(ImageChoice::Reported);
        Ok(match observed {
            Ok(sightings) if sightings.iter().any(|it| it.shows_bug()) => Outcome::Fails,
            Ok(sightings) if sightings.iter().all(|it| it.seen == Seen::Pass) => Outcome::Passes,
            Ok(_) => Outcome::Unknown,
            // Registries remove old images.
            Err(Halt::Refused(_)) if is_earlier => Outcome::Unknown,
            Err(halt) => return Err(halt),
        })
    }
}
