//! Produces the Python service's traceback as a customer would: sends the release one request, and captures its log.

use std::path::Path;

use anyhow::ensure;

use super::tool;

/// The request that makes the service fail. The investigation never sees it.
const REQUEST: &str = "import sys, wsgiref.handlers, io, parcels.web
request = {'PATH_INFO': '/quote', 'QUERY_STRING': 'country=no&kilos=24', 'REQUEST_METHOD': 'GET', 'SERVER_PROTOCOL': 'HTTP/1.1'}
wsgiref.handlers.SimpleHandler(io.BytesIO(), io.BytesIO(), sys.stdout, request).run(parcels.web.application)";

/// Returns the traceback of the repository's HEAD, with the paths that a production server would show.
pub(super) fn report(repository: &Path) -> anyhow::Result<String> {
    let log = tool::run(tool::command("python3", repository).args(["-B", "-c", REQUEST]))?;
    ensure!(log.starts_with("Traceback"), "the service answered without a traceback: {}", log.trim());
    Ok(log.replace(&*repository.to_string_lossy(), "/srv/parcels"))
}
