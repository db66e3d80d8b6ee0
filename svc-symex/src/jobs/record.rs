//! The stored form of a job.

use std::time::Duration;

use inquest_platform::{Blobs, Error, Key, Result, blob_names};
use inquest_proto::names::{ProgramName, ProjectName};
use inquest_proto::v1::{Blob, Job};
use prost::Message;

pub(crate) const COLLECTION: &str = "jobs";
/// Longer than a job's retention, since investigations also refer to its tests and binaries.
pub(crate) const BLOB_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);
/// A larger part is stored as a blob, which keeps listing jobs fast.
const MAX_INLINE_BYTES: usize = 32 << 10;

#[derive(Clone, Debug)]
pub(crate) struct JobId {
    pub(crate) program: ProgramName,
    pub(crate) id: String,
}

impl JobId {
    pub(crate) fn parse(name: &str) -> Result<Self> {
        let (program, id) = ProgramName::parse_child(name, COLLECTION)?;
        Ok(Self { program, id })
    }

    pub(crate) fn name(&self) -> String {
        self.program.child(COLLECTION, &self.id)
    }

    pub(super) fn key(&self) -> Key {
        Key::new(&self.program, COLLECTION).text(&self.id)
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Record {
    /// The name, state, times and last progress.
    #[prost(message, required, tag = "1")]
    pub(super) head: Job,
    /// The target and the work.
    #[prost(message, required, tag = "2")]
    pub(super) request: Part,
    #[prost(message, required, tag = "3")]
    pub(super) result: Part,
    /// Orders jobs by their creation.
    #[prost(uint64, tag = "4")]
    pub(super) number: u64,
    /// How often a worker has started the job.
    #[prost(uint32, tag = "5")]
    pub(super) starts: u32,
    /// The names of all blobs that the job has referred to, including earlier checkpoints, so that an erasure can find
    /// them.
    #[prost(string, repeated, tag = "6")]
    pub(super) blobs: Vec<String>,
}

impl Record {
    pub(super) fn record_blobs(&mut self, part: &Part) {
        self.blobs.extend_from_slice(&part.blobs);
        self.blobs.sort_unstable();
        self.blobs.dedup();
    }

    pub(super) async fn assemble(&self, blobs: &Blobs) -> Result<Job> {
        let project = ProgramName::of(&self.head.name)?.project().clone();
        let mut job = self.head.clone();
        for part in [&self.request, &self.result] {
            let merged = match &part.blob {
                Some(blob) => job.merge(blobs.get(&project, blob).await?),
                None => job.merge(&part.inline[..]),
            };
            merged.map_err(|error| Error::Corrupt(format!("{}: {error}", self.head.name)))?;
        }
        Ok(job)
    }

    /// The job without the parts that are in blobs.
    pub(super) fn without_blobs(self) -> Result<Job> {
        let mut job = self.head;
        let parts = [self.request.inline, self.result.inline].concat();
        job.merge(&parts[..]).map_err(|error| Error::Corrupt(format!("{}: {error}", job.name)))?;
        Ok(job)
    }
}

/// Some fields of a [`Job`], encoded.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Part {
    #[prost(bytes = "vec", tag = "1")]
    inline: Vec<u8>,
    #[prost(message, optional, tag = "2")]
    blob: Option<Blob>,
    /// The names of `blob` and of the blobs that the fields refer to.
    #[prost(string, repeated, tag = "3")]
    blobs: Vec<String>,
}

impl Part {
    pub(super) fn inline(fields: &Job) -> Self {
        Self { inline: fields.encode_to_vec(), ..Self::default() }
    }

    pub(super) async fn store(blobs: &Blobs, project: &ProjectName, fields: &Job) -> Result<Self> {
        let encoded = fields.encode_to_vec();
        let mut names = blob_names(project, &encoded);
        if encoded.len() <= MAX_INLINE_BYTES {
            return Ok(Self { inline: encoded, blob: None, blobs: names });
        }
        let blob = blobs.put(project, encoded, BLOB_LIFETIME).await?;
        names.push(blob.name.clone());
        Ok(Self { inline: Vec::new(), blob: Some(blob), blobs: names })
    }
}
