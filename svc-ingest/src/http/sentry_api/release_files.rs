//! Handles a release's files one at a time, as version 2 of sentry-cli and the older plug-ins do.

use axum::{Json, http::StatusCode};
use inquest_mappings::{Artifacts, MAX_SOURCE_MAP_BYTES, MappingFormat};
use inquest_proto::{
    names::id_of,
    v1::{
        DeleteSymbolFileRequest, ListSymbolFilesRequest, SymbolFile, SymbolRelease,
        symbol_service_client::SymbolServiceClient, token::Scope,
    },
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    call::{Api, Call, ReleaseName, all_pages},
    chunks,
    error::{ApiError, ApiResult},
    symbols::SymbolStore,
};

const MAX_BODY_BYTES: usize = 16 << 10;

#[derive(Deserialize)]
struct ProguardRelease {
    release_name: String,
    proguard_uuid: String,
}

/// Lists a release's source maps, each under the URL of its script.
pub(super) async fn list(Api(call, _): Api) -> ApiResult {
    let store = SymbolStore::new(&call, call.target(Scope::Read).await?);
    Ok(Json(source_maps(&call, &store, &call.release()?).await?.iter().map(describe).collect()))
}

/// Stores one file. A source map is assumed to belong to the script of the same name. A script is stored only if it has
/// an inline source map.
pub(super) async fn upload(Api(call, mut body): Api) -> ApiResult<(StatusCode, Json<Value>)> {
    let (store, release) = (SymbolStore::new(&call, call.target(Scope::Write).await?), call.release()?);
    let parts = body.form(MAX_SOURCE_MAP_BYTES).await?;
    let part = |name: &str| parts.iter().find(|part| part.name == name);
    let text = |name| part(name).map(|part| inquest_text::decode(&part.content).trim().to_owned());
    let file = part("file").ok_or_else(|| ApiError::invalid("the form has no part named `file`"))?;
    let (url, dist) =
        (text("name").or(file.file_name.clone()).unwrap_or_default(), text("dist").unwrap_or_default());
    chunks::charge(&call.intake, store.project(), file.content.len()).await?;
    let saved =
        store.add_source_maps(Artifacts::of_file(&url, file.content.to_vec()), Some(&release), &dist).await?;
    let mut answer = describe(&saved.unwrap_or_default());
    (answer["name"], answer["size"]) = (url.into(), file.content.len().into());
    Ok((StatusCode::CREATED, Json(answer)))
}

/// Deletes one source map of the release in the path, or all source maps of the release in the query.
pub(super) async fn delete(Api(call, _): Api) -> ApiResult<StatusCode> {
    let (store, id) = (SymbolStore::new(&call, call.target(Scope::Write).await?), call.parameter("file"));
    let release = if id.is_some() {
        call.release()?
    } else {
        ReleaseName::parse(call.parameter("name").unwrap_or_default())?
    };
    let mut files = source_maps(&call, &store, &release).await?;
    files.retain(|file| id.is_none_or(|id| id_of(&file.name) == id));
    if files.is_empty() && id.is_some() {
        return Err(ApiError::new(StatusCode::NOT_FOUND, "the release has no such file"));
    }
    for SymbolFile { name, .. } in files {
        store.service().delete_symbol_file(DeleteSymbolFileRequest { name }).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Links an uploaded ProGuard mapping to a release, so that it applies to the release's traces that have no UUID.
pub(super) async fn link_proguard_mapping(Api(call, mut body): Api) -> ApiResult<(StatusCode, Json<Value>)> {
    let store = SymbolStore::new(&call, call.target(Scope::Write).await?);
    let ProguardRelease { release_name, proguard_uuid } = body.json(MAX_BODY_BYTES).await?;
    let release = ReleaseName::parse(&release_name)?;
    let files =
        files(&call, &store, ListSymbolFilesRequest { id: proguard_uuid.clone(), ..Default::default() })
            .await?;
    let is_meant =
        |file: &SymbolFile| file.format == MappingFormat::Proguard.name() && !proguard_uuid.is_empty();
    let unknown = || {
        ApiError::invalid(format_args!("no ProGuard mapping has the UUID {proguard_uuid:?}; upload it first"))
    };
    let file = files.into_iter().find(is_meant).ok_or_else(unknown)?;
    for program in store.programs(&release) {
        let release = SymbolRelease { program, version: release.version.clone(), ..SymbolRelease::default() };
        store.create(SymbolFile { release: Some(release), ..file.clone() }).await?;
    }
    Ok((StatusCode::CREATED, Json(json!({}))))
}

async fn source_maps(call: &Call, store: &SymbolStore, release: &ReleaseName) -> ApiResult<Vec<SymbolFile>> {
    let request = ListSymbolFilesRequest { version: release.version.clone(), ..Default::default() };
    let (mut files, programs) = (files(call, store, request).await?, store.programs(release));
    files.retain(|file| {
        file.release.as_ref().is_some_and(|own| programs.contains(&own.program) && !own.url.is_empty())
    });
    Ok(files)
}

/// Lists symbol files over the server's own connection, because a token that may write may not be allowed to read. The
/// caller's access to the project has been checked already.
async fn files(
    call: &Call,
    store: &SymbolStore,
    filter: ListSymbolFilesRequest,
) -> ApiResult<Vec<SymbolFile>> {
    all_pages(|page_token| {
        let parent = store.project().to_string();
        let request = ListSymbolFilesRequest { parent, page_size: i32::MAX, page_token, ..filter.clone() };
        let mut service = SymbolServiceClient::new(call.intake.platform.connection());
        async move {
            let page = service.list_symbol_files(request).await?.into_inner();
            Ok((page.symbol_files, page.next_page_token))
        }
    })
    .await
}

/// Describes a release's file. Its SHA-1 is not stored, so the field is empty, and clients upload the file again.
fn describe(file: &SymbolFile) -> Value {
    let SymbolRelease { url, dist, .. } = file.release.clone().unwrap_or_default();
    json!({
        "id": id_of(&file.name), "name": url, "dist": Some(dist).filter(|dist| !dist.is_empty()), "sha1": "",
        "size": file.blob.as_ref().map_or(0, |blob| blob.size_bytes), "headers": {}, "dateCreated": file.create_time,
    })
}
