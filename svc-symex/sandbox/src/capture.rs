//! Runs a program to completion with the given input, and captures its output.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::{Backend, Child, Command, Error, Exit, Limit, sys};

const CANCEL_INTERVAL: Duration = Duration::from_millis(20);
const CHUNK_BYTES: usize = 64 << 10;
/// A program is killed once this much of its output has been discarded, because it probably prints forever.
const MAX_DISCARDED_BYTES: usize = 64 << 20;

/// How a program ended and what it printed.
#[derive(Clone, Debug)]
pub struct Output {
    pub exit: Exit,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// Whether the start of a stream was dropped. The end is kept, since that is where errors are.
    pub truncated: bool,
}

pub(crate) fn run(
    command: &Command,
    backend: Backend,
    stdin: &[u8],
    cancel: &AtomicBool,
) -> Result<Output, Error> {
    let stdin = sealed_file(stdin)?;
    let (mut stdout, stdout_end) = Stream::open(command.limits.output_bytes)?;
    let (mut stderr, stderr_end) = Stream::open(command.limits.output_bytes)?;
    let error_end = if command.merge_output { &stdout_end } else { &stderr_end };
    let mut child = Child::spawn(command, backend, &[(0, &stdin), (1, &stdout_end), (2, error_end)])?;
    drop((stdout_end, stderr_end));

    let mut chunk = vec![0; CHUNK_BYTES];
    loop {
        let [out, err, ended] =
            sys::poll([stdout.fd(), stderr.fd(), child.end_signal()], Some(CANCEL_INTERVAL))?;
        for (stream, events) in [(&mut stdout, out), (&mut stderr, err)] {
            if events != 0 {
                stream.read(&mut chunk)?;
            }
        }
        if ended != 0 && out == 0 && err == 0 {
            break;
        }
        if cancel.load(Ordering::Relaxed) {
            child.kill();
        } else if stdout.discarded + stderr.discarded > MAX_DISCARDED_BYTES {
            child.end(Exit::Exceeded(Limit::Output));
        }
    }
    // The streams were polled before the end signal, so more output may have arrived in between.
    stdout.drain(&mut chunk)?;
    stderr.drain(&mut chunk)?;
    Ok(Output {
        exit: child.wait()?,
        truncated: stdout.discarded + stderr.discarded > 0,
        stdout: stdout.tail.into(),
        stderr: stderr.tail.into(),
    })
}

/// Creates a read-only in-memory file. Unlike with a pipe, the program can seek in it and need not read all of it.
fn sealed_file(contents: &[u8]) -> io::Result<OwnedFd> {
    let file = File::from(sys::memory_file()?);
    file.write_all_at(contents, 0)?;
    let seals = libc::F_SEAL_GROW | libc::F_SEAL_SHRINK | libc::F_SEAL_WRITE;
    sys::call(libc::SYS_fcntl, [file.as_raw_fd().into(), libc::F_ADD_SEALS.into(), seals.into()])?;
    Ok(file.into())
}

struct Stream {
    pipe: Option<PipeReader>,
    tail: VecDeque<u8>,
    capacity: usize,
    discarded: usize,
}

impl Stream {
    fn open(capacity: usize) -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        Ok((Self { pipe: Some(reader), tail: VecDeque::new(), capacity, discarded: 0 }, writer.into()))
    }

    fn fd(&self) -> RawFd {
        self.pipe.as_ref().map_or(-1, AsRawFd::as_raw_fd)
    }

    fn read(&mut self, chunk: &mut [u8]) -> io::Result<()> {
        let Some(pipe) = &mut self.pipe else { return Ok(()) };
        let length = pipe.read(chunk)?;
        if length == 0 {
            self.pipe = None;
        }
        self.tail.extend(&chunk[..length]);
        let excess = self.tail.len().saturating_sub(self.capacity);
        self.tail.drain(..excess);
        self.discarded += excess;
        Ok(())
    }

    /// Reads the rest of the pipe, after all its writers have exited.
    fn drain(&mut self, chunk: &mut [u8]) -> io::Result<()> {
        while sys::poll([self.fd()], Some(Duration::ZERO))? != [0] {
            self.read(chunk)?;
        }
        Ok(())
    }
}
