//! Implements `InvestigationService`.

use std::cmp::Reverse;
use std::time::Duration;

use inquest_bucket_engine::{VariantId, stats};
use inquest_platform::{
    Caller, Key, Page, ResultStream, Store, blocking, failed_precondition, ids, invalid_field, not_found,
};
use inquest_proto::names::{ProgramName, Programs, checked_id};
use inquest_proto::time;
use inquest_proto::v1::investigation::{State, Trigger};
use inquest_proto::v1::investigation_service_server::InvestigationService;
use inquest_proto::v1::{
    Attachment, Build, CancelInvestigationRequest, CreateInvestigationRequest, GetInvestigationRequest,
    Investigation, InvestigationOptions, ListInvestigationsRequest, ListInvestigationsResponse,
    WatchInvestigationRequest, attachment::Data, token::Scope,
};
use tonic::{Request, Response, Status};

use super::access::FoundBucket;
use crate::buckets::{Followups, UnitOfWork, commit};
use crate::investigations::{self, Plan};
use crate::records::{self, INVESTIGATION_ENTRIES, INVESTIGATIONS, InvestigationEntry, Stored, Variant};
use crate::{Service, builds, present};

const MAX_BUDGET: Duration = Duration::from_secs(24 * 3600);
const MAX_REVISION_BYTES: usize = 256;
/// A build that was just registered may not have reached this service yet, so a request looks for it this many times.
const BUILD_LOOKUPS: u32 = 40;
const BUILD_LOOKUP_PAUSE: Duration = Duration::from_millis(50);

/// A stored investigation that the caller may use.
struct Resource {
    key: Key,
    record: Investigation,
}

#[tonic::async_trait]
impl InvestigationService for Service {
    type WatchInvestigationStream = ResultStream<Investigation>;

    async fn create_investigation(
        &self,
        request: Request<CreateInvestigationRequest>,
    ) -> Result<Response<Investigation>, Status> {
        let (caller, request) = Caller::of(request)?;
        let parent = Programs::parse(&request.parent)?;
        caller.authorize(Scope::Write, parent.project())?;
        let bucket = self.find_bucket(&caller, Scope::Write, &request.bucket).await?;
        if !parent.contains(&bucket.program) {
            return Err(invalid_field("bucket", "belongs to a different program from `parent`"));
        }
        let options = request.options.unwrap_or_default();
        let budget = self.budget(options.budget)?;
        if options.good.len() > MAX_REVISION_BYTES || options.good.contains(char::is_control) {
            let problem = format!("must have at most {MAX_REVISION_BYTES} bytes, and no control characters");
            return Err(invalid_field("options.good", problem));
        }
        Attachment::check_all(&options.inputs).map_err(|problem| invalid_field("options.inputs", problem))?;
        if let Some(test) = &options.test {
            test.check().map_err(|problem| invalid_field("options.test", problem))?;
        }
        // Inputs are copied into every event of the investigation, so they must be blobs and not inline data.
        if !options.inputs.iter().all(|it| it.is_input() && matches!(it.data, Some(Data::Blob(_)))) {
            return Err(invalid_field("options.inputs", "each must be a `blob` of the kind INPUT or TESTS"));
        }
        let unknown_variant = || {
            invalid_field(
                "variant",
                format!("{:?} is not a variant of bucket {}", request.variant, bucket.id()),
            )
        };
        let variant = Some(request.variant.trim()).filter(|id| !id.is_empty());
        let variant =
            variant.map(|id| records::parse_variant_id(id).ok_or_else(unknown_variant)).transpose()?;
        let (build, seen) = self.await_build(&bucket, &request.version, variant).await?;

        let id = ids::for_request(&bucket.program.to_string(), &request.request_id);
        let mut txn = self.store.begin().await;
        let investigation = match txn.get(&records::row(&bucket.program, INVESTIGATIONS, &id))? {
            Some(earlier) => earlier,
            None => {
                let InvestigationOptions { good, inputs, test, random_seed, skip_fix, .. } = options;
                let plan = Plan {
                    id,
                    trigger: Trigger::Request,
                    build,
                    seen,
                    variant,
                    budget,
                    good,
                    test,
                    random_seed,
                    skip_fix,
                    inputs,
                };
                // The bucket may have been hit or merged since it was read.
                let mut work = UnitOfWork::open(&txn, &bucket.program, self.now())?;
                let id =
                    work.resolve(&txn, bucket.id())?.ok_or_else(|| not_found("bucket", &request.bucket))?;
                let stored = work.buckets.edit(&txn, id)?;
                if variant.is_some_and(|variant| !stored.variants.contains(&variant)) {
                    return Err(unknown_variant());
                }
                let investigation = investigations::open(self, &mut txn, &bucket.program, stored, plan)?;
                commit(self, &mut txn, work, Followups::default())?;
                investigation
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
        Ok(Response::new(self.find_investigation(&caller, Scope::Read, &request.name)?.record))
    }

    async fn list_investigations(
        &self,
        request: Request<ListInvestigationsRequest>,
    ) -> Result<Response<ListInvestigationsResponse>, Status> {
        let (caller, request) = Caller::of(request)?;
        let programs = Programs::parse(&request.parent)?;
        caller.authorize(Scope::Read, programs.project())?;
        let (page, store) = (Page::new(request.page_size, &request.page_token)?, self.store.clone());
        Ok(Response::new(blocking(move || newest_first(&store, &programs, page)).await?))
    }

    async fn watch_investigation(
        &self,
        request: Request<WatchInvestigationRequest>,
    ) -> Result<Response<ResultStream<Investigation>>, Status> {
        let (caller, request) = Caller::of(request)?;
        let key = self.find_investigation(&caller, Scope::Read, &request.name)?.key;
        let is_last: fn(&Investigation) -> bool =
            if request.follow_revisions { |_| false } else { |it| it.state() != State::Running };
        Ok(Response::new(self.store.watch(key, is_last)))
    }

    async fn cancel_investigation(
        &self,
        request: Request<CancelInvestigationRequest>,
    ) -> Result<Response<Investigation>, Status> {
        let (caller, request) = Caller::of(request)?;
        let found = self.find_investigation(&caller, Scope::Write, &request.name)?;
        let mut txn = self.store.begin().await;
        let latest = txn.get(&found.key)?.unwrap_or(found.record);
        let investigation = investigations::cancel(&mut txn, latest)?;
        txn.commit().await?;
        Ok(Response::new(investigation))
    }
}

impl Service {
    /// Loads an investigation by a name whose program may be `-`.
    fn find_investigation(&self, caller: &Caller, scope: Scope, name: &str) -> Result<Resource, Status> {
        let (programs, id) = Programs::parse_child(name, INVESTIGATIONS)?;
        caller.authorize(scope, programs.project())?;
        let missing = || not_found("investigation", name);
        let program = records::program_of(&self.store, programs, &id)?.ok_or_else(missing)?;
        let key = records::row(&program, INVESTIGATIONS, &id);
        Ok(Resource { record: self.store.get(&key)?.ok_or_else(missing)?, key })
    }

    fn budget(&self, wanted: Option<inquest_proto::Duration>) -> Result<Duration, Status> {
        let Some(wanted) = wanted else { return Ok(self.config.budget) };
        let budget = time::duration(wanted).filter(|budget| !budget.is_zero() && *budget <= MAX_BUDGET);
        budget.ok_or_else(|| invalid_field("options.budget", "must be above zero and at most 24 hours"))
    }

    async fn await_build(
        &self,
        bucket: &FoundBucket,
        version: &str,
        variant: Option<VariantId>,
    ) -> Result<(Build, Option<stats::Build>), Status> {
        if !version.is_empty() {
            checked_id("version", version)?;
        }
        let variant =
            variant.map(|id| Variant::load(&self.store, &bucket.program, id)).transpose()?.flatten();
        let counts = variant.as_ref().and_then(|it| it.counts.as_ref()).unwrap_or(&bucket.bucket.counts);
        for _ in 0..BUILD_LOOKUPS {
            if let Some(found) = self.build(&bucket.program, &counts.tally.builds, version)? {
                return Ok(found);
            }
            tokio::time::sleep(BUILD_LOOKUP_PAUSE).await;
        }
        let (problem, builds) = match version {
            "" => {
                ("no registered build matches the bucket's reports".to_owned(), counts.tally.builds.clone())
            }
            _ => {
                let wanted = stats::Build::of_version(version);
                (format!("version {version} is not registered"), vec![wanted])
            }
        };
        let command = present::match_command(&bucket.program, bucket.id(), &builds);
        Err(failed_precondition("BUILD_NOT_REGISTERED", format!("{problem}; run: {command}")))
    }

    /// Finds the registered build with this version or, without a version, the latest of the `reported` builds. Also
    /// returns the matching entry of `reported`, if there is one.
    fn build(
        &self,
        program: &ProgramName,
        reported: &[stats::Build],
        version: &str,
    ) -> Result<Option<(Build, Option<stats::Build>)>, Status> {
        for seen in reported {
            let build = builds::matching(&self.store, program, seen)?;
            if let Some(build) = build.filter(|build| version.is_empty() || build.version == version) {
                return Ok(Some((build, Some(seen.clone()))));
            }
        }
        let build = match version.is_empty() && builds::are_unnamed(reported) {
            true => builds::latest(&self.store, program)?,
            false => self.store.get(&records::build(program, version))?,
        };
        Ok(build.map(|build| (build, None)))
    }
}

fn newest_first(
    store: &Store,
    programs: &Programs,
    page: Page,
) -> inquest_platform::Result<ListInvestigationsResponse> {
    let mut listings = store
        .scan_programs::<InvestigationEntry>(programs, INVESTIGATION_ENTRIES)
        .collect::<Result<Vec<_>, _>>()?;
    listings.sort_by_key(|(_, listing)| Reverse(listing.number));
    let (investigations, next_page_token) = page.cut_with(listings, |(_, listing)| {
        let (program, id) = ProgramName::parse_child(&listing.investigation, INVESTIGATIONS)?;
        let stored = store.get(&records::row(&program, INVESTIGATIONS, &id))?;
        Ok::<_, inquest_platform::Error>(investigations::abridged(stored.unwrap_or_default()))
    })?;
    Ok(ListInvestigationsResponse { investigations, next_page_token })
}
