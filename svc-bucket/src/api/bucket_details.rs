//! Describes one bucket in full, with the parts that are too costly for lists.

use inquest_proto::v1;
use tonic::{Response, Status};

use super::access::FoundBucket;
use crate::buckets::{UnitOfWork, findings, suggestions};
use crate::{Service, builds, present};

impl Service {
    pub(super) fn bucket_details(
        &self,
        FoundBucket { program, bucket }: &FoundBucket,
    ) -> Result<Response<v1::Bucket>, Status> {
        let trace = Some(bucket.record.title.load_trace(&self.store, program)?);
        let mut work = UnitOfWork::open(&self.store, program, self.now())?;
        // These reads can fail if the store changes between them. The next call then returns the missing parts.
        let suggestions = suggestions::of_bucket(&mut work, &self.store, bucket.id).unwrap_or_default();
        let author = findings::culprit_author(&mut work, &self.store, bucket.id).unwrap_or_default();
        let mut details = v1::Bucket {
            trace,
            suggestions,
            suggested_assignee: if bucket.record.assignee.is_empty() { author } else { String::new() },
            ..present::bucket(&self.store, program, bucket, &self.config)?
        };
        if let Some((resolution, fix)) = details.resolution.as_mut().zip(bucket.fix.as_ref()) {
            let versions = details.versions.iter().map(|it| &it.version).filter(|it| !it.is_empty());
            resolution.failing_versions =
                versions.filter(|it| work.program.releases.has_fix(fix, it, 0)).cloned().collect();
        }
        if builds::are_unnamed(&bucket.counts.tally.builds) && builds::latest(&self.store, program)?.is_some()
        {
            details.match_command = present::open_command(program, bucket.id);
        }
        Ok(Response::new(details))
    }
}
