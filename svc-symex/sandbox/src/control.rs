//! The handle through which a running sandbox is ended from outside.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::session::Session;
use crate::{Exit, Limit};

/// The state that the caller and the watchdog share.
#[derive(Debug)]
pub(crate) struct Control {
    pub(crate) session: Session,
    pub(crate) lifeline: UnixStream,
    /// The first reason for which the sandbox was ended from outside.
    pub(crate) forced_exit: OnceLock<Exit>,
    pub(crate) exceeded_limit: Mutex<Option<Limit>>,
}

impl Control {
    pub(crate) fn end(&self, forced_exit: Exit) {
        self.forced_exit.get_or_init(|| forced_exit);
        // This fails only if the supervisor has gone already.
        let _ = self.lifeline.shutdown(Shutdown::Write);
    }

    /// Kills everything but the program. The lock is held meanwhile, so that a caller who asks why a run died cannot
    /// start another run that would be killed too.
    pub(crate) fn end_descendants(&self, limit: Limit) {
        let mut exceeded_limit = self.exceeded_limit.lock().unwrap_or_else(PoisonError::into_inner);
        *exceeded_limit = Some(limit);
        if !self.session.kill_descendants() {
            self.end(Exit::Exceeded(limit));
        }
    }
}
