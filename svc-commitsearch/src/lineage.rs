//! Works out which builds ran where and when, and from that, which commits are candidates for a symptom.

use inquest_commitsearch_engine::{CommitId, Error, Range, Repository};
use inquest_proto::Timestamp;
use inquest_proto::v1::Build;

/// A program's builds, from the point of view of one deployment ring.
#[derive(Clone, Copy)]
pub(crate) struct Lineage<'a> {
    /// The builds, newest first.
    pub(crate) builds: &'a [Build],
    /// The ring's name, or empty for no particular ring.
    pub(crate) ring: &'a str,
}

/// The candidate commits in a program's main repository, and the builds at which their range starts.
pub(crate) struct Candidates<'a> {
    pub(crate) range: Range,
    pub(crate) good: Option<&'a Build>,
    /// The build before `good`, which the range is extended to if possible.
    pub(crate) earlier: Option<&'a Build>,
}

pub(crate) fn time_key(time: Option<Timestamp>) -> (i64, i32) {
    time.map_or((0, 0), |time| (time.seconds, time.nanos))
}

impl<'a> Lineage<'a> {
    pub(crate) fn version(self, version: &str) -> Option<&'a Build> {
        self.builds.iter().find(|build| build.version == version.trim())
    }

    /// The build that the ring ran at `time`. Without a ring, this is the newest build that existed then.
    pub(crate) fn running_at(self, time: Timestamp) -> Option<&'a Build> {
        let is_by_then = |start| time_key(start) <= time_key(Some(time));
        if self.ring.is_empty() {
            let first_known = |build: &Build| build.deployments.first().and_then(|it| it.deploy_time);
            let is_known = |build: &&Build| {
                is_by_then(build.create_time) || first_known(build).is_some_and(|it| is_by_then(Some(it)))
            };
            return self.builds.iter().find(is_known);
        }
        self.deployments().into_iter().rfind(|(start, _)| is_by_then(*start)).map(|(_, build)| build)
    }

    /// The names of the rings that any build was deployed to.
    pub(crate) fn rings(self) -> Vec<&'a str> {
        let mut rings: Vec<&str> =
            self.builds.iter().flat_map(|it| &it.deployments).map(|it| &*it.ring).collect();
        rings.sort_unstable();
        rings.dedup();
        rings
    }

    /// The nearest build whose commit is an ancestor of `commit`.
    pub(crate) fn ancestor(
        self,
        repository: &Repository,
        commit: CommitId,
    ) -> Result<Option<&'a Build>, Error> {
        let marks =
            self.builds.iter().rev().filter_map(|build| Some((CommitId::from_hex(&build.commit)?, build)));
        Ok(repository.nearest_ancestor(commit, marks.collect())?.map(|(_, build)| build))
    }

    /// Finds the commits after `good`, which is a version or a revision.
    ///
    /// If `good` is empty, the candidates are the commits since the previous build, plus that build's own commits as
    /// weaker suspects. Without a previous build, they are the commits since the previous tag.
    pub(crate) fn candidates(
        self,
        repository: &Repository,
        good: &str,
        bad: &str,
        build: Option<&'a Build>,
    ) -> Result<Candidates<'a>, Error> {
        let plain = |good| Ok(Candidates { range: repository.range(good, bad)?, good: None, earlier: None });
        let bad_id = repository.resolve(bad)?;
        let since = |good: &'a Build| -> Result<Candidates<'a>, Error> {
            let is_same = build.is_some_and(|bad| bad.commit == good.commit && bad.sources != good.sources);
            let mut range = if is_same {
                repository.empty_range(bad_id)?
            } else {
                repository.range(Some(&good.commit), bad)?
            };
            range.rename_good(display_name(good));
            Ok(Candidates { range, good: Some(good), earlier: None })
        };
        if !good.trim().is_empty() {
            return self.version(good).map_or_else(|| plain(Some(good)), since);
        }
        let before = match build {
            Some(build) => self.before(repository, build)?,
            None => self.ancestor(repository, bad_id)?,
        };
        let Some((before, Ok(mut found))) = before.map(|before| (before, since(before))) else {
            return plain(None);
        };
        if let Some(earlier) = self.before(repository, before)? {
            found.earlier = Some(earlier);
            if let Some(mut wider) = repository.extend_back_to(&found.range, &earlier.commit) {
                wider.good_name = if wider.good.to_string() == earlier.commit {
                    display_name(earlier)
                } else {
                    wider.good_name
                };
                found.range = wider;
            }
        }
        Ok(found)
    }

    /// The build that preceded `build`. For a hot fix, this is the build that preceded the original release.
    fn before(self, repository: &Repository, build: &'a Build) -> Result<Option<&'a Build>, Error> {
        // A hot fix is registered after its base, so the chain cannot loop.
        let origin =
            std::iter::successors(Some(build), |it| self.version(&it.hotfix_of)).last().unwrap_or(build);
        let id = |build: &Build| CommitId::from_hex(&build.commit);
        let Some(commit) = id(origin) else { return Ok(None) };
        let is_older = |other: &&Build| match id(other) {
            Some(theirs) if theirs == commit => {
                other.sources != origin.sources && time_key(other.create_time) < time_key(origin.create_time)
            }
            // A ring may have been rolled back from a newer build.
            Some(theirs) => !repository.is_ancestor(commit, theirs),
            None => false,
        };
        let ran: Vec<&Build> = self.deployments().into_iter().map(|(_, build)| build).collect();
        let first_run = ran.iter().position(|other| other.version == build.version).unwrap_or(0);
        let mut registered = self.builds.iter().skip_while(|other| other.version != origin.version).skip(1);
        let same_commit = registered.clone().filter(|other| other.commit == origin.commit).find(is_older);
        match ran[..first_run].iter().copied().rfind(is_older).or(same_commit) {
            Some(before) => Ok(Some(before)),
            // After a squash, or with a branch for each release, the previous build is not an ancestor.
            None => Ok(self.ancestor(repository, commit)?.or_else(|| registered.find(is_older))),
        }
    }

    /// The ring's deployments, oldest first.
    fn deployments(self) -> Vec<(Option<Timestamp>, &'a Build)> {
        let of = |build: &'a Build| {
            build
                .deployments
                .iter()
                .filter(move |it| it.ring == self.ring)
                .map(move |it| (it.deploy_time, build))
        };
        let mut all: Vec<_> = self.builds.iter().rev().flat_map(of).collect();
        all.sort_by_key(|(time, _)| time_key(*time));
        all
    }
}

pub(crate) fn display_name(build: &Build) -> String {
    format!("build {}", build.version)
}
