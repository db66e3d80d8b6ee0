//! The second half of a chunked upload: the server assembles a file from its chunks and stores it.
//!
//! The request waits for the result, so that its response can report errors. Work that takes longer than a proxy would
//! wait continues in the background. The client then polls any replica, which reads the result from a shared memo.

use std::{pin::pin, time::Duration};

use bytes::Bytes;
use inquest_ingest_engine::limits;
use inquest_platform::{blocking, ids};
use inquest_proto::{names::ProjectName, time};
use serde_json::{Value, json};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{
    chunks::{CHUNK_BYTES, max_file_bytes},
    error::{ApiError, ApiResult},
};
use crate::{admission::Owner, intake::Intake, refusal::Refusal};

/// How long a request waits for an assembly. Most proxies time out after a minute.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(45);
/// How often a background assembly records that it is still running. After three missed heartbeats it counts as lost.
const HEARTBEAT: Duration = Duration::from_secs(10);
const ATTEMPTS: usize = 4;
const MAX_CHUNKS: usize = 4096;

/// A file to assemble, as the client describes it.
pub(super) struct Assembly {
    /// The project under which the chunks are stored.
    pub(super) chunk_project: ProjectName,
    /// The SHA-1 of the whole file. `chunks` has the SHA-1 of each chunk.
    pub(super) checksum: String,
    pub(super) chunks: Vec<String>,
    /// Distinguishes requests that do different things with the same file.
    pub(super) purpose: String,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Memo {
    /// The time of the last heartbeat, in seconds since 1970.
    #[prost(int64, tag = "1")]
    alive_time: i64,
    /// The result in JSON, until a client has fetched it.
    #[prost(string, tag = "2")]
    answer: String,
}

impl Assembly {
    /// Starts or polls the assembly, and returns the file's state. `store` receives the file's content, and returns
    /// further keys for the response.
    pub(super) async fn run<F: Future<Output = ApiResult<Value>> + Send>(
        self,
        intake: &Intake,
        deadline: Instant,
        store: impl Fn(Bytes) -> F + Send + Sync + 'static,
    ) -> ApiResult<Value> {
        limits::check_count("chunks of a file", self.chunks.len(), MAX_CHUNKS)?;
        let (platform, id) = (
            &intake.platform,
            ids::derived(&["assembly", self.chunk_project.id(), &self.checksum, &self.purpose]),
        );
        let memo: Memo = platform.memos().get(&id).await?.unwrap_or_default();
        if let Ok(answer) = serde_json::from_str(&memo.answer) {
            platform.memos().put(&id, &Memo::default()).await?;
            return Ok(answer);
        }
        if memo.alive_time + 3 * HEARTBEAT.as_secs() as i64 > time::now().seconds {
            return Ok(state("assembling", json!({})));
        }
        let mut missing = Vec::new();
        for chunk in &self.chunks {
            if !missing.contains(&chunk) && !platform.blobs().keep_chunk(&self.chunk_project, chunk).await? {
                missing.push(chunk);
            }
        }
        if !missing.is_empty() {
            return Ok(json!({ "state": "not_found", "missingChunks": missing }));
        }

        let ((reply, answer), intake) = (oneshot::channel(), intake.clone());
        platform.spawn("the assembly of an upload", async move {
            let (mut work, memos) = (pin!(self.finish(&intake, store)), intake.platform.memos());
            if let Ok(finished) = timeout_at(deadline, &mut work).await {
                drop(reply.send(finished));
                return Ok(());
            }
            // Errors are ignored: without the memo, the client's next request just repeats the work.
            let alive = || Memo { alive_time: time::now().seconds, answer: String::new() };
            drop(memos.put(&id, &alive()).await);
            drop(reply.send(Ok(state("assembling", json!({})))));
            let finished = loop {
                match timeout(HEARTBEAT, &mut work).await {
                    Ok(finished) => break finished,
                    Err(_) => drop(memos.put(&id, &alive()).await),
                }
            };
            let answer = finished.unwrap_or_else(|error| state("error", json!({ "detail": error.detail })));
            if answer["state"] == "error" {
                tracing::warn!(detail = %answer["detail"], "an upload failed after its client was answered");
            }
            drop(memos.put(&id, &Memo { alive_time: 0, answer: answer.to_string() }).await);
            Ok(())
        });
        answer.await.map_err(|_| inquest_platform::Error::Stopping)?
    }

    /// Assembles the file, with retries. An unusable file gets the state `error`, and `Err` means that the client
    /// should retry.
    async fn finish<F: Future<Output = ApiResult<Value>>>(
        &self,
        intake: &Intake,
        store: impl Fn(Bytes) -> F,
    ) -> ApiResult<Value> {
        let _permit = intake.uploads.assembly_slots.acquire().await;
        let mut attempts = 1..ATTEMPTS;
        loop {
            match self.attempt(intake, &store).await {
                Ok(keys) => return Ok(state("ok", keys)),
                Err(error) if !error.is_retryable() => {
                    return Ok(state("error", json!({ "detail": error.detail })));
                }
                Err(error) if attempts.next().is_none() => return Err(error),
                Err(_) => sleep(inquest_platform::RETRY_AFTER).await,
            }
        }
    }

    async fn attempt<F: Future<Output = ApiResult<Value>>>(
        &self,
        intake: &Intake,
        store: impl Fn(Bytes) -> F,
    ) -> ApiResult<Value> {
        let (owner, limit) = (Owner::project(self.chunk_project.id()), max_file_bytes(intake));
        let mut ticket = intake.admission.enter_stream(owner, owner).await.map_err(Refusal::from)?;
        let mut content = Vec::with_capacity(limit.min(self.chunks.len() * CHUNK_BYTES));
        for sha1 in &self.chunks {
            let chunk = intake.platform.blobs().get_chunk(&self.chunk_project, sha1).await?;
            limits::check_size("the file", content.len() + chunk.len(), limit)?;
            ticket.grow_to(content.len() + chunk.len()).await.map_err(Refusal::from)?;
            content.extend_from_slice(&chunk);
        }
        let content = Bytes::from(content);
        let hashed = content.clone();
        if !blocking(move || ids::sha1_hex(&hashed)).await.eq_ignore_ascii_case(&self.checksum) {
            return Err(ApiError::invalid("the assembled chunks do not match the file's checksum"));
        }
        store(content).await
    }
}

fn state(state: &str, mut keys: Value) -> Value {
    (keys["state"], keys["missingChunks"]) = (state.into(), json!([]));
    keys
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use inquest_platform::{Server, ServerConfig};
    use tokio::sync::Semaphore;

    use super::*;

    #[tokio::test]
    async fn work_past_the_deadline_goes_on_and_a_later_request_gets_its_answer() {
        let directory = tempfile::tempdir().unwrap();
        let server = Server::bind(ServerConfig::embedded(directory.path())).await.unwrap();
        let store = server.host_cache(crate::NAME, crate::FORMAT_VERSION).unwrap();
        let intake = Intake::new(&server, store, &crate::Config::default());
        let (chunk_project, sha1) = (ProjectName::new("shop").unwrap(), ids::sha1_hex(b"file"));
        intake.platform.blobs().put_chunk(&chunk_project, &sha1, "file".into()).await.unwrap();

        // The single permit lets the file be stored only once.
        let gate = Arc::new(Semaphore::new(0));
        let ask = || {
            let (checksum, chunks) = (sha1.clone(), vec![sha1.clone()]);
            let (assembly, gate) = (
                Assembly { chunk_project: chunk_project.clone(), checksum, chunks, purpose: String::new() },
                gate.clone(),
            );
            assembly.run(&intake, Instant::now(), move |content| {
                let permit = gate.clone().acquire_owned();
                async move {
                    Ok(json!({ "bytes": permit.await.map(|permit| permit.forget()).map(|()| content.len()).ok() }))
                }
            })
        };
        for _ in 0..2 {
            assert_eq!(ask().await.unwrap()["state"], "assembling");
        }
        gate.add_permits(1);
        let answer = loop {
            match ask().await.unwrap() {
                answer if answer["state"] == "assembling" => sleep(Duration::from_millis(10)).await,
                answer => break answer,
            }
        };
        assert_eq!(answer, json!({ "state": "ok", "missingChunks": [], "bytes": 4 }));
    }
}
