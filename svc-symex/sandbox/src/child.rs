//! Starts a sandbox, and waits for it or kills it.

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::broker::Broker;
use crate::control::Control;
use crate::handshake::{self, EXECUTE, Message};
use crate::identity::Identity;
use crate::plan::Plan;
use crate::session::Session;
use crate::sys::{self, Pid};
use crate::watchdog::Watchdog;
use crate::{Backend, Command, Error, Exit, Limit, inside};

/// A running sandbox. Dropping it kills everything inside, and so does the death of this process.
#[derive(Debug)]
pub struct Child {
    control: Arc<Control>,
    watchdog: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
    exit: Option<Exit>,
}

impl Child {
    pub(crate) fn spawn(
        command: &Command,
        backend: Backend,
        streams: &[(RawFd, &OwnedFd)],
    ) -> Result<Self, Error> {
        let (handshake, their_handshake) = handshake::pair()?;
        let (lifeline, their_lifeline) = UnixStream::pair()?;
        let plan = Plan::new(command, backend, streams, &their_handshake, &their_lifeline)?;
        let supervisor = inside::start(&plan).map_err(|cause| Error::Setup {
            backend,
            step: "be created".into(),
            cause,
        })?;
        let (identity, scratch, writable) = (plan.identity, plan.scratch.clone(), plan.writable.clone());
        drop((plan, their_handshake, their_lifeline));

        let (program, listener) = await_program(&handshake, command, backend).inspect_err(|_| {
            let _ = lifeline.shutdown(Shutdown::Both);
            let _ = sys::reap(supervisor, 0);
        })?;
        let session = Session { supervisor, program };
        let control = Arc::new(Control {
            session,
            lifeline,
            forced_exit: OnceLock::new(),
            exceeded_limit: Mutex::new(None),
        });
        let mut child = Self { control: control.clone(), watchdog: None, exit: None };
        if let Some(listener) = listener {
            let writable = writable.iter().chain([&scratch]).cloned().collect();
            let broker = Broker { listener, session, writable, file_bytes: command.limits.file_bytes };
            start_thread("sandbox-broker", identity, move || broker.run())?;
        }
        let watchdog = Watchdog::new(control, command.limits, scratch, writable, command.fork_server);
        let (stop, stopped) = mpsc::channel();
        child.watchdog =
            Some((stop, start_thread("sandbox-watch", identity, move || watchdog.run(&stopped))?));
        Ok(child)
    }

    /// Kills everything inside, without waiting. The exit is then [`Exit::Cancelled`].
    pub fn kill(&self) {
        self.end(Exit::Cancelled);
    }

    /// Kills everything inside except the program itself, such as a fork server's hung child and that child's
    /// descendants.
    pub fn kill_descendants(&self) {
        if self.exit.is_none() && !self.control.session.kill_descendants() {
            self.end(Exit::Exceeded(Limit::Processes));
        }
    }

    /// The limit for which a fork server's descendants were killed since the last call, if any.
    pub fn take_exceeded_limit(&self) -> Option<Limit> {
        self.control.exceeded_limit.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// Waits until the program has ended and nothing is left inside.
    pub fn wait(&mut self) -> Result<Exit, Error> {
        if let Some(exit) = self.exit {
            return Ok(exit);
        }
        let session = self.control.session;
        let mut status = [0; size_of::<i32>()];
        let ended = match (&self.control.lifeline).read_exact(&mut status) {
            Ok(()) => Exit::from_wait_status(i32::from_ne_bytes(status)),
            Err(_) => {
                // The supervisor itself was killed, and could not clean up.
                sys::kill(-session.program);
                Exit::Signal(libc::SIGKILL)
            }
        };
        // The session's id is safe from reuse until the supervisor is reaped, so the watchdog stops first.
        if let Some((stop, thread)) = self.watchdog.take() {
            drop(stop);
            let _ = thread.join();
        }
        let was_killed = ended == Exit::Signal(libc::SIGKILL);
        let exit = self.control.forced_exit.get().copied().filter(|_| was_killed).unwrap_or(ended);
        self.exit = Some(exit);
        sys::reap(session.supervisor, 0)?;
        Ok(exit)
    }

    /// How the program ended, or `None` while it is running.
    pub fn try_wait(&mut self) -> Result<Option<Exit>, Error> {
        let [events] = sys::poll([self.end_signal()], Some(Duration::ZERO))?;
        if events == 0 && self.exit.is_none() { Ok(None) } else { self.wait().map(Some) }
    }

    pub(crate) fn end(&self, forced_exit: Exit) {
        self.control.end(forced_exit);
    }

    /// A descriptor that becomes readable when the sandbox has ended.
    pub(crate) fn end_signal(&self) -> RawFd {
        self.control.lifeline.as_raw_fd()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
        let _ = self.wait();
    }
}

/// Waits until the program has been executed, and returns its process id and its seccomp listener.
fn await_program(
    socket: &OwnedFd,
    command: &Command,
    backend: Backend,
) -> Result<(Pid, Option<OwnedFd>), Error> {
    let mut confined = None;
    loop {
        match handshake::receive(socket)? {
            Message::Confined { program, listener } => confined = Some((program, listener)),
            Message::Failed { step, cause } if step == EXECUTE => {
                return Err(Error::Start { program: command.program.clone(), cause });
            }
            Message::Failed { step, cause } => return Err(Error::Setup { backend, step, cause }),
            Message::Closed => {
                let cause = io::Error::other("its process was killed");
                return confined.ok_or(Error::Setup { backend, step: "start".into(), cause });
            }
        }
    }
}

fn start_thread(
    name: &str,
    identity: Identity,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().name(name.into()).spawn(move || {
        // If this fails, the thread still works on hosts where root may trace other users' processes.
        let _ = identity.inspect_from_this_thread();
        work();
    })
}
