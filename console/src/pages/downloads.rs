//! Files to take away. A browser saves them, and never shows them.

use axum::{
    body::Body,
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use futures_util::TryStreamExt;
use inquest_proto::v1::{DownloadBlobRequest, blob_service_client::BlobServiceClient};
use tonic::Status;

use super::investigation;
use crate::visit::{Answer, Visit};

pub(crate) async fn blob(visit: Visit) -> Answer<Response> {
    let request = DownloadBlobRequest { name: visit.path.clone() };
    let parts = visit.of(BlobServiceClient::new).download_blob(request).await?.into_inner();
    Ok(attachment(Body::from_stream(parts.map_ok(|part| part.chunk))))
}

/// A test's folder, as `inquest replay` takes it.
pub(crate) async fn reproducer(visit: Visit) -> Answer<Response> {
    let done = investigation::get(&visit, visit.path.trim_end_matches("/reproducer.tar"))
        .await?
        .reproduction
        .unwrap_or_default();
    let input = done.tests.and_then(|tests| tests.reproducer?.input);
    let input = input.ok_or_else(|| Status::not_found("this investigation has no reproducer"))?;
    let driver = done.target.as_ref().and_then(|target| target.driver.clone());
    let fixed = done.target.and_then(|target| target.manifest?.input).unwrap_or_default().fixed_args;
    let args = fixed
        .into_iter()
        .map(String::into_bytes)
        .chain(input.args)
        .flat_map(|arg| arg.into_iter().chain([0]));
    let files = input.files.into_iter().map(|(name, content)| (format!("files/{name}"), content));
    let env: Vec<u8> =
        input.env.iter().flat_map(|(name, value)| [name.as_bytes(), b"=", value, &[0]].concat()).collect();
    let files = files
        .chain((!env.is_empty()).then(|| ("env".into(), env)))
        .chain(driver.map(|driver| (format!("driver/{}", driver.origin), driver.source.into_bytes())));
    let mut archive = tar::Builder::new(Vec::new());
    let pack = move || {
        for (name, content) in
            [("args".into(), args.collect()), ("stdin".into(), input.stdin)].into_iter().chain(files)
        {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            header.set_mtime(inquest_proto::time::now().seconds as u64);
            archive.append_data(&mut header, format!("reproducer/{name}"), &content[..])?;
        }
        archive.into_inner()
    };
    Ok(attachment(pack().map_err(Status::from)?.into()))
}

fn attachment(content: Body) -> Response {
    ([(CONTENT_TYPE, "application/octet-stream"), (CONTENT_DISPOSITION, "attachment")], content)
        .into_response()
}
