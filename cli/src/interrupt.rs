//! Lets blocking work stop cleanly on Ctrl-C.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use anyhow::Result;
use inquest_platform::blocking;
use tokio::signal::unix::{SignalKind, signal};

/// Runs blocking work, and sets its cancel flag on SIGINT or SIGTERM, so that it can save its results and clean up. A
/// second signal abandons the work.
pub(crate) async fn until_interrupted<T: Send + 'static>(
    work: impl FnOnce(&AtomicBool) -> T + Send + 'static,
) -> Result<T> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let cancel = Arc::new(AtomicBool::new(false));
    let flag = cancel.clone();
    let mut working = std::pin::pin!(blocking(move || work(&flag)));
    loop {
        tokio::select! {
            result = &mut working => return Ok(result),
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        anyhow::ensure!(!cancel.swap(true, Ordering::Relaxed), "interrupted");
    }
}
