//! Runs one search of a program's repositories, for an API call, an alert or an investigation.

use inquest_commitsearch_engine::{
    LineMismatch, PathFilter, Query, Range, Ranking, Report, Repository, SuspiciousLine, rank,
};
use inquest_proto::names::{ProgramName, Programs};
use inquest_proto::v1::{Build, BuildSource, CommitRanking};
use inquest_proto::{Timestamp, time};
use inquest_stacktrace::Trace;

use crate::lineage::{Candidates, Lineage, display_name};
use crate::present::across_repositories;
use crate::repositories::Address;
use crate::{Error, Service, catalog, knowledge, manifest_at};

#[derive(Default)]
pub(crate) struct Search {
    pub(crate) symptom: String,
    pub(crate) trace: Option<Trace>,
    pub(crate) lines: Vec<SuspiciousLine>,
    /// `good` and `bad` are each a version or a revision, or empty for the default.
    pub(crate) good: String,
    pub(crate) bad: String,
    pub(crate) ring: String,
    /// Whether to reject a bad build that the ring has never run. Alerts skip this check, because their tags show that
    /// it has.
    pub(crate) checks_deployment: bool,
    /// When the symptom began.
    pub(crate) time: Option<Timestamp>,
}

pub(crate) struct Found {
    /// The program's main repository. `range` has its candidate commits.
    pub(crate) address: Address,
    pub(crate) range: Range,
    /// The name and the candidate commits of each of the build's other repositories.
    others: Vec<(String, Range)>,
    pub(crate) ranking: Ranking,
    /// The version of the bad build, or empty if the bad revision is not a build.
    pub(crate) version: String,
    /// How the trace's lines contradict the bad revision, if they do.
    line_mismatch: Option<LineMismatch>,
}

impl Found {
    pub(crate) fn present(&self, count: usize) -> CommitRanking {
        let mut ranking = across_repositories(&self.range, &self.others, &self.ranking, count);
        if let (Some(line_mismatch), Some(outcome)) = (&self.line_mismatch, &mut ranking.outcome) {
            let bad = if matches!(&*self.version, "" | "HEAD") {
                self.range.bad.short()
            } else {
                format!("version {}", self.version)
            };
            outcome.summary += &format!("; the trace's lines do not fit {bad}");
            outcome.detail =
                format!("{}\n{}", line_mismatch.describe(&bad), outcome.detail).trim_end().to_owned();
        }
        ranking
    }
}

impl Search {
    pub(crate) async fn run(self, service: &Service, program: &ProgramName) -> Result<Found, Error> {
        let address = service.repository(program).await?;
        let builds = catalog::builds(&service.store, &Programs::One(program.clone()))?;
        let lineage = Lineage { builds: &builds, ring: &self.ring };
        let build = self.bad_build(lineage)?.cloned();
        if build.is_none() || !self.good.trim().is_empty() && lineage.version(&self.good).is_none() {
            service.repositories.fetch(&address).await?;
        }
        let (this, program, own) = (service.clone(), program.clone(), address.clone());
        let work = move |repository: &Repository| {
            let lineage = Lineage { builds: &builds, ring: &self.ring };
            let bad = repository.resolve(build.as_ref().map_or(&self.bad, |build| &build.commit))?;
            let build =
                build.as_ref().or_else(|| builds.iter().find(|build| build.commit == bad.to_string()));
            let mut candidates = lineage.candidates(repository, &self.good, &bad.to_string(), build)?;
            let mut others = Vec::new();
            for source in build.iter().flat_map(|build| &build.sources) {
                let opened =
                    own.sibling(&source.repository).and_then(|address| this.repositories.open(&address));
                match opened
                    .and_then(|other| Ok(range_of(source, &other, &candidates)?.map(|range| (other, range))))
                {
                    Ok(found) => {
                        others.extend(found.map(|(other, range)| (source.repository.clone(), other, range)))
                    }
                    Err(error) => candidates.range.notes.push(format!(
                        "{} was not searched: {}.",
                        source.repository,
                        error.explain()
                    )),
                }
            }
            let manifest = match build {
                Some(build) => build.manifest.clone(),
                None => manifest_at(repository, bad, None)?,
            };
            let (range, filter) = (candidates.range, &PathFilter::new(manifest.unwrap_or_default().paths)?);
            let sources: Vec<_> = [(repository, &range)]
                .into_iter()
                .chain(others.iter().map(|(_, other, range)| (other, range)))
                .collect();
            let knowledge =
                &knowledge::load(&this.store, &program, sources.iter().map(|(_, range)| &range.commits[..]))?;
            let query = Query {
                symptom: &self.symptom,
                trace: self.trace.as_ref(),
                lines: &self.lines,
                filter,
                knowledge,
            };
            let ranking = rank(&sources, &query)?;
            let others = others.into_iter().map(|(name, _, range)| (name, range)).collect();
            let version = build.map(|build| build.version.clone()).unwrap_or_default();
            let parsed =
                self.trace.is_none().then(|| inquest_stacktrace::parse(&self.symptom).ok()).flatten();
            let report = Report { text: &self.symptom, trace: self.trace.as_ref().or(parsed.as_ref()) };
            let line_mismatch = repository.line_mismatch(report, bad)?;
            Ok(Found { address: own, range, others, ranking, version, line_mismatch })
        };
        service.repositories.read(&address, work).await
    }

    /// The build that shows the symptom, or `None` if `bad` is a revision rather than a version.
    fn bad_build<'a>(&self, lineage: Lineage<'a>) -> Result<Option<&'a Build>, Error> {
        let (ring, rings) = (lineage.ring, lineage.rings());
        if !ring.is_empty() && !rings.contains(&ring) {
            let known = if rings.is_empty() {
                "`inquest builds promote` records a deployment".to_owned()
            } else {
                format!("its rings are {}", rings.join(", "))
            };
            return Err(Error::NoBuild(format!(
                "no build of the program was deployed to the ring {ring:?}; {known}"
            )));
        }
        if !self.bad.trim().is_empty() {
            let build = lineage.version(&self.bad);
            let never_ran_in_ring = |build: &&Build| build.deployments.iter().all(|it| it.ring != ring);
            return match build
                .filter(never_ran_in_ring)
                .filter(|_| self.checks_deployment && !ring.is_empty())
            {
                Some(build) => Err(Error::NoBuild(format!(
                    "version {} has never run in the ring {ring:?}",
                    build.version
                ))),
                None => Ok(build),
            };
        }
        let problem = || match (ring, lineage.builds) {
            (_, []) => {
                "the program has no build; register one, or give a revision that shows the symptom".to_owned()
            }
            ("", _) => "the program had no build yet when the symptom began".to_owned(),
            _ => format!("the ring {ring:?} had no build yet when the symptom began"),
        };
        lineage
            .running_at(self.time.unwrap_or_else(time::now))
            .map(Some)
            .ok_or_else(|| Error::NoBuild(problem()))
    }
}

/// The commits of another source repository between the same builds as `candidates`. Returns `None` if there are no
/// such commits.
fn range_of(
    source: &BuildSource,
    repository: &Repository,
    candidates: &Candidates,
) -> Result<Option<Range>, Error> {
    let commit_in = |build: Option<&Build>| {
        Some(build?.sources.iter().find(|other| other.repository == source.repository)?.commit.clone())
    };
    let (Some(build), Some(good)) = (candidates.good, commit_in(candidates.good)) else {
        return Err(Error::NoBuild("the previous build does not list it as a source".to_owned()));
    };
    let mut range = match good == source.commit {
        true => repository.empty_range(repository.resolve(&good)?)?,
        false => repository.range(Some(&good), &source.commit)?,
    };
    range.rename_good(display_name(build));
    let wider = commit_in(candidates.earlier).and_then(|earlier| repository.extend_back_to(&range, &earlier));
    Ok(Some(wider.unwrap_or(range)).filter(|range| !range.commits.is_empty()))
}
