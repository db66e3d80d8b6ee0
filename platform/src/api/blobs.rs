//! Implements `BlobService`, which uploads and downloads blobs.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use inquest_proto::{
    names::ProjectName,
    v1::{
        Blob, DownloadBlobRequest, DownloadBlobResponse, UploadBlobRequest, blob_service_server::BlobService,
        token::Scope,
    },
};
use tonic::{Request, Response, Status, Streaming};

use crate::{Caller, Error, MAX_BLOB_BYTES, Platform, Rate, RateLimiter, ResultStream, invalid_field};

const UPLOAD_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
const CHUNK_BYTES: usize = 1 << 20;

pub(super) struct BlobApi {
    pub(super) platform: Platform,
    pub(super) uploads: RateLimiter,
}

#[tonic::async_trait]
impl BlobService for BlobApi {
    type DownloadBlobStream = ResultStream<DownloadBlobResponse>;

    async fn upload_blob(
        &self,
        request: Request<Streaming<UploadBlobRequest>>,
    ) -> Result<Response<Blob>, Status> {
        let (caller, mut parts) = Caller::of(request)?;
        let first = parts.message().await?.ok_or_else(|| invalid_field("parent", "no message was sent"))?;
        let project = ProjectName::parse(&first.parent)?;
        caller.authorize(Scope::Write, &project)?;
        let mut content = first.chunk;
        while let Some(part) = parts.message().await? {
            let bytes = content.len() + part.chunk.len();
            if bytes > MAX_BLOB_BYTES {
                return Err(
                    Error::TooLarge { what: "the upload so far", bytes, limit: MAX_BLOB_BYTES }.into()
                );
            }
            content.extend(part.chunk);
        }
        if let Some(mib) = self.platform.projects().quota(&project).await?.upload_mib_per_day
            && !self.uploads.spend(
                &project,
                content.len() as f64,
                Rate::per_day(u64::from(mib) << 20),
                Instant::now(),
            )
        {
            return Err(Status::resource_exhausted(format!(
                "the project may upload {mib} MiB a day; retry later"
            )));
        }
        Ok(Response::new(self.platform.blobs().put(&project, content, UPLOAD_LIFETIME).await?))
    }

    async fn download_blob(
        &self,
        request: Request<DownloadBlobRequest>,
    ) -> Result<Response<Self::DownloadBlobStream>, Status> {
        let (caller, DownloadBlobRequest { name }) = Caller::of(request)?;
        let (project, _) = ProjectName::parse_child(&name, "blobs")?;
        caller.authorize(Scope::Read, &project)?;
        let content = self.platform.blobs().get(&project, &Blob { name, size_bytes: 0 }).await?;
        let chunks = (0..content.len()).step_by(CHUNK_BYTES).map(move |start| {
            Ok(DownloadBlobResponse {
                chunk: content[start..content.len().min(start + CHUNK_BYTES)].to_vec(),
            })
        });
        Ok(Response::new(stream::iter(chunks).boxed()))
    }
}
