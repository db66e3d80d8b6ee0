//! Implements `BucketService`. The calls that change a bucket delegate to `triage`.

use std::cmp::Reverse;

use inquest_platform::{Caller, Page, invalid_field, not_found};
use inquest_proto::names::{ProgramName, Programs};
use inquest_proto::v1::bucket_service_server::BucketService;
use inquest_proto::v1::list_buckets_request::Order;
use inquest_proto::v1::{
    self, BucketChange, BucketFilter, Curve, GetBucketRequest, GetCurveRequest, IgnoreBucketRequest,
    LinkTicketRequest, ListBucketChangesRequest, ListBucketChangesResponse, ListBucketsRequest,
    ListBucketsResponse, ListSamplesRequest, ListSamplesResponse, ListVariantsRequest, ListVariantsResponse,
    MergeBucketsRequest, ReopenBucketRequest, RequestDataRequest, ResolveBucketRequest, Sample,
    SetSolutionRequest, SplitBucketRequest, UnlinkTicketRequest, curve::Point, token::Scope,
};
use tonic::{Request, Response, Status};

use super::limits::{self, DEFAULT_CURVE_SIZE, MAX_CURVE_SIZE};
use super::{access::FoundBucket, triage};

use crate::classifier::Classifier;
use crate::ranking::{Ranked, Selection};
use crate::records::{self, BUILDS, Bucket, Stored, Variant};
use crate::{Service, present, ranking, replays, search};

const MAX_SEARCH_BYTES: usize = 512;
const MAX_FILTER_ATTRIBUTES: usize = 8;

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl BucketService for Service {
    async fn get_bucket(&self, request: Request<GetBucketRequest>) -> Reply<v1::Bucket> {
        let (caller, request) = Caller::of(request)?;
        self.bucket_details(&self.find_bucket(&caller, Scope::Read, &request.name).await?)
    }

    async fn list_buckets(&self, request: Request<ListBucketsRequest>) -> Reply<ListBucketsResponse> {
        let (caller, request) = Caller::of(request)?;
        let programs = self.readable(&caller, &request.parent).await?;
        let page = Page::new(request.page_size, &request.page_token)?;
        let (order, filter) = (request.order(), checked(request.filter)?);
        let user_key = self.user_key(&programs, &filter).await?;
        self.respond(move |service| {
            let now = service.now();
            let term_filters = search::term_filters(service, &programs, &filter, &user_key)?;
            let mut selection = service.ranking.select(&programs, &filter, &term_filters, order, now);
            let scope = ranking::scope(&filter.version, &filter.environment, filter.start_time);
            selection.sort_first(page.end());
            let (mut buckets, next_page_token) = page.cut_with(&selection.buckets, |ranked| {
                let Some(bucket) = service.load_ranked(&selection, ranked)? else {
                    return Ok(v1::Bucket::default());
                };
                let program = &selection.programs[ranked.program];
                present::listed_bucket(&service.store, program, &bucket, scope, &service.config)
            })?;
            buckets.retain(|bucket| !bucket.name.is_empty());
            Ok(ListBucketsResponse { buckets, next_page_token, total_size: selection.buckets.len() as u64 })
        })
        .await
    }

    async fn get_curve(&self, request: Request<GetCurveRequest>) -> Reply<Curve> {
        let (caller, request) = Caller::of(request)?;
        let (programs, filter) = (self.readable(&caller, &request.parent).await?, checked(request.filter)?);
        let size = limits::size(request.size, DEFAULT_CURVE_SIZE, MAX_CURVE_SIZE)?;
        let user_key = self.user_key(&programs, &filter).await?;
        self.respond(move |service| {
            let term_filters = search::term_filters(service, &programs, &filter, &user_key)?;
            let mut selection =
                service.ranking.select(&programs, &filter, &term_filters, Order::Hits, service.now());
            selection.sort_first(size);
            let mut points = Vec::new();
            for ranked in selection.buckets.iter().take(size) {
                points.push(Point {
                    bucket: records::bucket_name(&selection.programs[ranked.program], ranked.id),
                    signature: service
                        .load_ranked(&selection, ranked)?
                        .unwrap_or_default()
                        .record
                        .title
                        .signature,
                    count: ranked.count,
                    ..Point::default()
                });
            }
            Ok(present::curve(points, selection.buckets.iter().map(|ranked| ranked.count).collect()))
        })
        .await
    }

    async fn list_samples(&self, request: Request<ListSamplesRequest>) -> Reply<ListSamplesResponse> {
        let (caller, request) = Caller::of(request)?;
        let FoundBucket { program, bucket } = self.find_bucket(&caller, Scope::Read, &request.parent).await?;
        let page = Page::new(request.page_size, &request.page_token)?;
        self.respond(move |service| {
            let (classifier, mut samples) =
                (Classifier::load(&service.rules, &service.store, &program)?, Vec::new());
            for reference in &bucket.record.samples {
                samples.extend(reference.read(&service.samples)?.map(|sample| Sample {
                    name: format!("{}/samples/{}", records::bucket_name(&program, bucket.id), sample.name),
                    variant: reference.variant().to_string(),
                    libraries:
                        sample.trace.iter().flat_map(|trace| classifier.library_frames(trace)).collect(),
                    ..sample
                }));
            }
            let (samples, next_page_token) = page.cut(samples);
            Ok(ListSamplesResponse { samples, next_page_token })
        })
        .await
    }

    async fn list_variants(&self, request: Request<ListVariantsRequest>) -> Reply<ListVariantsResponse> {
        let (caller, request) = Caller::of(request)?;
        let FoundBucket { program, bucket } = self.find_bucket(&caller, Scope::Read, &request.parent).await?;
        let page = Page::new(request.page_size, &request.page_token)?;
        self.respond(move |service| {
            let mut all = Vec::new();
            for &id in &bucket.variants {
                let Some(variant) = Variant::load(&service.store, &program, id)? else { continue };
                all.push((present::variant(id, &variant, &bucket), variant.record.title));
            }
            all.sort_by_key(|(variant, _)| Reverse(variant.count));
            let (variants, next_page_token) = page.cut_with(all, |(variant, title)| {
                title
                    .load_trace(&service.store, &program)
                    .map(|trace| v1::Variant { trace: Some(trace), ..variant })
            })?;
            Ok(ListVariantsResponse { variants, next_page_token })
        })
        .await
    }

    async fn list_bucket_changes(
        &self,
        request: Request<ListBucketChangesRequest>,
    ) -> Reply<ListBucketChangesResponse> {
        let (caller, request) = Caller::of(request)?;
        let found = self.find_bucket(&caller, Scope::Read, &request.parent).await?;
        let mut all = vec![BucketChange {
            event: "bucket.created".into(),
            time: present::time(found.bucket.record.create_time),
            summary: "It was created.".into(),
            ..BucketChange::default()
        }];
        for entry in self.store.scan(&records::changes(&found.program, found.id())) {
            all.push(entry?.1);
        }
        let (changes, next_page_token) = Page::new(request.page_size, &request.page_token)?.cut(all);
        Ok(Response::new(ListBucketChangesResponse { changes, next_page_token }))
    }

    async fn merge_buckets(&self, request: Request<MergeBucketsRequest>) -> Reply<v1::Bucket> {
        let (caller, request) = Caller::of(request)?;
        let others = triage::others(self, &caller, &request).await?;
        self.triage(&caller, &request.name, request.note, move |it| it.merge(&others)).await
    }

    async fn split_bucket(&self, request: Request<SplitBucketRequest>) -> Reply<v1::Bucket> {
        let (caller, request) = Caller::of(request)?;
        let SplitBucketRequest { name, note, variants, merged_id } = request;
        if merged_id.is_empty() {
            self.triage(&caller, &name, note, move |it| it.split(&variants)).await
        } else if variants.is_empty() {
            self.triage(&caller, &name, note, move |it| it.unmerge(&merged_id)).await
        } else {
            Err(invalid_field("merged_id", "cannot be given together with `variants`"))
        }
    }

    async fn resolve_bucket(&self, request: Request<ResolveBucketRequest>) -> Reply<v1::Bucket> {
        let (caller, request) = Caller::of(request)?;
        self.triage(&caller, &request.name, request.note, move |it| it.resolve(&request.versions)).await
    }

    async fn ignore_bucket(&self, request: Request<IgnoreBucketRequest>) -> Reply<v1::Bucket> {
        let (caller, IgnoreBucketRequest { name, note, duration, request_id }) = Caller::of(request)?;
        self.triage(&caller, &name, note, move |it| it.once(&request_id, |it| it.ignore(duration))).await
    }

    async fn reopen_bucket(&self, request: Request<ReopenBucketRequest>) -> Reply<v1::Bucket> {
        let (caller, request) = Caller::of(request)?;
        self.triage(&caller, &request.name, request.note, |it| it.reopen()).await
    }

    async fn link_ticket(&self, request: Request<LinkTicketRequest>) -> Reply<v1::Bucket> {
        let (caller, request) = Caller::of(request)?;
        self.triage(&caller, &request.name, request.note, move |it| it.link(request.ticket.trim())).await
    }

    async fn unlink_ticket(&self, request: Request<UnlinkTicketRequest>) -> Reply<v1::Bucket> {
        let (caller, request) = Caller::of(request)?;
        self.triage(&caller, &request.name, request.note, move |it| it.unlink(request.ticket.trim())).await
    }

    async fn request_data(&self, request: Request<RequestDataRequest>) -> Reply<v1::Bucket> {
        let (caller, RequestDataRequest { name, note, wanted_data, count, duration, request_id }) =
            Caller::of(request)?;
        self.triage(&caller, &name, note, move |it| {
            it.once(&request_id, |it| it.request_data(wanted_data, count, duration))
        })
        .await
    }

    async fn set_solution(&self, request: Request<SetSolutionRequest>) -> Reply<v1::Bucket> {
        let (caller, request) = Caller::of(request)?;
        self.triage(&caller, &request.name, request.note, move |it| it.set_solution(request.solution)).await
    }

    async fn assign_bucket(&self, request: Request<v1::AssignBucketRequest>) -> Reply<v1::Bucket> {
        let (caller, request) = Caller::of(request)?;
        self.triage(&caller, &request.name, request.note, move |it| it.assign(request.assignee.trim())).await
    }

    async fn comment_on_bucket(&self, request: Request<v1::CommentOnBucketRequest>) -> Reply<v1::Bucket> {
        let (caller, v1::CommentOnBucketRequest { name, text, author, request_id }) = Caller::of(request)?;
        self.triage(&caller, &name, String::new(), move |it| {
            it.once(&request_id, |it| it.comment(text.trim(), author.trim()))
        })
        .await
    }

    async fn list_replays(&self, request: Request<v1::ListReplaysRequest>) -> Reply<v1::ListReplaysResponse> {
        let (caller, v1::ListReplaysRequest { parent }) = Caller::of(request)?;
        let (program, version) = ProgramName::parse_child(&parent, BUILDS)?;
        caller.authorize(Scope::Read, program.project())?;
        let build = self
            .store
            .get(&records::build(&program, &version))?
            .ok_or_else(|| not_found("build", &parent))?;
        self.respond(move |service| {
            Ok(v1::ListReplaysResponse { replays: replays::list(&service.store, &program, &build)? })
        })
        .await
    }

    async fn list_comments(
        &self,
        request: Request<v1::ListCommentsRequest>,
    ) -> Reply<v1::ListCommentsResponse> {
        let (caller, request) = Caller::of(request)?;
        let FoundBucket { program, bucket } = self.find_bucket(&caller, Scope::Read, &request.parent).await?;
        let page = Page::new(request.page_size, &request.page_token)?;
        self.respond(move |service| {
            let ids = [&bucket.id].into_iter().chain(&bucket.merged_ids);
            let entries =
                ids.flat_map(|id| service.store.scan::<v1::Comment>(&records::comments(&program, *id)));
            let mut all =
                entries.map(|entry| entry.map(|it| it.1)).collect::<inquest_platform::Result<Vec<_>>>()?;
            all.sort_by_key(|comment| comment.create_time.map(|time| time.seconds));
            let (comments, next_page_token) = page.cut(all);
            Ok(v1::ListCommentsResponse { comments, next_page_token })
        })
        .await
    }
}

impl Service {
    /// The key with which the project hashes its users. It is fetched only if the filter names a user.
    async fn user_key(&self, programs: &Programs, filter: &BucketFilter) -> Result<String, Status> {
        if filter.user.is_empty() {
            return Ok(String::new());
        }
        let name = format!("{}{}", inquest_platform::USER_KEYS, programs.project().id());
        Ok(self.platform.registry().get::<String>(&name).await?.unwrap_or_default())
    }

    /// Returns `None` for a bucket that was deleted or merged away after it was selected.
    fn load_ranked(
        &self,
        selection: &Selection,
        ranked: &Ranked,
    ) -> inquest_platform::Result<Option<Bucket>> {
        let bucket = Bucket::load(&self.store, &selection.programs[ranked.program], ranked.id)?;
        Ok(bucket.filter(|bucket| bucket.merged_into.is_none()))
    }
}

fn checked(filter: Option<BucketFilter>) -> Result<BucketFilter, Status> {
    let filter = filter.unwrap_or_default();
    if filter.text.len() > MAX_SEARCH_BYTES {
        return Err(invalid_field("filter.text", format!("may have at most {MAX_SEARCH_BYTES} bytes")));
    }
    if filter.attributes.len() > MAX_FILTER_ATTRIBUTES {
        return Err(invalid_field(
            "filter.attributes",
            format!("may have at most {MAX_FILTER_ATTRIBUTES} entries"),
        ));
    }
    Ok(filter)
}
