//! A connection to one project of a server, with helpers for resource names, blobs and paged lists.

use anyhow::Result;
use inquest_platform::Connection;
use inquest_proto::{
    names::{ProgramName, Programs, ProjectName},
    v1::{Blob, DownloadBlobRequest, UploadBlobRequest, blob_service_client::BlobServiceClient},
};

use crate::error::UsageError;

/// The project that a server creates when it first starts.
pub const DEFAULT_PROJECT: &str = "default";
const UPLOAD_CHUNK_BYTES: usize = 1 << 20;

/// A connection to a server, and the project to work in.
#[derive(Clone)]
pub struct Client {
    pub connection: Connection,
    pub project: ProjectName,
}

impl Client {
    /// Returns the generated client of one service, as in `client.service(BucketServiceClient::new)`.
    pub fn service<C>(&self, new: fn(Connection) -> C) -> C {
        new(self.connection.clone())
    }

    /// Returns the resource name of a program that the user named.
    pub fn program(&self, program: &str) -> Result<ProgramName> {
        Ok(self.project.program(program).map_err(|error| UsageError(error.to_string()))?)
    }

    /// Returns the named program, or all programs of the project if no name is given.
    pub fn programs(&self, program: Option<&str>) -> Result<Programs> {
        Ok(match program {
            Some(program) => Programs::One(self.program(program)?),
            None => Programs::All(self.project.clone()),
        })
    }

    /// Returns the resource name for what the user typed, which is a full resource name or an id in `collection`.
    pub fn name(&self, program: Option<&str>, collection: &str, id: &str) -> Result<String> {
        Ok(if id.starts_with("projects/") {
            id.to_owned()
        } else {
            self.programs(program)?.child(collection, id)
        })
    }

    /// Stores the content as a blob of the project.
    pub async fn upload(&self, content: Vec<u8>) -> Result<Blob> {
        let parent = self.project.to_string();
        // Empty content still needs one message, which names the parent.
        let parts =
            (0..content.len().max(1)).step_by(UPLOAD_CHUNK_BYTES).map(move |start| UploadBlobRequest {
                parent: parent.clone(),
                chunk: content[start..content.len().min(start + UPLOAD_CHUNK_BYTES)].to_vec(),
            });
        Ok(self
            .service(BlobServiceClient::new)
            .upload_blob(futures_util::stream::iter(parts))
            .await?
            .into_inner())
    }

    /// Returns the content of a blob.
    pub async fn download(&self, name: &str) -> Result<Vec<u8>> {
        let request = DownloadBlobRequest { name: name.into() };
        let mut parts = self.service(BlobServiceClient::new).download_blob(request).await?.into_inner();
        let mut content = Vec::new();
        while let Some(part) = parts.message().await? {
            content.extend(part.chunk);
        }
        Ok(content)
    }
}

/// Collects up to `limit` items of a list call. `fetch` receives a page's size and token, and returns the page's items
/// and the next token.
pub async fn all_pages<T>(
    limit: Option<usize>,
    mut fetch: impl AsyncFnMut(i32, String) -> Result<(Vec<T>, String), tonic::Status>,
) -> Result<Vec<T>> {
    let (mut items, mut token, limit) = (Vec::new(), String::new(), limit.unwrap_or(usize::MAX));
    while items.len() < limit {
        let (page, next) = fetch((limit - items.len()).min(1000) as i32, token).await?;
        items.extend(page);
        if next.is_empty() {
            break;
        }
        token = next;
    }
    Ok(items)
}
