//! `BlobService`.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use inquest_proto::{
    names::ProjectName,
    v1::{
        Blob, DownloadBlobRequest, DownloadBlobResponse, UploadBlobRequest, blob_service_server::BlobService,
        token::Scope,
    },
};
use tonic::{Request, Response, Status, Streaming};

use crate::{Blobs, Caller, Error, MAX_BLOB_BYTES, ResultStream, invalid_field};

const UPLOAD_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
const CHUNK_BYTES: usize = 1 << 20;

pub(super) struct BlobApi(pub(super) Blobs);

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
        caller.may(Scope::Write, &project)?;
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
        Ok(Response::new(self.0.put(&project, content, UPLOAD_LIFETIME).await?))
    }

    async fn download_blob(
        &self,
        request: Request<DownloadBlobRequest>,
    ) -> Result<Response<Self::DownloadBlobStream>, Status> {
        let (caller, DownloadBlobRequest { name }) = Caller::of(request)?;
        let (project, _) = ProjectName::parse_child(&name, "blobs")?;
        caller.may(Scope::Read, &project)?;
        let content = self.0.get(&project, &Blob { name, size_bytes: 0 }).await?;
        let chunks = (0..content.len()).step_by(CHUNK_BYTES).map(move |start| {
            Ok(DownloadBlobResponse {
                chunk: content[start..content.len().min(start + CHUNK_BYTES)].to_vec(),
            })
        });
        Ok(Response::new(stream::iter(chunks).boxed()))
    }
}
