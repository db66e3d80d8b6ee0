//! How the commands that need a server find it and name its resources.

use anyhow::{Context, Result};
use inquest_platform::Connection;
use inquest_proto::{
    names::{ProgramName, Programs, ProjectName},
    v1::{Blob, DownloadBlobRequest, UploadBlobRequest, blob_service_client::BlobServiceClient},
};

use crate::{
    WrongCall,
    credentials::{self, Credentials},
    tls::TlsArgs,
};

pub(crate) const DEFAULT_GRPC: &str = "127.0.0.1:7420";
pub(crate) const DEFAULT_PROJECT: &str = "default";
const UPLOAD_CHUNK_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub(crate) struct ServerArgs {
    /// The server's gRPC address [default: that of `inquest up` on this machine]
    #[arg(long, env = "INQUEST_SERVER", value_name = "HOST:PORT", global = true)]
    server: Option<String>,
    /// The token to call it with [default: that of `inquest up` on this machine]
    #[arg(long, env = "INQUEST_TOKEN", hide_env_values = true, global = true)]
    token: Option<String>,
    /// The project to work in
    #[arg(long, env = "INQUEST_PROJECT", default_value = DEFAULT_PROJECT, value_parser = ProjectName::new, global = true)]
    project: ProjectName,
    #[command(flatten)]
    tls: TlsArgs,
}

impl ServerArgs {
    /// Whether the user has named a server, or has run one on this machine.
    pub(crate) fn is_known(&self) -> bool {
        self.server.is_some()
            || credentials::data_directory(None).is_ok_and(|data| Credentials::path(&data).exists())
    }

    pub(crate) fn connect(self) -> Result<Client> {
        let given = |value: Option<String>| value.filter(|value| !value.trim().is_empty());
        let (server, token) = match (given(self.server), given(self.token)) {
            (Some(server), Some(token)) => (server, token),
            (server, token) => {
                let local = Credentials::load(&credentials::data_directory(None)?)?;
                // The local token is never sent to another server.
                match local.filter(|local| server.as_ref().is_none_or(|server| *server == local.grpc)) {
                    Some(local) => (local.grpc, token.unwrap_or(local.token)),
                    None => (
                        server.unwrap_or_else(|| DEFAULT_GRPC.into()),
                        token.context("no token: start a server with `inquest up`, or set INQUEST_SERVER and INQUEST_TOKEN")?,
                    ),
                }
            }
        };
        Ok(Client {
            connection: inquest_platform::connect_with(&server, &token, &self.tls.into_tls()?)?,
            project: self.project,
        })
    }
}

#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) connection: Connection,
    pub(crate) project: ProjectName,
}

impl Client {
    /// A generated client, as in `client.of(BucketServiceClient::new)`.
    pub(crate) fn of<C>(&self, new: fn(Connection) -> C) -> C {
        new(self.connection.clone())
    }

    pub(crate) fn program(&self, program: &str) -> Result<ProgramName> {
        Ok(self.project.program(program).map_err(|error| WrongCall(error.to_string()))?)
    }

    /// The named program, or else all.
    pub(crate) fn programs(&self, program: Option<&str>) -> Result<Programs> {
        Ok(match program {
            Some(program) => Programs::One(self.program(program)?),
            None => Programs::All(self.project.clone()),
        })
    }

    /// The resource name for what the user typed: a whole name, or an id in a collection.
    pub(crate) fn name(&self, program: Option<&str>, collection: &str, id: &str) -> Result<String> {
        Ok(if id.starts_with("projects/") {
            id.to_owned()
        } else {
            self.programs(program)?.child(collection, id)
        })
    }

    pub(crate) async fn upload(&self, content: Vec<u8>) -> Result<Blob> {
        let parent = self.project.to_string();
        // Empty content still needs one message, for the parent.
        let parts =
            (0..content.len().max(1)).step_by(UPLOAD_CHUNK_BYTES).map(move |start| UploadBlobRequest {
                parent: parent.clone(),
                chunk: content[start..content.len().min(start + UPLOAD_CHUNK_BYTES)].to_vec(),
            });
        Ok(self.of(BlobServiceClient::new).upload_blob(futures_util::stream::iter(parts)).await?.into_inner())
    }

    pub(crate) async fn download(&self, name: &str) -> Result<Vec<u8>> {
        let request = DownloadBlobRequest { name: name.into() };
        let mut parts = self.of(BlobServiceClient::new).download_blob(request).await?.into_inner();
        let mut content = Vec::new();
        while let Some(part) = parts.message().await? {
            content.extend(part.chunk);
        }
        Ok(content)
    }
}

/// Collects up to `limit` items of a list call. `fetch` gets a page's size and token, and returns
/// its items and the next token.
pub(crate) async fn all_pages<T>(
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
