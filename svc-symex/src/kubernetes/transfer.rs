//! Lists the blobs that are sent to and from a runner, and splits them into messages.

use inquest_platform::{Error, MAX_BLOB_BYTES};
use inquest_proto::internal::v1::BlobPart;
use inquest_proto::internal::v1::carry_out_response::News;
use inquest_proto::v1::{Blob, GenerateResult, Job, attachment, job, target::Program};

pub(super) const MAX_MESSAGE_BYTES: usize = 64 << 20;
pub(super) const MESSAGE_BUFFER_SIZE: usize = 4;
const PART_BYTES: usize = 1 << 20;

/// The blobs that a job reads.
pub(super) fn inputs(job: &Job) -> Vec<&Blob> {
    let mut blobs = Vec::new();
    if let Some(target) = &job.target {
        blobs.extend(target.program.iter().map(|(Program::Snapshot(blob) | Program::Binary(blob))| blob));
        blobs.extend(target.baseline.iter().chain(&target.image_source));
    }
    match &job.work {
        Some(job::Work::Generate(work)) => {
            blobs.extend(work.attachments.iter().filter(|it| it.is_input()).filter_map(
                |it| match &it.data {
                    Some(attachment::Data::Blob(blob)) => Some(blob),
                    _ => None,
                },
            ));
        }
        Some(job::Work::Run(work)) => blobs.extend(&work.suite),
        Some(job::Work::Check(_)) | None => {}
    }
    if let Some(job::Result::Generated(checkpoint)) = &job.result {
        blobs.extend(&checkpoint.suite);
    }
    blobs
}

/// The blobs that a worker's update refers to.
pub(super) fn outputs(news: &News) -> Vec<&Blob> {
    match news {
        News::Checkpoint(found) | News::Ended(Job { result: Some(job::Result::Generated(found)), .. }) => {
            let GenerateResult { suite, binary, coverage, other_crashes, .. } = found;
            [suite, binary, coverage, other_crashes].into_iter().flatten().collect()
        }
        News::Ended(Job { result: Some(job::Result::Ran(ran)), .. }) => ran.spectra.iter().collect(),
        _ => Vec::new(),
    }
}

/// Splits a blob into parts, followed by an empty last part.
pub(super) fn parts(content: &[u8]) -> impl Iterator<Item = BlobPart> {
    let last = BlobPart { data: Vec::new(), is_last: true };
    content.chunks(PART_BYTES).map(|data| BlobPart { data: data.to_vec(), is_last: false }).chain([last])
}

/// Reassembles a blob from its parts.
#[derive(Default)]
pub(super) struct BlobAssembler(Vec<u8>);

impl BlobAssembler {
    /// Adds a part. Returns the blob's content after the last part.
    pub(super) fn add(&mut self, BlobPart { data, is_last }: BlobPart) -> Result<Option<Vec<u8>>, Error> {
        let bytes = self.0.len() + data.len();
        if bytes > MAX_BLOB_BYTES {
            return Err(Error::TooLarge { what: "a blob", bytes, limit: MAX_BLOB_BYTES });
        }
        self.0.extend(data);
        Ok(is_last.then(|| std::mem::take(&mut self.0)))
    }
}
