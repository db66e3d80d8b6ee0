//! `BucketService`.

use inquest_platform::{Caller, Page, Store, blocking};
use inquest_proto::names::Programs;
use inquest_proto::v1::bucket_service_server::BucketService;
use inquest_proto::v1::{
    Bucket, GetBucketRequest, ListBucketsRequest, ListBucketsResponse, ListSamplesRequest,
    ListSamplesResponse, token::Scope,
};
use tonic::{Request, Response, Status};

use super::find;
use crate::buckets;
use crate::records::{self, BUCKETS, BucketRecord};

pub(crate) struct Buckets {
    pub(crate) store: Store,
}

#[tonic::async_trait]
impl BucketService for Buckets {
    async fn get_bucket(&self, request: Request<GetBucketRequest>) -> Result<Response<Bucket>, Status> {
        let (caller, request) = Caller::of(request)?;
        let found = find(&self.store, (&caller, Scope::Read), BUCKETS, &request.name)?;
        let trace = buckets::first_trace(&self.store, &found.program, &found.id)?;
        Ok(Response::new(Bucket { trace, ..buckets::describe(&self.store, &found.record)? }))
    }

    async fn list_buckets(
        &self,
        request: Request<ListBucketsRequest>,
    ) -> Result<Response<ListBucketsResponse>, Status> {
        let (caller, request) = Caller::of(request)?;
        let programs = Programs::parse(&request.parent)?;
        caller.may(Scope::Read, programs.project())?;
        let (page, store) = (Page::new(request.page_size, &request.page_token)?, self.store.clone());
        Ok(Response::new(blocking(move || most_hit_first(&store, &programs, page)).await?))
    }

    async fn list_samples(
        &self,
        request: Request<ListSamplesRequest>,
    ) -> Result<Response<ListSamplesResponse>, Status> {
        let (caller, request) = Caller::of(request)?;
        let found = find::<BucketRecord>(&self.store, (&caller, Scope::Read), BUCKETS, &request.parent)?;
        let stored = self.store.scan(&records::samples(&found.program, &found.id));
        let page = Page::new(request.page_size, &request.page_token)?;
        let (samples, next_page_token) = page.cut_with(stored, |entry| entry.map(|(_, sample)| sample))?;
        Ok(Response::new(ListSamplesResponse { samples, next_page_token }))
    }
}

/// Ranks keys alone, and loads only the buckets of the page.
fn most_hit_first(
    store: &Store,
    programs: &Programs,
    page: Page,
) -> inquest_platform::Result<ListBucketsResponse> {
    let records = store.scan_programs::<BucketRecord>(programs, BUCKETS);
    let hits = records.map(|entry| entry.map(|(key, record)| (std::cmp::Reverse(record.bucket.count), key)));
    let mut ranked = hits.collect::<Result<Vec<_>, _>>()?;
    ranked.sort_unstable();
    let total_size = ranked.len() as u64;
    let load = |(_, key)| buckets::describe(store, &store.get(&key)?.unwrap_or_default());
    let (buckets, next_page_token) = page.cut_with(ranked, load)?;
    Ok(ListBucketsResponse { buckets, next_page_token, total_size })
}
