//! Relays the program's standard error unchanged, and buffers its tail.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, ErrorKind, IsTerminal, Read, Write},
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use inquest_platform::lock;

use super::system;

/// The size of the buffered tail. It is large enough for the stacks of thousands of threads.
const TAIL_BYTES: usize = 4 << 20;
/// The tail is stored in chunks of about this size. Each chunk records the time at which it began.
const CHUNK_BYTES: usize = 64 << 10;
const CHUNK_TIME: Duration = Duration::from_secs(1);
/// The maximum number of reads in a row. It is enough to drain a pipe that is no longer being filled.
const MAX_READS: usize = 64;

pub(super) struct Relay(Arc<Mutex<State>>);

struct State {
    /// The relay's end of the stream. It is `None` once the program has closed its end, or the reader of our standard
    /// error has exited.
    source: Option<Arc<File>>,
    tail: VecDeque<(Instant, Vec<u8>)>,
    tail_bytes: usize,
}

impl Relay {
    /// Starts the relay, and returns it with the program's end of the stream. That end is a terminal if our standard
    /// error is a terminal.
    pub(super) fn open() -> io::Result<(Self, OwnedFd)> {
        let terminal = io::stderr().is_terminal().then(|| system::terminal_like(io::stderr().as_fd()).ok());
        let (source, sink) = match terminal.flatten() {
            Some(ends) => ends,
            None => io::pipe().map(|(reader, writer)| (OwnedFd::from(reader).into(), writer.into()))?,
        };
        let source = Arc::new(source);
        let state = Arc::new(Mutex::new(State {
            source: Some(source.clone()),
            tail: VecDeque::new(),
            tail_bytes: 0,
        }));
        let shared = state.clone();
        thread::spawn(move || {
            while lock(&shared).copy_available() {
                system::wait_readable(source.as_fd(), None);
            }
        });
        Ok((Self(state), sink))
    }

    /// Returns the text that was written since the last call, and no longer ago than `age`.
    pub(super) fn take_text(&self, age: Duration) -> String {
        let mut state = lock(&self.0);
        state.copy_available();
        state.tail_bytes = 0;
        let recent = state.tail.drain(..).filter(|(time, _)| time.elapsed() <= age);
        String::from_utf8_lossy(&recent.flat_map(|(_, bytes)| bytes).collect::<Vec<_>>()).into_owned()
    }

    /// Ends the relay. `cat` takes over the stream, because processes that the program has left running would otherwise
    /// die of a broken pipe.
    pub(super) fn close(self) {
        let mut state = lock(&self.0);
        state.copy_available();
        if let Some(Ok(source)) = state.source.take().map(|source| source.try_clone()) {
            let _ = Command::new("cat").stdin(source).stdout(io::stderr()).stderr(Stdio::null()).spawn();
        }
    }
}

impl State {
    /// Copies the available output to standard error, and returns whether more may follow.
    fn copy_available(&mut self) -> bool {
        let mut buffer = [0; CHUNK_BYTES];
        for _ in 0..MAX_READS {
            let is_ready = |source: &&File| system::wait_readable(source.as_fd(), Some(Duration::ZERO));
            let Some(mut source) = self.source.as_deref().filter(is_ready) else { break };
            let count = source.read(&mut buffer).unwrap_or(0);
            self.append_to_tail(&buffer[..count]);
            if count == 0 || write_all(&buffer[..count]).is_err() {
                self.source = None;
            }
        }
        self.source.is_some()
    }

    fn append_to_tail(&mut self, bytes: &[u8]) {
        match self
            .tail
            .back_mut()
            .filter(|(time, chunk)| time.elapsed() < CHUNK_TIME && chunk.len() < CHUNK_BYTES)
        {
            Some((_, chunk)) => chunk.extend(bytes),
            None => self.tail.push_back((Instant::now(), bytes.to_vec())),
        }
        self.tail_bytes += bytes.len();
        while let Some((_, oldest)) = self.tail.pop_front_if(|_| self.tail_bytes > TAIL_BYTES) {
            self.tail_bytes -= oldest.len();
        }
    }
}

/// Writes to standard error, which may be non-blocking. It fails only on a broken pipe, which the program should see
/// too.
fn write_all(mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match io::stderr().write(bytes) {
            Ok(count @ 1..) => bytes = &bytes[count..],
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Err(error),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                thread::sleep(Duration::from_millis(1));
            }
            Ok(0) | Err(_) => break,
        }
    }
    Ok(())
}

/// Whether standard output and standard error go to the same file or pipe. Both must then pass through one relay to
/// stay in order. This is false for a terminal, because the program sets the terminal's modes through its standard
/// output.
pub(super) fn shares_file_with_stdout() -> bool {
    let identity = |stream: BorrowedFd| {
        let file = File::from(stream.try_clone_to_owned().ok()?).metadata().ok()?;
        Some((file.dev(), file.ino()))
    };
    let stdout = identity(io::stdout().as_fd());
    !io::stdout().is_terminal() && stdout.is_some() && stdout == identity(io::stderr().as_fd())
}
