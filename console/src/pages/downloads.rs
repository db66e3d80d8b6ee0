//! Serves files for download. They are sent as attachments, so that a browser never renders them.

use axum::{
    body::Body,
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use futures_util::TryStreamExt;
use inquest_proto::{
    names::id_of,
    v1::{DownloadBlobRequest, blob_service_client::BlobServiceClient},
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tonic::Status;

use super::{investigation, reproducer};
use crate::{context::RequestContext, error::PageResult};

pub(crate) async fn blob(ctx: RequestContext) -> PageResult<Response> {
    let request = DownloadBlobRequest { name: ctx.path.clone() };
    let parts = ctx.service(BlobServiceClient::new).download_blob(request).await?.into_inner();
    let name =
        Some(inquest_stacktrace::file_name(ctx.query.get("name")).to_owned()).filter(|it| !it.is_empty());
    Ok(attachment(
        &name.unwrap_or_else(|| id_of(&ctx.path)),
        Body::from_stream(parts.map_ok(|part| part.chunk)),
    ))
}

/// Serves the reproducer as an archive of a test directory, which `inquest replay` accepts.
pub(crate) async fn reproducer(ctx: RequestContext) -> PageResult<Response> {
    let investigation = investigation::get(&ctx, ctx.path.trim_end_matches("/reproducer.tar")).await?;
    let files = reproducer::files(&investigation)
        .ok_or_else(|| Status::not_found("this investigation has no reproducer"))?;
    let mut archive = tar::Builder::new(Vec::new());
    let pack = move || {
        for (name, content) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            header.set_mtime(inquest_proto::time::now().seconds as u64);
            archive.append_data(&mut header, format!("reproducer/{name}"), &content[..])?;
        }
        archive.into_inner()
    };
    Ok(attachment("reproducer.tar", pack().map_err(Status::from)?.into()))
}

pub(crate) async fn patch(ctx: RequestContext) -> PageResult<Response> {
    let investigation = investigation::get(&ctx, ctx.path.trim_end_matches("/fix.patch")).await?;
    let patch = investigation.fix_proposal.map(|fix| fix.patch).filter(|patch| !patch.is_empty());
    Ok(attachment(
        "fix.patch",
        patch.ok_or_else(|| Status::not_found("this investigation has no patch"))?.into(),
    ))
}

fn attachment(name: &str, content: Body) -> Response {
    let disposition = format!("attachment; filename*=UTF-8''{}", utf8_percent_encode(name, NON_ALPHANUMERIC));
    ([(CONTENT_TYPE, "application/octet-stream"), (CONTENT_DISPOSITION, &disposition)], content)
        .into_response()
}
