//! The thread that enforces the limits on wall time, memory, processes and disk space.
//!
//! An ordinary user can rarely use control groups, and a limit on address space breaks sanitizers, so the watchdog
//! polls. A program can exceed a limit by what it uses between two checks.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use crate::control::Control;
use crate::session::{self, Usage};
use crate::sys::Pid;
use crate::{Exit, Limit, Limits, scratch};

const PROCESS_INTERVAL: Duration = Duration::from_millis(25);
const DISK_INTERVAL: Duration = Duration::from_millis(100);
/// A large scratch directory is measured less often, so that all watchdogs together measure for at most 1/N of the
/// time.
const DISK_TIME_SHARE: u32 = 10;
const MAX_DISK_INTERVAL: Duration = Duration::from_secs(2);

/// How many watchdogs of this process are running.
static RUNNING: AtomicU32 = AtomicU32::new(0);

pub(crate) struct Watchdog {
    control: Arc<Control>,
    limits: Limits,
    scratch: PathBuf,
    /// The other writable directories, and their size when they were first measured.
    writable: Vec<PathBuf>,
    initial_writable_bytes: Option<u64>,
    fork_server: bool,
    started: Instant,
    next_disk_check: Instant,
    /// The disk usage at the previous check, if it was over the limit while a fork server had no children.
    idle_disk_bytes: Option<u64>,
}

impl Watchdog {
    pub(crate) fn new(
        control: Arc<Control>,
        limits: Limits,
        scratch: PathBuf,
        writable: Vec<PathBuf>,
        fork_server: bool,
    ) -> Self {
        let now = Instant::now();
        Self {
            control,
            limits,
            scratch,
            writable,
            initial_writable_bytes: None,
            fork_server,
            started: now,
            next_disk_check: now,
            idle_disk_bytes: None,
        }
    }

    /// Watches until the sender of `stop` is dropped.
    pub(crate) fn run(mut self, stop: &Receiver<()>) {
        RUNNING.fetch_add(1, Relaxed);
        while stop.recv_timeout(PROCESS_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            if self.limits.wall_time.is_some_and(|limit| self.started.elapsed() >= limit) {
                self.control.end(Exit::Exceeded(Limit::WallTime));
            }
            let members = self.control.session.members();
            if let Some(limit) = self.limit_exceeded_by(&members) {
                let program_alone_fits = self.limit_exceeded_by(&[self.control.session.program]).is_none();
                self.enforce(limit, program_alone_fits);
            } else if Instant::now() >= self.next_disk_check {
                self.check_disk(&members);
            }
        }
        RUNNING.fetch_sub(1, Relaxed);
    }

    fn enforce(&self, limit: Limit, descendants_are_to_blame: bool) {
        if self.fork_server && descendants_are_to_blame {
            self.control.end_descendants(limit);
        } else {
            self.control.end(Exit::Exceeded(limit));
        }
    }

    fn limit_exceeded_by(&self, members: &[Pid]) -> Option<Limit> {
        let usages: Vec<Usage> = members.iter().map(|&pid| session::usage(pid)).collect();
        if usages.iter().map(|usage| usage.threads).sum::<u64>() > self.limits.processes.into() {
            return Some(Limit::Processes);
        }
        if usages.iter().map(|usage| usage.resident_bytes).sum::<u64>() <= self.limits.memory_bytes {
            return None;
        }
        // The sum above counts a shared page once for each process that shares it.
        let exact =
            |&pid| session::proportional_bytes(pid).unwrap_or_else(|| session::usage(pid).resident_bytes);
        (members.iter().map(exact).sum::<u64>() > self.limits.memory_bytes).then_some(Limit::Memory)
    }

    fn check_disk(&mut self, members: &[Pid]) {
        let started = Instant::now();
        let cap = self.limits.disk_bytes;
        let device = self.scratch.metadata().map_or(0, |metadata| metadata.dev());
        let sizes = self.writable.iter().map(|directory| scratch::size(directory, u64::MAX));
        let writable = sizes.fold(0, u64::saturating_add);
        let growth = writable.saturating_sub(*self.initial_writable_bytes.get_or_insert(writable));
        let used = scratch::size(&self.scratch, cap.saturating_mul(2))
            .saturating_add(growth)
            .saturating_add(session::deleted_file_bytes(members, device));
        let pause = (started.elapsed() * DISK_TIME_SHARE * RUNNING.load(Relaxed))
            .clamp(DISK_INTERVAL, MAX_DISK_INTERVAL);
        self.next_disk_check = Instant::now() + pause;

        let before = self.idle_disk_bytes.take();
        if used <= cap {
            return;
        }
        if self.fork_server && members.len() <= 1 {
            // The files may be left from a finished run. If they grow, the fork server itself is writing.
            self.idle_disk_bytes = Some(used);
            if before.is_some_and(|before| used > before) {
                self.enforce(Limit::Disk, false);
            }
        } else {
            self.enforce(Limit::Disk, true);
        }
    }
}
