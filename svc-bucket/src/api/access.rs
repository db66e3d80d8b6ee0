//! Finds the resources that a call names, and checks that the caller may use them.

use inquest_bucket_engine::BucketId;
use inquest_platform::{Caller, blocking, not_found};
use inquest_proto::names::{ProgramName, Programs};
use inquest_proto::v1::token::Scope;
use tonic::{Response, Status};

use crate::Service;
use crate::records::{BUCKETS, Bucket, Stored, parse_bucket_id};

/// A stored bucket that the caller may use.
pub(super) struct FoundBucket {
    pub(super) program: ProgramName,
    pub(super) bucket: Bucket,
}

impl FoundBucket {
    pub(super) fn id(&self) -> BucketId {
        self.bucket.id
    }
}

impl Service {
    /// Loads the named bucket, or the bucket that it was merged into. The program in the name may be `-`.
    pub(super) async fn find_bucket(
        &self,
        caller: &Caller,
        scope: Scope,
        name: &str,
    ) -> Result<FoundBucket, Status> {
        let (programs, id) = Programs::parse_child(name, BUCKETS)?;
        caller.authorize(scope, programs.project())?;
        let id = parse_bucket_id(&id).ok_or_else(|| not_found("bucket", name))?;
        self.ranking.until_loaded().await;
        for program in self.ranking.programs(&programs) {
            let mut found = Bucket::load(&self.store, &program, id)?;
            // This loops more than once only if another merge happens between the reads.
            while let Some(survivor) = found.as_ref().and_then(|bucket| bucket.merged_into) {
                found = Bucket::load(&self.store, &program, survivor)?;
            }
            if let Some(bucket) = found {
                return Ok(FoundBucket { program, bucket });
            }
        }
        Err(not_found("bucket", name))
    }

    /// Parses the parent of a list call, checks that the caller may read it, and waits until the ranking is loaded.
    pub(super) async fn readable(&self, caller: &Caller, parent: &str) -> Result<Programs, Status> {
        let programs = Programs::parse(parent)?;
        caller.authorize(Scope::Read, programs.project())?;
        self.ranking.until_loaded().await;
        Ok(programs)
    }

    /// Builds a response on a blocking thread.
    pub(super) async fn respond<T: Send + 'static>(
        &self,
        make: impl FnOnce(&Service) -> inquest_platform::Result<T> + Send + 'static,
    ) -> Result<Response<T>, Status> {
        let service = self.clone();
        Ok(Response::new(blocking(move || make(&service)).await?))
    }
}
