//! Exchanges requests and responses with an agent in the sandbox, one line each.
//!
//! The project's code runs in the agent's process, so responses are untrusted.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use inquest_sandbox::{Child, Command, Limits};

use crate::{Error, LIMITS};

const DESCRIPTOR: i32 = 3;
const MAX_RESPONSE_BYTES: u64 = 64 << 20;
const MAX_LOG_BYTES: u64 = 128 << 10;
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

/// A running agent and the socket that connects to it.
pub(crate) struct Channel {
    stream: BufReader<UnixStream>,
    /// The agent's standard error, and its length at the time of the last response.
    log: (File, u64),
    pub child: Child,
}

/// Why an agent did not respond.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NoResponse {
    TimedOut,
    Ended,
}

impl Channel {
    pub(crate) fn open(mut command: Command) -> Result<Self, Error> {
        let streams = || -> io::Result<_> {
            let (log, (ours, theirs)) = (tempfile::tempfile()?, UnixStream::pair()?);
            ours.set_write_timeout(Some(WRITE_TIMEOUT))?;
            Ok((ours, theirs, log.try_clone()?, log))
        };
        let (ours, theirs, their_log, log) =
            streams().map_err(Error::io("create an agent's log in", std::env::temp_dir()))?;
        command.pass_fd(theirs, DESCRIPTOR).pass_fd(their_log, 2);
        command.limits(Limits { wall_time: None, memory_bytes: 2 << 30, ..LIMITS });
        Ok(Self { stream: BufReader::new(ours), log: (log, 0), child: command.spawn()? })
    }

    /// Sends a one-line request, given without its newline, and waits up to `time` for the response.
    pub(crate) fn ask(&mut self, request: &str, time: Duration) -> Result<Vec<u8>, NoResponse> {
        let mut response = Vec::new();
        let mut exchange = || -> io::Result<usize> {
            let mut stream = self.stream.get_ref();
            stream.set_read_timeout(Some(time))?;
            stream.write_all(format!("{request}\n").as_bytes())?;
            (&mut self.stream).take(MAX_RESPONSE_BYTES).read_until(b'\n', &mut response)
        };
        match exchange() {
            Ok(_) if response.ends_with(b"\n") => {
                self.log.1 = self.log.0.metadata().map_or(0, |it| it.len());
                Ok(response)
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(NoResponse::TimedOut),
            _ => Err(NoResponse::Ended),
        }
    }

    /// What the agent has printed to standard error since its last response.
    pub(crate) fn recent_stderr(&self) -> String {
        let mut bytes = vec![0; MAX_LOG_BYTES as usize];
        let length = self.log.0.read_at(&mut bytes, self.log.1).unwrap_or(0);
        String::from_utf8_lossy(&bytes[..length]).into_owned()
    }
}
