//! Who owns a bucket, and what people say about it.

use inquest_bucket_engine::stats::DAY_SECONDS;
use inquest_platform::Result;
use inquest_proto::v1::Comment;

use super::{Change, Desk};
use crate::records::Read;

impl Desk {
    /// Gives a bucket the owners of its first trace.
    pub(crate) fn find_owners(&mut self, store: &impl Read, id: u64) -> Result<()> {
        let title = self.buckets.get(store, id)?.record.title.clone();
        let owners = match self.service.owners.of(store, &self.name)? {
            Some(owners) => {
                let trace = match self.traces.get(&title.trace) {
                    Some(Some(trace)) => trace.clone(),
                    _ => title.load_trace(store, &self.name)?,
                };
                owners.of(&trace, self.classify(&trace).blamed_frame)
            }
            None => Vec::new(),
        };
        if self.buckets.get(store, id)?.record.owners != owners {
            self.buckets.edit(store, id)?.record.owners = owners;
        }
        Ok(())
    }

    /// As [`Desk::find_owners`], after CODEOWNERS has changed. A bug of the last day is news to its new owners.
    pub(crate) fn update_owners(&mut self, store: &impl Read, id: u64) -> Result<()> {
        let before = self.buckets.get(store, id)?.record.owners.clone();
        self.find_owners(store, id)?;
        let record = &self.buckets.get(store, id)?.record;
        let is_recent = record.is_open() && record.create_time + DAY_SECONDS > self.now;
        if is_recent && record.owners.iter().any(|owner| !before.contains(owner)) {
            let summary = format!("It now belongs to {}.", record.owners.join(", "));
            self.announce(id, Change::extending("bucket.created", "", summary));
        }
        Ok(())
    }

    pub(crate) fn add_comment(&mut self, store: &impl Read, id: u64, comment: Comment) -> Result<()> {
        let record = &mut self.buckets.edit(store, id)?.record;
        self.pending.comments.push((id, record.comment_count, comment));
        record.comment_count += 1;
        Ok(())
    }

    /// The author of a commit that is verified for one of a bucket's variants.
    pub(crate) fn culprit_author(&mut self, store: &impl Read, id: u64) -> Result<String> {
        for variant in self.buckets.get(store, id)?.record.variants.clone() {
            let finding = self.variants.get(store, variant)?.record.finding.as_ref();
            if let Some(finding) = finding.filter(|it| !it.author.is_empty()) {
                return Ok(finding.author.clone());
            }
        }
        Ok(String::new())
    }
}
