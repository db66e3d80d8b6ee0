//! Investigates one report on a private server, which runs only for the duration of the command.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use inquest_bucket_engine::Rules;
use inquest_client::{Client, Progress, investigations};
use inquest_commitsearch::{MAX_MANIFEST_BYTES, Repository};
use inquest_localize_collect::coverage_directory;
use inquest_manifest::FILE_NAME as MANIFEST_FILE;
use inquest_proto::{
    names::ProgramName,
    v1::{
        Attachment, Build, CancelInvestigationRequest, CancelJobRequest, CreateBuildRequest,
        CreateInvestigationRequest, Investigation, InvestigationOptions, Job, Report, Reproduction,
        StageOutcome, SubmitReportRequest, TestCommand, WatchEventsRequest, WatchJobRequest,
        commit_search_service_client::CommitSearchServiceClient, event::Data,
        event_service_client::EventServiceClient, ingest_service_client::IngestServiceClient,
        investigation::State, investigation_service_client::InvestigationServiceClient, job, report::Content,
        symex_service_client::SymexServiceClient,
    },
};
use inquest_server::{SandboxAccess, process, with_private_server};
use inquest_stacktrace::{MAX_TRACES, Trace};

use crate::{
    failures::{self, Body, Failure},
    files, inputs,
    private_server::{self, register_program},
    record::Record,
    repository::default_program_name,
    symbolizer::Symbolizer,
};

/// How long to wait for an interrupted test generation job to return its results.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);

/// A report to investigate, and the options for investigating it.
pub struct InvestigationInput {
    pub report: Content,
    pub repository: PathBuf,
    pub good: Option<String>,
    pub bad: String,
    /// The text of a manifest to use instead of the manifest at `bad`.
    pub manifest: Option<String>,
    /// The inputs to try first.
    pub inputs: Option<Attachment>,
    /// The user's test, which verifies the culprit instead of a generated reproducer.
    pub test: Option<TestCommand>,
    pub budget: Duration,
    pub jobs: u16,
    pub random_seed: Option<u64>,
    pub skip_fix: bool,
    pub access: SandboxAccess,
    /// The directory in which to save the coverage of the generated tests.
    pub coverage: Option<PathBuf>,
}

/// Runs all stages and returns the finished investigation. After SIGINT or SIGTERM, it returns a cancelled
/// investigation with everything that was found until then.
pub async fn investigate(case: &InvestigationInput, progress: &dyn Progress) -> Result<Record> {
    // Report the user's mistakes now, and not after the budget is spent.
    let program = check(case, progress)?;
    let mut interrupted = std::pin::pin!(process::interrupted()?);
    let services = private_server::services(&case.repository, &case.access, case.budget, case.jobs, progress);
    with_private_server(services, async |client| {
        let program = client.program(&program)?;
        let name = tokio::select! {
            name = open(&client, &program, case, progress) => name?,
            () = &mut interrupted => bail!("interrupted"),
        };
        let investigation = tokio::select! {
            investigation = investigations::follow(&client, &name, progress) => investigation?,
            () = &mut interrupted => cancel(&client, &name).await?,
        };
        // The verdict took a long time to reach, so this error must not discard it.
        if let Some(directory) = &case.coverage
            && let Err(error) = save_coverage(&client, &investigation, directory).await
        {
            progress.note(&format!("warning: no coverage is saved in {}: {error:#}", directory.display()));
        }
        Ok(Record::download(&client, investigation).await)
    })
    .await
}

/// Cancels an investigation. A running test generation job is cancelled first, so that its reproducer is not lost.
async fn cancel(client: &Client, name: &str) -> Result<Investigation> {
    let (program, id) = ProgramName::parse_child(name, "investigations")?;
    let (mut symex, job) = (client.service(SymexServiceClient::new), program.child("jobs", &id));
    // This job does not exist if no tests are generated for the report.
    let search = async {
        symex.cancel_job(CancelJobRequest { name: job.clone() }).await.ok()?;
        let mut changes = symex.watch_job(WatchJobRequest { name: job }).await.ok()?.into_inner();
        loop {
            if let Some(job) = Some(changes.message().await.ok()??).filter(Job::has_ended) {
                return Some(job);
            }
        }
    };
    let search = tokio::time::timeout(CANCEL_TIMEOUT, search).await.ok().flatten();
    let request = CancelInvestigationRequest { name: name.to_owned() };
    let mut investigation =
        client.service(InvestigationServiceClient::new).cancel_investigation(request).await?.into_inner();
    // The later stages are quick, and may already have finished with the partial results.
    investigation.set_state(State::Cancelled);
    if let Some(Job { target, result: Some(job::Result::Generated(tests)), .. }) = search {
        investigation.reproduction.get_or_insert(Reproduction {
            target: target.map(|target| target.for_tests(Some(&tests))),
            tests: Some(tests),
            ..Default::default()
        });
    }
    Ok(investigation)
}

async fn save_coverage(client: &Client, investigation: &Investigation, directory: &Path) -> Result<()> {
    let set = investigation.spectra_collection.as_ref().and_then(|part| part.spectra_set.as_ref());
    let blob = set.and_then(|set| set.content.as_ref()).context("no test was generated")?;
    let message = prost::Message::decode(&client.download(&blob.name).await?[..])?;
    Ok(coverage_directory::write(&inquest_localize::spectra_of(message)?, directory)?)
}

/// Checks the repository, the range and the manifest, and returns the program's name.
fn check(case: &InvestigationInput, progress: &dyn Progress) -> Result<String> {
    let repository = Repository::open(&case.repository)?;
    let bad = repository.resolve(&case.bad)?;
    if case.good.is_some() {
        repository.range(case.good.as_deref(), &case.bad)?;
    }
    let manifest = inquest_commitsearch::manifest_at(&repository, bad, case.manifest.as_deref())?;
    let in_work_tree = files::read_text(&case.repository.join(MANIFEST_FILE), MAX_MANIFEST_BYTES);
    if let (None, Ok(text)) = (&case.manifest, in_work_tree)
        && !inquest_commitsearch::manifest_at(&repository, bad, Some(&text))
            .is_ok_and(|edited| edited == manifest)
    {
        let state = if manifest.is_some() { "differs from the one" } else { "is not committed" };
        progress
            .note(&format!("{MANIFEST_FILE} {state} at {}; to use it, give it with --manifest", case.bad));
    }
    let named = manifest.map(|manifest| manifest.program).filter(|program| !program.is_empty());
    Ok(named.unwrap_or_else(|| default_program_name(&case.repository)))
}

/// Registers the program and its build, sends the report, and opens an investigation of its bucket. Returns the
/// investigation's name.
pub async fn open(
    client: &Client,
    program: &ProgramName,
    case: &InvestigationInput,
    progress: &dyn Progress,
) -> Result<String> {
    progress.activity("reading the repository");
    let watch = WatchEventsRequest { parent: program.to_string(), from_oldest: true, ..Default::default() };
    let mut events = client.service(EventServiceClient::new).watch_events(watch).await?.into_inner();

    register_program(client, program, &case.repository).await?;
    let version = inquest_proto::names::checked_id("", &case.bad).unwrap_or_else(|_| "bad".into());
    let build = Build {
        version: version.clone(),
        commit: case.bad.clone(),
        manifest_text: case.manifest.clone().unwrap_or_default(),
        ..Build::default()
    };
    let request =
        CreateBuildRequest { parent: program.to_string(), build: Some(build), ..Default::default() };
    let build = client.service(CommitSearchServiceClient::new).create_build(request).await?.into_inner();
    // The bucket service learns of the build from this event, which must therefore come before the report.
    while let Some(event) = events.message().await? {
        if matches!(event.data, Some(Data::BuildRegistered(it)) if it.build.as_ref().is_some_and(|it| it.name == build.name))
        {
            break;
        }
    }

    let report = Report {
        program: program.id().into(),
        version,
        content: Some(case.report.clone()),
        first_failure_only: true,
        ..Report::default()
    };
    let request = SubmitReportRequest {
        parent: client.project.to_string(),
        report: Some(report),
        ..Default::default()
    };
    client.service(IngestServiceClient::new).submit_report(request).await?;
    let bucket = loop {
        let Some(event) = events.message().await? else { bail!("the report was not assigned to a bucket") };
        if let Some(Data::BucketCreated(created)) = event.data {
            break created.bucket.unwrap_or_default();
        }
    };
    progress.stage_ended("bucket", &StageOutcome::succeeded(bucket.signature));

    let options = InvestigationOptions {
        budget: Some(case.budget.into()),
        good: case.good.clone().unwrap_or_default(),
        inputs: inputs::upload(client, case.inputs.clone()).await?,
        test: case.test.clone(),
        random_seed: case.random_seed,
        skip_fix: case.skip_fix,
    };
    let request = CreateInvestigationRequest {
        parent: program.to_string(),
        bucket: bucket.name,
        options: Some(options),
        ..Default::default()
    };
    Ok(client.service(InvestigationServiceClient::new).create_investigation(request).await?.into_inner().name)
}

/// One failure from a user's file.
pub struct LoadedReport {
    /// What to send to the server.
    pub content: Content,
    /// The report's text, or else its version. It is searched for the revision that failed.
    pub text: String,
    pub trace: Trace,
}

/// Reads failure `number` of a file, counted from 1, or else its main failure. Frames are symbolized here, because the
/// private server has no symbols.
pub fn read_report(
    path: &Path,
    number: Option<usize>,
    symbolizer: &mut Symbolizer,
    progress: &dyn Progress,
) -> Result<LoadedReport> {
    let name = files::describe(path);
    let mut all: Vec<Failure> = failures::read(path).take(MAX_TRACES).collect();
    let (count, has_text) = (all.len(), |it: &Failure| matches!(it.body, Body::Trace(_, Some(_))));
    let position = number.map_or_else(|| all.iter().position(has_text).unwrap_or(0), |number| number - 1);
    ensure!(position < count, "{name} holds {count} failures");
    let Failure { body, report, .. } = all.swap_remove(position);
    let (read, text) = match body {
        Body::Dump(dump) => (symbolizer.unwind(&name, &dump).with_context(|| name.clone())?.trace, None),
        Body::Trace(trace, text) => (*trace, text),
        Body::Unreadable(cause, None) => bail!(cause),
        Body::Unreadable(cause, Some(_)) => bail!("{name}: {cause}"),
    };
    if count > 1 && number.is_none() {
        let signature = Rules::built_in().classify(&read).signature;
        progress.note(&format!(
            "{name} holds {count} failures, and only number {} is used, which is {signature}; `inquest analyze` \
             lists them all, and --failure N chooses one",
            position + 1));
    }
    let trace = symbolizer.symbolize(read.clone()).trace;
    let content = match text.as_ref().filter(|_| trace == read) {
        Some(text) => Content::Text(text.clone().into()),
        None => Content::Trace((&trace).into()),
    };
    let release =
        if report.version.is_empty() { String::new() } else { format!("version {}", report.version) };
    Ok(LoadedReport { content, text: text.unwrap_or(release), trace })
}
