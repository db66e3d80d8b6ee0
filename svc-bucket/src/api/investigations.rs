//! `InvestigationService`.

use std::cmp::Reverse;
use std::time::Duration;

use inquest_platform::{
    Caller, Page, ResultStream, Store, blocking, failed_precondition, ids, invalid_field,
};
use inquest_proto::names::{ProgramName, Programs, checked_id};
use inquest_proto::time;
use inquest_proto::v1::investigation::{State, Trigger};
use inquest_proto::v1::investigation_service_server::InvestigationService;
use inquest_proto::v1::{
    Attachment, Build, CancelInvestigationRequest, CreateInvestigationRequest, GetInvestigationRequest,
    Investigation, ListInvestigationsRequest, ListInvestigationsResponse, Trace, WatchInvestigationRequest,
    attachment::Data, token::Scope,
};
use tonic::{Request, Response, Status};

use super::{Resource, find};
use crate::investigations::{self, Case};
use crate::records::{self, BUCKETS, BucketRecord, INVESTIGATIONS, OPENINGS, Opening};
use crate::{Config, buckets, builds};

const MAX_BUDGET: Duration = Duration::from_secs(24 * 3600);
const MAX_REVISION_BYTES: usize = 256;
/// A build that was registered a moment ago may still be on its way here, so a request looks this often.
const BUILD_LOOKUPS: u32 = 40;
const BUILD_LOOKUP_PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct Investigations {
    pub(crate) store: Store,
    pub(crate) config: Config,
}

#[tonic::async_trait]
impl InvestigationService for Investigations {
    type WatchInvestigationStream = ResultStream<Investigation>;

    async fn create_investigation(
        &self,
        request: Request<CreateInvestigationRequest>,
    ) -> Result<Response<Investigation>, Status> {
        let (caller, request) = Caller::of(request)?;
        let parent = Programs::parse(&request.parent)?;
        caller.may(Scope::Write, parent.project())?;
        let bucket = find::<BucketRecord>(&self.store, (&caller, Scope::Write), BUCKETS, &request.bucket)?;
        if !parent.contains(&bucket.program) {
            return Err(invalid_field("bucket", "belongs to another program than `parent`"));
        }
        let options = request.options.unwrap_or_default();
        let budget = self.budget(options.budget)?;
        if options.good.len() > MAX_REVISION_BYTES || options.good.contains(char::is_control) {
            let problem = format!("must have at most {MAX_REVISION_BYTES} bytes, and no control characters");
            return Err(invalid_field("options.good", problem));
        }
        Attachment::check_all(&options.inputs).map_err(|problem| invalid_field("options.inputs", problem))?;
        // They travel in every event of the investigation.
        if !options.inputs.iter().all(|it| it.is_input() && matches!(it.data, Some(Data::Blob(_)))) {
            return Err(invalid_field("options.inputs", "each must be a `blob` of the kind INPUT or TESTS"));
        }
        let (build, trace) = self.await_build(&bucket, &request.version).await?;

        let id = ids::for_request(&bucket.program.to_string(), &request.request_id);
        let mut txn = self.store.begin().await;
        let investigation = match txn.get(&records::row(&bucket.program, INVESTIGATIONS, &id))? {
            Some(earlier) => earlier,
            None => {
                // The bucket may have been hit since it was read.
                let record =
                    txn.get(&records::row(&bucket.program, BUCKETS, &bucket.id))?.unwrap_or(bucket.record);
                let case = Case {
                    id,
                    trigger: Trigger::Request,
                    build,
                    trace,
                    budget,
                    good: options.good,
                    inputs: options.inputs,
                };
                investigations::open(&mut txn, &self.config, record, case)?
            }
        };
        txn.commit().await?;
        Ok(Response::new(investigation))
    }

    async fn get_investigation(
        &self,
        request: Request<GetInvestigationRequest>,
    ) -> Result<Response<Investigation>, Status> {
        let (caller, request) = Caller::of(request)?;
        Ok(Response::new(find(&self.store, (&caller, Scope::Read), INVESTIGATIONS, &request.name)?.record))
    }

    async fn list_investigations(
        &self,
        request: Request<ListInvestigationsRequest>,
    ) -> Result<Response<ListInvestigationsResponse>, Status> {
        let (caller, request) = Caller::of(request)?;
        let programs = Programs::parse(&request.parent)?;
        caller.may(Scope::Read, programs.project())?;
        let (page, store) = (Page::new(request.page_size, &request.page_token)?, self.store.clone());
        Ok(Response::new(blocking(move || newest_first(&store, &programs, page)).await?))
    }

    async fn watch_investigation(
        &self,
        request: Request<WatchInvestigationRequest>,
    ) -> Result<Response<ResultStream<Investigation>>, Status> {
        let (caller, request) = Caller::of(request)?;
        let found =
            find::<Investigation>(&self.store, (&caller, Scope::Read), INVESTIGATIONS, &request.name)?;
        let key = records::row(&found.program, INVESTIGATIONS, &found.id);
        Ok(Response::new(self.store.watch(key, |it: &Investigation| it.state() != State::Running)))
    }

    async fn cancel_investigation(
        &self,
        request: Request<CancelInvestigationRequest>,
    ) -> Result<Response<Investigation>, Status> {
        let (caller, request) = Caller::of(request)?;
        let found = find(&self.store, (&caller, Scope::Write), INVESTIGATIONS, &request.name)?;
        let mut txn = self.store.begin().await;
        let latest =
            txn.get(&records::row(&found.program, INVESTIGATIONS, &found.id))?.unwrap_or(found.record);
        let investigation = investigations::cancel(&mut txn, latest)?;
        txn.commit().await?;
        Ok(Response::new(investigation))
    }
}

impl Investigations {
    fn budget(&self, wanted: Option<inquest_proto::Duration>) -> Result<Duration, Status> {
        let Some(wanted) = wanted else { return Ok(self.config.budget) };
        let budget = time::duration(wanted).filter(|budget| !budget.is_zero() && *budget <= MAX_BUDGET);
        budget.ok_or_else(|| invalid_field("options.budget", "must be above zero and at most 24 hours"))
    }

    async fn await_build(
        &self,
        bucket: &Resource<BucketRecord>,
        version: &str,
    ) -> Result<(Build, Option<Trace>), Status> {
        if !version.is_empty() {
            checked_id("version", version)?;
        }
        for _ in 0..BUILD_LOOKUPS {
            if let Some(found) = self.build(bucket, version)? {
                return Ok(found);
            }
            tokio::time::sleep(BUILD_LOOKUP_PAUSE).await;
        }
        let mut record = bucket.record.clone();
        let problem = if version.is_empty() {
            "no registered build matches the bucket's reports".to_owned()
        } else {
            record.sightings = vec![records::Sighting { version: version.to_owned(), ..Default::default() }];
            format!("version {version} is not registered")
        };
        let command = buckets::match_command(&bucket.program, &record);
        Err(failed_precondition("BUILD_NOT_REGISTERED", format!("{problem}; run: {command}")))
    }

    /// The build with this version or else the bucket's latest, and the bucket's trace from it, if any.
    fn build(
        &self,
        bucket: &Resource<BucketRecord>,
        version: &str,
    ) -> Result<Option<(Build, Option<Trace>)>, Status> {
        let Resource { program, id, record } = bucket;
        for sighting in &record.sightings {
            let build = builds::matching(&self.store, program, sighting)?;
            if let Some(build) = build.filter(|build| version.is_empty() || build.version == version) {
                return Ok(Some((build, self.store.get(&records::trace(program, id, sighting))?)));
            }
        }
        Ok(self.store.get(&records::build(program, version))?.map(|build| (build, None)))
    }
}

fn newest_first(
    store: &Store,
    programs: &Programs,
    page: Page,
) -> inquest_platform::Result<ListInvestigationsResponse> {
    let mut openings = store.scan_programs::<Opening>(programs, OPENINGS).collect::<Result<Vec<_>, _>>()?;
    openings.sort_by_key(|(_, opening)| Reverse(opening.number));
    let (investigations, next_page_token) = page.cut_with(openings, |(_, opening)| {
        let (program, id) = ProgramName::parse_child(&opening.investigation, INVESTIGATIONS)?;
        let stored = store.get(&records::row(&program, INVESTIGATIONS, &id))?;
        Ok::<_, inquest_platform::Error>(investigations::abridged(stored.unwrap_or_default()))
    })?;
    Ok(ListInvestigationsResponse { investigations, next_page_token })
}
