//! One fork server in its sandbox, and the files that it shares with the runner.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use inquest_sandbox::{ASAN_OPTIONS, Child, Command, Limits};
use inquest_symex_abi::map::VERSION;
use inquest_symex_abi::shared::{CONTROL_FD, Order, Reply, SERVER_VARIABLE, SHARED_FD, STDERR_FD, STDOUT_FD};

use crate::memory::{SharedMemory, anonymous_file};
use crate::{Program, RunError, RunnerConfig};

const START_TIMEOUT: Duration = Duration::from_secs(30);
/// How long to wait for the server to report that a child was killed.
const KILL_TIMEOUT: Duration = Duration::from_millis(500);
const PREPARING_TIME: Duration = Duration::from_millis(500);
const MAX_FILE_BYTES: u64 = 16 << 20;
pub(crate) const OUTPUT_TAIL_BYTES: u64 = 64 << 10;
const ERROR_TAIL_BYTES: u64 = 1 << 10;
/// The runner symbolises addresses itself.
const WITHOUT_SYMBOLS: &str = ":symbolize=0";
/// Recording the stack of each allocation would only slow a search down.
const SEARCHING_OPTIONS: &str = ":malloc_context_size=0";
/// Detecting use after return takes a third of a run's time.
const WITHOUT_USE_AFTER_RETURN: &str = ":detect_stack_use_after_return=0";

pub(crate) struct Server {
    child: Child,
    control: UnixStream,
    timeout: Duration,
    has_prepared: bool,
    stdin: File,
    stdout: File,
    stderr: File,
}

/// How the process of one run ended.
pub(crate) enum RunStatus {
    Status(i32),
    /// The run ended with this wait status, and its process is ready for another run.
    Restored(i32),
    TimedOut,
}

/// The server has died, or is in an unknown state and must not be used again.
pub(crate) struct ServerLost(pub(crate) RunStatus);

impl Server {
    pub(crate) fn start(
        program: &Program,
        config: &RunnerConfig,
        memory: &SharedMemory,
        scratch: &Path,
    ) -> Result<Self, RunError> {
        let (mut control, remote) = UnixStream::pair()?;
        let (stdin, stdout, stderr) = (anonymous_file()?, anonymous_file()?, anonymous_file()?);
        let mut command = Command::new(program.path(), scratch);
        for (name, value) in &config.env {
            command.env(name, value);
        }
        command
            .args(config.fixed_args.iter().map(|arg| OsStr::from_bytes(arg)))
            .env(SERVER_VARIABLE, "1")
            .env("ASAN_OPTIONS", sanitizer_options(config))
            // Otherwise every child would bind the same library functions again.
            .env("LD_BIND_NOW", "1")
            .limits(Limits {
                wall_time: None,
                memory_bytes: config.memory_bytes,
                file_bytes: MAX_FILE_BYTES,
                ..Limits::default()
            })
            .fork_server()
            .pass_fd(stdin.try_clone()?, libc::STDIN_FILENO)
            // This receives the dynamic loader's errors. The server later discards standard error.
            .pass_fd(stderr.try_clone()?, libc::STDERR_FILENO)
            .pass_fd(remote, CONTROL_FD)
            .pass_fd(memory.file.try_clone()?, SHARED_FD)
            .pass_fd(stdout.try_clone()?, STDOUT_FD)
            .pass_fd(stderr.try_clone()?, STDERR_FD);
        for path in &config.readable {
            command.libraries(path);
        }
        let mut child = match inquest_symex_search::clock::is_simulated() {
            true => crate::layout::with_fixed_addresses(|| command.spawn()),
            false => command.spawn(),
        }?;
        drop(command);

        control.set_read_timeout(Some(START_TIMEOUT))?;
        let mut greeting = [0; 4];
        let reason = match control.read_exact(&mut greeting) {
            Ok(()) if greeting == VERSION.to_ne_bytes() => {
                return Ok(Self {
                    child,
                    control,
                    timeout: START_TIMEOUT,
                    has_prepared: false,
                    stdin,
                    stdout,
                    stderr,
                });
            }
            Ok(()) => "reported a runtime from another version of inquest-cc".to_owned(),
            Err(error) if is_timeout(&error) => format!("ran for {} s", START_TIMEOUT.as_secs()),
            Err(_) => wait_briefly(&mut child)?,
        };
        let stderr =
            String::from_utf8_lossy(&tail(&stderr, ERROR_TAIL_BYTES)?).trim().replace(char::is_control, " ");
        Err(RunError::NoServer { path: program.path().into(), reason, stderr })
    }

    pub(crate) fn set_stdin(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stdin.write_all_at(bytes, 0)?;
        self.stdin.set_len(bytes.len() as u64)?;
        self.stdin.rewind()
    }

    /// Returns the limit for which the sandbox has stopped a run since the last call, if any.
    pub(crate) fn take_exceeded_limit(&mut self) -> Option<inquest_sandbox::Limit> {
        self.child.take_exceeded_limit()
    }

    pub(crate) fn clear_output(&mut self) -> io::Result<()> {
        [&mut self.stdout, &mut self.stderr]
            .into_iter()
            .try_for_each(|file| file.set_len(0).and_then(|()| file.rewind()))
    }

    pub(crate) fn output(&self) -> io::Result<(Vec<u8>, Vec<u8>)> {
        Ok((tail(&self.stdout, OUTPUT_TAIL_BYTES)?, tail(&self.stderr, OUTPUT_TAIL_BYTES)?))
    }

    pub(crate) fn run(&mut self, order: Order, timeout: Duration) -> Result<RunStatus, ServerLost> {
        // The first order to rewind makes the server prepare for it.
        let is_preparing = order == Order::Rewind && !std::mem::replace(&mut self.has_prepared, true);
        let timeout = if is_preparing { timeout.saturating_add(PREPARING_TIME) } else { timeout };
        match self.control.write_all(&[order as u8]).and_then(|()| self.reply(timeout)) {
            Ok(reply) if reply.is_rewound != 0 => Ok(RunStatus::Restored(reply.wait_status)),
            // A process that was killed between two runs causes an extra reply, so the replies are out of step.
            Ok(reply) if order == Order::Rewind && reply.wait_status == libc::SIGKILL => {
                Err(ServerLost(RunStatus::Status(libc::SIGKILL)))
            }
            Ok(reply) => {
                if reply.has_strays != 0 {
                    self.child.kill_descendants();
                }
                Ok(RunStatus::Status(reply.wait_status))
            }
            Err(error) if is_timeout(&error) => {
                self.child.kill_descendants();
                // If the process was restored just before it was killed, there are two replies: the process's own, and
                // the server's report of its death.
                let last = self.reply(KILL_TIMEOUT).and_then(|reply| match reply.is_rewound {
                    0 => Ok(reply),
                    _ => self.reply(KILL_TIMEOUT),
                });
                // If the order had not been read yet, the server would still execute it and send a second reply.
                last.ok()
                    .filter(|reply| reply.has_begun != 0)
                    .map(|_| RunStatus::TimedOut)
                    .ok_or(ServerLost(RunStatus::TimedOut))
            }
            // The run killed its own server, for example by signalling its whole process group.
            Err(_) => Err(ServerLost(RunStatus::Status(libc::SIGKILL))),
        }
    }

    fn reply(&mut self, timeout: Duration) -> io::Result<Reply> {
        if timeout != self.timeout {
            self.control.set_read_timeout(Some(timeout.max(Duration::from_millis(1))))?;
            self.timeout = timeout;
        }
        let mut words = [[0; 4]; 2];
        self.control.read_exact(words.as_flattened_mut())?;
        let [status, [has_strays, is_rewound, has_begun, unused]] = words;
        Ok(Reply { wait_status: i32::from_ne_bytes(status), has_strays, is_rewound, has_begun, unused })
    }
}

fn sanitizer_options(config: &RunnerConfig) -> String {
    let searching = if config.is_for_many_runs { SEARCHING_OPTIONS } else { "" };
    let returns = if config.detects_use_after_return { "" } else { WITHOUT_USE_AFTER_RETURN };
    [ASAN_OPTIONS, WITHOUT_SYMBOLS, searching, returns].concat()
}

/// Describes how a program ended after it closed its socket. The program may also still be running.
fn wait_briefly(child: &mut Child) -> Result<String, RunError> {
    const POLL: Duration = Duration::from_millis(5);
    for _ in 0..KILL_TIMEOUT.as_millis() / POLL.as_millis() {
        if let Some(exit) = child.try_wait()? {
            return Ok(exit.to_string());
        }
        std::thread::sleep(POLL);
    }
    Ok("closed the runner's connection".to_owned())
}

fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
}

fn tail(file: &File, limit: u64) -> io::Result<Vec<u8>> {
    let length = file.metadata()?.len();
    let mut bytes = vec![0; length.min(limit) as usize];
    let read = file.read_at(&mut bytes, length.saturating_sub(limit))?;
    bytes.truncate(read);
    Ok(bytes)
}
