//! The limits on clients' connections, and the limit on open files that they need.

use std::time::Duration;

/// The maximum size of a request line and its headers together.
pub(super) const MAX_HEADER_BYTES: usize = 32 << 10;
/// The most concurrent gRPC calls on one connection. Further calls wait at the client.
pub(super) const CALLS_PER_CONNECTION: u32 = 100;
/// A body that arrives more slowly than this times out.
pub(super) const MIN_BYTES_PER_SECOND: u32 = 1024;
/// How many bodies above [`SMALL_BODY_BYTES`] an HTTP route reads at once, unless it has its own bound on memory.
pub(super) const LARGE_BODIES_PER_ROUTE: usize = 4;
pub(super) const SMALL_BODY_BYTES: u64 = 16 << 10;
/// The file descriptors that are reserved for databases, segments, blobs and child processes.
const OWN_FILES: u64 = 4096;
const PORTS: u64 = 2;

/// Connection limits, which apply to each of the two ports separately.
#[derive(Debug, Clone, Copy)]
pub struct ConnectionLimits {
    pub max_connections: usize,
    /// How long a connection may go without sending complete request headers, or may leave its responses unread.
    pub idle_timeout: Duration,
    /// How long a request's body may pause, or fall behind the slowest allowed rate.
    pub body_timeout: Duration,
}

impl Default for ConnectionLimits {
    fn default() -> Self {
        // Proxies commonly keep an idle connection for 60 s. If the server closed it first, the proxy could lose a
        // request.
        Self {
            max_connections: 4096,
            idle_timeout: Duration::from_secs(75),
            body_timeout: Duration::from_secs(30),
        }
    }
}

impl ConnectionLimits {
    /// Raises the process's limit on open files. If the system allows too few, lowers the connection limit instead.
    pub(super) fn fit_open_files(self) -> Self {
        let needed = (self.max_connections as u64).saturating_mul(PORTS).saturating_add(OWN_FILES);
        let raised = rlimit::increase_nofile_limit(needed);
        let files = raised.or_else(|_| rlimit::Resource::NOFILE.get_soft()).unwrap_or(needed);
        let max_connections = ((files - OWN_FILES.min(files / 2)) / PORTS).max(1) as usize;
        if max_connections >= self.max_connections {
            return self;
        }
        tracing::warn!(
            "the limit of {files} open files leaves {max_connections} connections for each port; \
             raise it to {needed} with `ulimit -n` or systemd's LimitNOFILE"
        );
        Self { max_connections, ..self }
    }
}
