//! The gRPC services.

mod buckets;
mod investigations;
pub(crate) mod program_list;
mod routing;
mod rules;
mod statistics;
mod triage;

use inquest_bucket_engine::BucketId;
use inquest_platform::{Caller, blocking, invalid_field, not_found};
use inquest_proto::names::{ProgramName, Programs};
use inquest_proto::v1::token::Scope;
pub(crate) use routing::declare_routing;
use tonic::{Response, Status};

use crate::Service;
use crate::records::{BUCKETS, Bucket, Stored, parse_bucket_id};

/// A stored bucket that the caller may use.
struct FoundBucket {
    program: ProgramName,
    bucket: Bucket,
}

impl FoundBucket {
    fn id(&self) -> BucketId {
        self.bucket.id
    }
}

impl Service {
    /// Loads a bucket by a name whose program may be `-`, or the one that it was merged into.
    async fn find_bucket(&self, caller: &Caller, scope: Scope, name: &str) -> Result<FoundBucket, Status> {
        let (programs, id) = Programs::parse_child(name, BUCKETS)?;
        caller.may(scope, programs.project())?;
        let id = parse_bucket_id(&id).ok_or_else(|| not_found("bucket", name))?;
        self.ranking.until_loaded().await;
        for program in self.ranking.programs(&programs) {
            let mut found = Bucket::load(&self.store, &program, id)?;
            // A second step is needed only when a merge comes between the reads.
            while let Some(survivor) = found.as_ref().and_then(|bucket| bucket.merged_into) {
                found = Bucket::load(&self.store, &program, survivor)?;
            }
            if let Some(bucket) = found {
                return Ok(FoundBucket { program, bucket });
            }
        }
        Err(not_found("bucket", name))
    }

    /// The programs of a list call's parent, once their buckets are known.
    async fn readable(&self, caller: &Caller, parent: &str) -> Result<Programs, Status> {
        let programs = Programs::parse(parent)?;
        caller.may(Scope::Read, programs.project())?;
        self.ranking.until_loaded().await;
        Ok(programs)
    }

    /// Makes an answer off the async threads.
    async fn respond<T: Send + 'static>(
        &self,
        make: impl FnOnce(&Service) -> inquest_platform::Result<T> + Send + 'static,
    ) -> Result<Response<T>, Status> {
        let service = self.clone();
        Ok(Response::new(blocking(move || make(&service)).await?))
    }
}

/// A request's `size`, in which 0 stands for the default.
fn size(wanted: i32, default: usize, limit: usize) -> Result<usize, Status> {
    let size = usize::try_from(wanted).map_err(|_| invalid_field("size", "must not be negative"))?;
    Ok(if size == 0 { default } else { size }.min(limit))
}
