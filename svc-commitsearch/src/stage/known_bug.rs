//! Collects what an investigation has for triggering its bug: the report, the user's test and the generated tests.

use inquest_commitsearch_engine::{CommitId, Repository};
use inquest_proto::names::ProgramName;
use inquest_proto::time;
use inquest_proto::v1::{Investigation, Manifest, Test, TestCommand, TestInput, TestSuite};
use inquest_stacktrace::Trace;
use prost::Message;
use tonic::Status;

use super::jobs::is_retryable;
use crate::Service;
use crate::proof::{Bug, Reproducer};

/// The most failing neighbours, the most passing neighbours, and the most bytes for each group. They are all sent in
/// one job, whose work is limited to 1 MiB.
const MAX_FAILING: usize = 90;
const MAX_PASSING: usize = 100;
const MAX_NEIGHBOUR_BYTES: usize = 256 << 10;

pub(crate) struct KnownBug {
    report: Option<Trace>,
    pub(crate) manifest: Option<Manifest>,
    test: Option<TestCommand>,
    pub(crate) reproducer: Option<Reproducer>,
}

impl KnownBug {
    pub(crate) async fn of(service: &Service, investigation: &Investigation) -> Result<Self, Status> {
        Ok(Self {
            report: investigation.trace.as_ref().map(Trace::from).filter(|trace| !trace.frames.is_empty()),
            manifest: investigation.build.as_ref().and_then(|build| build.manifest.clone()),
            test: investigation.options.as_ref().and_then(|options| options.test.clone()),
            reproducer: reproducer(service, investigation).await?,
        })
    }

    pub(crate) fn bug<'a>(&'a self, repository: &'a Repository, bad: CommitId) -> Bug<'a> {
        let (manifest, test, reproducer) =
            (self.manifest.clone(), self.test.clone(), self.reproducer.clone());
        Bug { repository, bad, symptom: "", report: self.report.as_ref(), manifest, test, reproducer }
    }
}

/// The result of test generation, or `None` if it found no reproducer.
async fn reproducer(service: &Service, investigation: &Investigation) -> Result<Option<Reproducer>, Status> {
    let (program, reproduction) =
        (ProgramName::of(&investigation.name)?, investigation.reproduction.clone().unwrap_or_default());
    let Some((target, result)) =
        reproduction.target.zip(reproduction.tests.filter(|it| it.reproducer.is_some()))
    else {
        return Ok(None);
    };
    let suite = match &result.suite {
        Some(suite) => service.platform.blobs().get_message::<TestSuite>(program.project(), suite).await,
        None => Ok(TestSuite::default()),
    };
    // A challenge or a fix check can work without an expired suite, because each also runs a search.
    let suite = suite
        .map_err(Status::from)
        .or_else(|it| if is_retryable(&it) { Err(it) } else { Ok(TestSuite::default()) })?;
    let (mut failing, passing): (Vec<Test>, Vec<Test>) =
        suite.tests.into_iter().partition(|test| test.result.as_ref().is_some_and(|it| it.crash.is_some()));
    // The input from before shrinking is last in the suite, and is the most important.
    failing.reverse();
    let options = investigation.options.clone().unwrap_or_default();
    Ok(Some(Reproducer {
        target,
        result,
        variants: first_inputs(failing, MAX_FAILING),
        passing: first_inputs(passing, MAX_PASSING),
        attachments: options.inputs,
        budget: options.budget.and_then(time::duration).unwrap_or_default(),
        random_seed: options.random_seed,
    }))
}

fn first_inputs(tests: Vec<Test>, count: usize) -> Vec<TestInput> {
    let mut room = MAX_NEIGHBOUR_BYTES;
    let fits = |input: &TestInput| room.checked_sub(input.encoded_len()).map(|left| room = left).is_some();
    tests.into_iter().filter_map(|test| test.input).filter(fits).take(count).collect()
}
