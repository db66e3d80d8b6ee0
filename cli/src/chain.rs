//! The whole chain for one report, on a private server that lives as long as the command.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use inquest_commitsearch::{MAX_MANIFEST_BYTES, Repository};
use inquest_localize_collect::coverage_directory;
use inquest_manifest::FILE_NAME as MANIFEST_FILE;
use inquest_proto::{
    names::ProgramName,
    v1::{
        Attachment, Build, CancelInvestigationRequest, CancelJobRequest, CreateBuildRequest,
        CreateInvestigationRequest, CreateProgramRequest, Investigation, InvestigationOptions, Job, Program,
        Report, Reproduction, StageOutcome, SubmitReportRequest, TestCommand, WatchEventsRequest,
        WatchJobRequest, commit_search_service_client::CommitSearchServiceClient, event::Data,
        event_service_client::EventServiceClient, ingest_service_client::IngestServiceClient,
        investigation::State, investigation_service_client::InvestigationServiceClient, job, report::Content,
        symex_service_client::SymexServiceClient,
    },
};

use crate::{
    client::Client,
    given, input,
    output::note,
    private_server,
    progress::Progress,
    read_only::ReadOnly,
    services::{self, Settings},
    verdict::{self, Record},
};

/// How long an interrupted search gets to hand in what it has.
const STOPPING_TIME: Duration = Duration::from_secs(10);

/// What to investigate.
pub(crate) struct Case {
    pub(crate) report: Content,
    pub(crate) repository: PathBuf,
    pub(crate) good: Option<String>,
    pub(crate) bad: String,
    /// A manifest's text, to use in place of the one at `bad`.
    pub(crate) manifest: Option<String>,
    /// What to try first.
    pub(crate) inputs: Option<Attachment>,
    /// What verifies the commit in place of a reproducer.
    pub(crate) test: Option<TestCommand>,
    pub(crate) budget: Duration,
    pub(crate) jobs: u16,
    pub(crate) random_seed: Option<u64>,
    pub(crate) skip_fix: bool,
    pub(crate) read_only: ReadOnly,
    /// Where to save what the generated tests covered.
    pub(crate) coverage: Option<PathBuf>,
}

/// Runs the chain with progress on standard error, and returns the finished investigation. After an interrupt
/// it is a cancelled one, with all that was found until then.
pub(crate) async fn investigate(case: &Case) -> Result<Record> {
    // What the user got wrong should fail now, and not after the budget is spent.
    let program = check(case)?;
    let mut interrupted = std::pin::pin!(services::interrupted()?);
    private_server::serve(settings(case), async |client| {
        let program = client.program(&program)?;
        let name = tokio::select! {
            name = open(&client, &program, case) => name?,
            () = &mut interrupted => bail!("interrupted"),
        };
        let investigation = tokio::select! {
            investigation = verdict::follow(&client, &name) => investigation?,
            () = &mut interrupted => stop(&client, &name).await?,
        };
        // The verdict took long to reach, so it is not given up for this.
        if let Some(directory) = &case.coverage
            && let Err(error) = save_coverage(&client, &investigation, directory).await
        {
            note(format!("warning: no coverage is saved in {}: {error:#}", directory.display()));
        }
        Ok(Record::download(&client, investigation).await)
    })
    .await
}

/// Cancels an investigation. A search that is still at work first hands in the reproducer that it has.
async fn stop(client: &Client, name: &str) -> Result<Investigation> {
    let (program, id) = ProgramName::parse_child(name, "investigations")?;
    let (mut symex, job) = (client.of(SymexServiceClient::new), program.child("jobs", &id));
    // There is no such job for a report that gets no generated tests.
    let search = async {
        symex.cancel_job(CancelJobRequest { name: job.clone() }).await.ok()?;
        let mut changes = symex.watch_job(WatchJobRequest { name: job }).await.ok()?.into_inner();
        loop {
            if let Some(job) = Some(changes.message().await.ok()??).filter(Job::has_ended) {
                return Some(job);
            }
        }
    };
    let search = tokio::time::timeout(STOPPING_TIME, search).await.ok().flatten();
    let request = CancelInvestigationRequest { name: name.to_owned() };
    let mut investigation =
        client.of(InvestigationServiceClient::new).cancel_investigation(request).await?.into_inner();
    // The stages after a cancelled search are quick, and may have finished with what there was.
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

/// Those of a server that works on one case.
pub(crate) fn settings(case: &Case) -> Settings {
    private_server::settings(&case.repository, &case.read_only, case.budget, case.jobs)
}

/// Checks the repository, the range and the manifest, and returns the program's name.
fn check(case: &Case) -> Result<String> {
    let repository = Repository::open(&case.repository)?;
    let bad = repository.resolve(&case.bad)?;
    if case.good.is_some() {
        repository.range(case.good.as_deref(), &case.bad)?;
    }
    let manifest = inquest_commitsearch::manifest_at(&repository, bad, case.manifest.as_deref())?;
    let in_work_tree = input::read_text(&case.repository.join(MANIFEST_FILE), MAX_MANIFEST_BYTES);
    if let (None, Ok(text)) = (&case.manifest, in_work_tree)
        && !inquest_commitsearch::manifest_at(&repository, bad, Some(&text))
            .is_ok_and(|edited| edited == manifest)
    {
        let state = if manifest.is_some() { "differs from the one" } else { "is not committed" };
        note(format!("{MANIFEST_FILE} {state} at {}; to use it, give it with --manifest", case.bad));
    }
    let named = manifest.map(|manifest| manifest.program).filter(|program| !program.is_empty());
    Ok(named.unwrap_or_else(|| directory_name(&case.repository)))
}

pub(crate) fn directory_name(repository: &Path) -> String {
    let path = fs::canonicalize(repository).unwrap_or_default();
    let name = path.file_name().and_then(|name| name.to_str()).map(str::trim);
    let name = name.and_then(|name| inquest_proto::names::checked_id("", name).ok());
    name.unwrap_or_else(|| "program".into())
}

/// Registers the program and its build, sends the report, and opens the investigation of its bucket.
pub(crate) async fn open(client: &Client, program: &ProgramName, case: &Case) -> Result<String> {
    let progress = Progress::start();
    progress.doing("reading the repository");
    let watch = WatchEventsRequest { parent: program.to_string(), from_oldest: true, ..Default::default() };
    let mut events = client.of(EventServiceClient::new).watch_events(watch).await?.into_inner();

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
    let build = client.of(CommitSearchServiceClient::new).create_build(request).await?.into_inner();
    // The bucket service hears of the build by this event, and should do so before the report comes.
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
    client.of(IngestServiceClient::new).submit_report(request).await?;
    let bucket = loop {
        let Some(event) = events.message().await? else { bail!("the report got no bucket") };
        if let Some(Data::BucketCreated(created)) = event.data {
            break created.bucket.unwrap_or_default();
        }
    };
    progress.done(&verdict::stage_line("bucket", &StageOutcome::succeeded(bucket.signature)));

    let options = InvestigationOptions {
        budget: Some(case.budget.into()),
        good: case.good.clone().unwrap_or_default(),
        inputs: given::upload(client, case.inputs.clone()).await?,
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
    Ok(client.of(InvestigationServiceClient::new).create_investigation(request).await?.into_inner().name)
}

/// Calling it again changes nothing.
pub(crate) async fn register_program(
    client: &Client,
    program: &ProgramName,
    repository: &Path,
) -> Result<()> {
    let repository = repository.canonicalize()?;
    let repository = repository.to_str().context("the repository's path must be UTF-8")?.to_owned();
    let request = CreateProgramRequest {
        parent: client.project.to_string(),
        program_id: program.id().into(),
        program: Some(Program { repository, ..Program::default() }),
        request_id: "the case".into(),
    };
    Ok(client.of(CommitSearchServiceClient::new).create_program(request).await.map(drop)?)
}
