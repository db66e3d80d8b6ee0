//! Delivers the report of a supervised program without losing the report and without delaying the program for long.

use std::{
    fs::{self, File},
    io::{Read, Seek},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use inquest_platform::ids;
use inquest_proto::v1::{Report, SubmitReportRequest};
use inquest_stacktrace::Trace;

use crate::{Reporter, SendError, Sent, unsent};

/// How long the whole exchange with the server may take.
const TIMEOUT: Duration = Duration::from_secs(20);
const FULL_DUMP_TIMEOUT: Duration = Duration::from_secs(300);

/// The result of [`deliver`].
pub struct Delivery {
    pub sent: Result<Sent, DeliveryError>,
    /// The report's file, if it is still on disk. An error means that the report was neither sent nor stored.
    pub stored: anyhow::Result<Option<PathBuf>>,
    /// The older unsent reports that were removed to make room.
    pub removed: Vec<PathBuf>,
}

/// Why a report was not sent.
#[derive(Debug, thiserror::Error)]
pub enum DeliveryError {
    /// No server is configured. The text gives the reason.
    #[error("{0}")]
    NoServer(String),
    #[error("the server did not answer in time")]
    TimedOut,
    #[error(transparent)]
    Send(#[from] SendError),
}

/// Stores the report in `directory` or in the default directory, sends it, and deletes the stored copy on success.
/// Storing comes first, so that the report survives if this process is killed. `reporter` is an error if no server is
/// configured.
pub async fn deliver(
    reporter: Result<&Reporter, DeliveryError>,
    report: Report,
    trace: &Trace,
    full_dump: Option<File>,
    directory: Option<&Path>,
) -> Delivery {
    let request =
        SubmitReportRequest { report: Some(report), request_id: ids::random(), ..Default::default() };
    let stored = unsent::store(&request, directory);
    let removed = stored.as_deref().map(unsent::prune).unwrap_or_default();
    let sent = match reporter {
        Ok(reporter) => send(reporter, request, trace, full_dump).await,
        Err(error) => Err(error),
    };
    let stored = match sent {
        Ok(_) => Ok(stored.ok().filter(|path| fs::remove_file(path).is_err())),
        Err(_) => stored.map(Some),
    };
    Delivery { sent, stored, removed }
}

async fn send(
    reporter: &Reporter,
    request: SubmitReportRequest,
    trace: &Trace,
    full_dump: Option<File>,
) -> Result<Sent, DeliveryError> {
    let timeout = if full_dump.is_some() { FULL_DUMP_TIMEOUT } else { TIMEOUT };
    let full_dump = || {
        let mut file = full_dump.context("the process exited before it could be dumped")?;
        let mut dump = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut dump))?;
        Ok(dump)
    };
    let sending =
        reporter.send_with_id(request.request_id, request.report.unwrap_or_default(), Some(trace), full_dump);
    Ok(tokio::time::timeout(timeout, sending).await.map_err(|_| DeliveryError::TimedOut)??)
}
