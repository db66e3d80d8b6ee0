//! A running server, its graceful shutdown, and the changes that require a restart.

use std::{fs, net::SocketAddr, path::PathBuf, time::Duration};

use tokio_util::sync::CancellationToken;

use crate::{Error, Platform, Result, ServerConfig, hosting::DesiredState, lock};

const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
const WATCH_INTERVAL: Duration = Duration::from_millis(500);
/// The delay between the replicas' restarts after a certificate is renewed.
const RENEWAL_STEP: Duration = Duration::from_secs(15);

/// A running server. Dropping it starts a shutdown without waiting for it.
pub struct Running {
    pub platform: Platform,
    /// Where a client on this machine reaches gRPC.
    pub grpc: SocketAddr,
    /// Where a client on this machine reaches HTTP.
    pub http: SocketAddr,
    pub(super) draining: CancellationToken,
    restart_needed: CancellationToken,
    drain_delay: Duration,
}

/// Why a server has shut down, if no component failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ShutdownReason {
    Interrupted,
    /// A pause, a restore or a renewed certificate requires a restart to take effect.
    RestartNeeded,
}

impl Running {
    pub(super) fn new(platform: Platform, grpc: SocketAddr, http: SocketAddr, config: &ServerConfig) -> Self {
        let (draining, restart_needed) = (platform.stopping().child_token(), CancellationToken::new());
        Self { platform, grpc, http, draining, restart_needed, drain_delay: config.drain_delay }
    }

    /// Serves until `interrupted` completes, a component fails or a restart is needed, and then shuts down.
    pub async fn serve_until(self, interrupted: impl Future<Output = ()>) -> Result<ShutdownReason> {
        let ending = tokio::select! {
            () = interrupted => ShutdownReason::Interrupted,
            () = self.platform.stopping().cancelled() => ShutdownReason::Interrupted,
            () = self.restart_needed.cancelled() => ShutdownReason::RestartNeeded,
        };
        self.draining.cancel();
        self.platform.stopping().run_until_cancelled(tokio::time::sleep(self.drain_delay)).await;
        self.shutdown().await.map(|()| ending)
    }

    /// Shuts down gracefully, waiting a limited time for open calls. Unfinished tasks resume at the next start. If a
    /// component has failed, returns its error.
    pub async fn shutdown(self) -> Result<()> {
        self.platform.stopping().cancel();
        self.platform.background.close();
        if tokio::time::timeout(DRAIN_TIMEOUT, self.platform.background.wait()).await.is_err() {
            tracing::warn!("some calls were cut off by the shutdown");
        }
        let closed = self.platform.hosting.close();
        lock(&self.platform.failure).take().map_or(closed, |failure| Err(Error::Invalid(failure)))
    }

    pub(super) fn watch_for_changes(&self, files: Vec<PathBuf>) {
        let (platform, restart_needed) = (self.platform.clone(), self.restart_needed.clone());
        self.platform.spawn("the watch for changes", async move {
            let contents = || files.iter().map(|path| fs::read(path).ok()).collect::<Option<Vec<_>>>();
            let first = contents();
            while !desired_state_has_changed(&platform).await {
                if contents().is_some_and(|now| Some(now) != first) {
                    tracing::info!("a certificate or a key has changed");
                    // The first replica waits too, because a certificate and its key may be written one after the
                    // other.
                    tokio::time::sleep(WATCH_INTERVAL * 4 + RENEWAL_STEP * platform.replica().ordinal())
                        .await;
                    break;
                }
                tokio::time::sleep(WATCH_INTERVAL).await;
            }
            restart_needed.cancel();
            Ok(())
        });
    }
}

async fn desired_state_has_changed(platform: &Platform) -> bool {
    for (service, hosted) in platform.hosting.all() {
        let Some(old) = hosted.desired else { continue };
        // A restore may change the size during a pause, which needs no restart yet. A missing size means that the
        // registry was lost, and is ignored.
        let differs = |new: DesiredState| {
            new.pause != old.pause || (new.pause.is_none() && new.size.is_some() && new != old)
        };
        if DesiredState::of(platform.registry(), service).await.is_ok_and(differs) {
            return true;
        }
    }
    false
}

impl Drop for Running {
    fn drop(&mut self) {
        self.platform.stopping().cancel();
    }
}
