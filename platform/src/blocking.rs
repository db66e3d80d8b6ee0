//! Runs blocking work outside the async threads.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{Mutex, MutexGuard, PoisonError, mpsc},
};

use tokio::sync::oneshot;

/// Runs work that blocks on the disk or the CPU on a thread for blocking work.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let span = tracing::Span::current();
    match tokio::task::spawn_blocking(move || span.in_scope(work)).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
        // The runtime is shutting down, and drops this task too.
        Err(_) => std::future::pending().await,
    }
}

/// A thread for recurring work that uses much memory. The allocator keeps a heap for each thread, so in a thread pool
/// such work would leave a large heap on every thread.
pub(crate) struct DedicatedThread(mpsc::Sender<Box<dyn FnOnce() + Send>>);

impl DedicatedThread {
    pub(crate) fn new() -> Self {
        let (jobs, waiting) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        std::thread::spawn(move || waiting.into_iter().for_each(|job| job()));
        Self(jobs)
    }

    /// Like [`blocking`], but on this thread.
    pub(crate) async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let ((reply, outcome), span) = (oneshot::channel(), tracing::Span::current());
        let job = move || drop(reply.send(catch_unwind(AssertUnwindSafe(|| span.in_scope(work)))));
        self.0.send(Box::new(job)).expect("the thread outlives every panic");
        outcome.await.expect("every job is answered").unwrap_or_else(|panic| resume_unwind(panic))
    }
}

/// Locks a mutex and ignores poisoning. The value must stay valid when a holder panics.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
