//! The first half of a chunked upload: the client splits its files into chunks, and sends those that the server lacks.

use std::time::Instant;

use axum::{Json, http::StatusCode};
use bytes::Bytes;
use inquest_ingest_engine::{encoding, limits};
use inquest_platform::{MAX_BLOB_BYTES, Rate};
use inquest_proto::{names::ProjectName, v1::token::Scope};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::{
    call::{Api, Call},
    error::{ApiError, ApiResult},
};
use crate::{admission::Owner, headers::header, intake::Intake, workers::Cost};

pub(super) const CHUNK_BYTES: usize = 8 << 20;
const CHUNKS_PER_REQUEST: usize = 64;
const REQUEST_BYTES: usize = 32 << 20;
/// Besides its chunks, a request has the form's headers, and gzip may make a chunk a little larger.
const REQUEST_OVERHEAD_BYTES: usize = 1 << 20;
const REQUESTS_AT_ONCE: usize = 4;
/// The kinds of upload that the server advertises. Version 2 of sentry-cli uploads only these, and later versions
/// ignore the list.
const ACCEPTED: [&str; 6] =
    ["debug_files", "release_files", "pdbs", "proguard", "artifact_bundles", "artifact_bundles_v2"];

/// The largest file that can be uploaded. Files are assembled in memory, so the limit on request bodies applies.
pub(super) fn max_file_bytes(intake: &Intake) -> usize {
    intake.admission.max_body_bytes().min(MAX_BLOB_BYTES)
}

pub(super) async fn options(Api(call, _): Api) -> ApiResult {
    call.default_project(Scope::Write).await?;
    let request_bytes = REQUEST_BYTES.min(max_file_bytes(&call.intake) / REQUESTS_AT_ONCE).max(1);
    Ok(Json(json!({
        "url": upload_url(&call), "chunkSize": CHUNK_BYTES.min(request_bytes), "chunksPerRequest": CHUNKS_PER_REQUEST,
        "maxRequestSize": request_bytes, "maxFileSize": max_file_bytes(&call.intake), "concurrency": REQUESTS_AT_ONCE,
        "hashAlgorithm": "sha1", "compression": ["gzip"], "accept": ACCEPTED,
    })))
}

/// Returns the URL for uploading chunks. Versions 2 and 3 of sentry-cli resolve a relative URL against their configured
/// address, which works behind any proxy. Other clients need an absolute URL.
fn upload_url(call: &Call) -> String {
    let organization = utf8_percent_encode(call.parameter("org").unwrap_or_default(), NON_ALPHANUMERIC);
    let path = format!("organizations/{organization}/chunk-upload/");
    let given = |name| Some(header(&call.headers, name)).filter(|value| !value.is_empty());
    if ["sentry-cli/2.", "sentry-cli/3."]
        .iter()
        .any(|client| header(&call.headers, "user-agent").starts_with(client))
    {
        return path;
    }
    match given("x-forwarded-host").or(given("host")).filter(|_| !call.intake.uploads.has_public_url) {
        Some(host) => format!("{}://{host}/api/0/{path}", given("x-forwarded-proto").unwrap_or("http")),
        None => format!("{}/api/0/{path}", call.intake.platform.public_url()),
    }
}

/// Stores chunks. Each part of the form is one chunk, whose file name is its SHA-1.
pub(super) async fn upload(Api(call, mut body): Api) -> ApiResult {
    let project = call.default_project(Scope::Write).await?;
    let parts = body.form(REQUEST_BYTES + REQUEST_OVERHEAD_BYTES).await?;
    limits::check_count("chunks in the request", parts.len(), CHUNKS_PER_REQUEST)?;
    for part in parts {
        let sent = part.content;
        let content = match part.name.as_str() {
            "file" => limits::check_size("a chunk", sent.len(), CHUNK_BYTES).map(|()| sent)?,
            "file_gzip" => {
                let decompress = move || {
                    encoding::decode("gzip", &sent, CHUNK_BYTES).map(|it| Bytes::from(it.into_owned()))
                };
                call.intake
                    .workers
                    .run(Owner::project(project.id()), Cost::times(2, CHUNK_BYTES), decompress)
                    .await?
            }
            _ => return Err(ApiError::invalid("each part of the form must be named `file` or `file_gzip`")),
        };
        charge(&call.intake, &project, content.len()).await?;
        let (blobs, sha1) = (call.intake.platform.blobs(), part.file_name.unwrap_or_default());
        call.intake.with_retries(|| blobs.put_chunk(&project, &sha1, content.clone())).await?;
    }
    Ok(Json(json!({})))
}

/// Counts bytes against the project's quota, as `UploadBlob` does.
pub(super) async fn charge(intake: &Intake, project: &ProjectName, bytes: usize) -> ApiResult<()> {
    let Some(mib) = intake.platform.projects().quota(project).await?.upload_mib_per_day else {
        return Ok(());
    };
    match intake.uploads.quota.spend(
        project,
        bytes as f64,
        Rate::per_day(u64::from(mib) << 20),
        Instant::now(),
    ) {
        true => Ok(()),
        false => Err(ApiError::new(
            StatusCode::TOO_MANY_REQUESTS,
            format_args!("the project may upload {mib} MiB a day; retry later"),
        )),
    }
}
