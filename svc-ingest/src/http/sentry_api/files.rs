//! Handles uploads of debug files, ProGuard mappings and artifact bundles.

use std::collections::BTreeMap;

use axum::{Json, http::StatusCode};
use bytes::Bytes;
use futures_util::future::try_join_all;
use inquest_ingest_engine::limits;
use inquest_mappings::ZipFile;
use inquest_platform::ids;
use inquest_proto::v1::token::Scope;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    assembly::{Assembly, MAX_WAIT},
    call::{Api, ReleaseName, Slug},
    chunks::{self, max_file_bytes},
    error::{ApiError, ApiResult},
    symbols::{StoreResult, SymbolStore},
};

const MAX_BODY_BYTES: usize = 8 << 20;
const MAX_FILES: usize = 10_000;
const NIL_ID: &str = "00000000-0000-0000-0000-000000000000";

#[derive(Deserialize)]
struct DebugFile {
    #[serde(default)]
    name: String,
    debug_id: Option<String>,
    chunks: Vec<String>,
}

#[derive(Deserialize)]
struct Bundle {
    checksum: String,
    chunks: Vec<String>,
    #[serde(default)]
    projects: Vec<Slug>,
    version: Option<String>,
    dist: Option<String>,
}

/// Assembles debug files. The request and the response have one entry for each file, keyed by its checksum.
pub(super) async fn assemble_debug_files(Api(call, mut body): Api) -> ApiResult {
    let (default_project, store) = (
        call.default_project(Scope::Write).await?,
        SymbolStore::new(&call, call.target(Scope::Write).await?),
    );
    let files: BTreeMap<String, DebugFile> = body.json(MAX_BODY_BYTES).await?;
    limits::check_count("files in the request", files.len(), MAX_FILES)?;
    // Release the request's memory reservation, which the assemblies need.
    drop(body);
    let deadline = Instant::now() + MAX_WAIT;
    let assemble = |(checksum, DebugFile { name, debug_id, chunks }): (String, DebugFile)| {
        let purpose = format!("{} {name}", store.project());
        let assembly =
            Assembly { chunk_project: default_project.clone(), checksum: checksum.clone(), chunks, purpose };
        let (store, sha1) = (store.clone(), checksum.clone());
        let state = assembly.run(&call.intake, deadline, move |content| {
            let (store, name, debug_id, sha1) = (store.clone(), name.clone(), debug_id.clone(), sha1.clone());
            async move {
                let stored = store.add_debug_file(&name, debug_id.as_deref(), content).await?;
                let detail = if let StoreResult::Skipped(reason) = &stored {
                    Some(format!("Not stored: {reason}"))
                } else {
                    None
                };
                Ok(json!({ "dif": describe(&stored, &name, debug_id.as_deref(), &sha1), "detail": detail }))
            }
        });
        async move { state.await.map(|state| (checksum, state)) }
    };
    Ok(Json(try_join_all(files.into_iter().map(assemble)).await?.into_iter().collect()))
}

/// Assembles an artifact bundle. This also serves the older route, whose path names the release.
pub(super) async fn assemble_bundle(Api(call, mut body): Api) -> ApiResult {
    let default_project = call.default_project(Scope::Write).await?;
    let Bundle { checksum, chunks, projects, version, dist } = body.json(MAX_BODY_BYTES).await?;
    drop(body);
    let release = match call.parameter("version") {
        Some(_) => Some(call.release()?),
        None => version.filter(|it| !it.is_empty()).as_deref().map(ReleaseName::parse).transpose()?,
    };
    let targets = call.targets_or_default(&projects).await?;
    let names: Vec<_> = targets.iter().map(|target| (target.project.id(), &target.program)).collect();
    let purpose = json!([names, release.as_ref().map(|it| &it.whole), dist]).to_string();
    let stores: Vec<_> = targets.iter().map(|target| SymbolStore::new(&call, target.clone())).collect();
    let store = move |content: Bytes| {
        let (stores, release, dist) = (stores.clone(), release.clone(), dist.clone());
        async move {
            for store in stores {
                let content = content.clone();
                let (artifacts, own_dist) =
                    store.work(content.len(), || ZipFile::open(content)?.into_artifacts()).await?;
                store
                    .add_source_maps(artifacts, release.as_ref(), dist.as_ref().unwrap_or(&own_dist))
                    .await?;
            }
            Ok(json!({}))
        }
    };
    Assembly { chunk_project: default_project, checksum, chunks, purpose }
        .run(&call.intake, Instant::now() + MAX_WAIT, store)
        .await
        .map(Json)
}

/// Accepts a form with one zip file, which is how version 2 of sentry-cli sends ProGuard mappings.
pub(super) async fn upload_zip(Api(call, mut body): Api) -> ApiResult<(StatusCode, Json<Value>)> {
    let (store, limit) =
        (SymbolStore::new(&call, call.target(Scope::Write).await?), max_file_bytes(&call.intake));
    let part = body.form(limit).await?.into_iter().find(|part| part.name == "file");
    let content = part.ok_or_else(|| ApiError::invalid("the form has no part named `file`"))?.content;
    chunks::charge(&call.intake, store.project(), content.len()).await?;
    let (mut zip, mut saved) = (store.work(content.len(), || ZipFile::open(content)).await?, Vec::new());
    let _permit = call.intake.uploads.assembly_slots.acquire().await;
    for name in zip.file_names() {
        let read;
        let own = name.clone();
        let decompress =
            move || (zip.read(&own, limit).map(|content| (ids::sha1_hex(&content), content)), zip);
        (read, zip) = store.work(limit, decompress).await;
        let (sha1, content) = read?;
        let stored = store.add_debug_file(&name, None, content.into()).await;
        let stored =
            stored.map_err(|error| ApiError::new(error.status, format_args!("{name}: {}", error.detail)))?;
        saved.extend(matches!(stored, StoreResult::Stored(_)).then(|| describe(&stored, &name, None, &sha1)));
    }
    Ok((StatusCode::CREATED, Json(saved.into())))
}

/// Describes a debug file. A skipped file needs a description too, or sentry-cli does not show why it was skipped.
fn describe(stored: &StoreResult, name: &str, given_id: Option<&str>, sha1: &str) -> Value {
    let (id, cpu, format) = match stored {
        StoreResult::Stored(file) => (file.debug_id.as_str(), file.cpu.as_str(), file.format.as_str()),
        StoreResult::Skipped(_) => (given_id.unwrap_or(NIL_ID), "", ""),
    };
    let cpu = if cpu.is_empty() { "any" } else { cpu };
    json!({ "id": sha1, "debugId": id, "uuid": id, "objectName": name, "cpuName": cpu, "symbolType": format, "sha1": sha1 })
}
