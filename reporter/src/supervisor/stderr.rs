//! Passes the program's standard error on unchanged, and keeps the end of it.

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

/// How much is kept. It holds the stacks of thousands of threads.
const TAIL_BYTES: usize = 4 << 20;
/// It is kept in pieces of about this size, each with the time of its start.
const PIECE_BYTES: usize = 64 << 10;
const PIECE_TIME: Duration = Duration::from_secs(1);
/// How many reads empty a pipe that nobody goes on filling.
const MAX_READS: usize = 64;

pub(super) struct Relay(Arc<Mutex<State>>);

struct State {
    /// None once the program's end is closed, or nobody takes what it writes.
    source: Option<Arc<File>>,
    tail: VecDeque<(Instant, Vec<u8>)>,
    tail_bytes: usize,
}

impl Relay {
    /// Also gives the program's end, which is a terminal if standard error is one.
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
            while lock(&shared).pass_on() {
                system::wait_readable(source.as_fd(), None);
            }
        });
        Ok((Self(state), sink))
    }

    /// What was written since this was last asked, and no longer ago than `age`.
    pub(super) fn take_text(&self, age: Duration) -> String {
        let mut state = lock(&self.0);
        state.pass_on();
        state.tail_bytes = 0;
        let recent = state.tail.drain(..).filter(|(time, _)| time.elapsed() <= age);
        String::from_utf8_lossy(&recent.flat_map(|(_, bytes)| bytes).collect::<Vec<_>>()).into_owned()
    }

    /// Processes that the program has left running would die of a broken pipe, so `cat` takes over for them.
    pub(super) fn close(self) {
        let mut state = lock(&self.0);
        state.pass_on();
        if let Some(Ok(source)) = state.source.take().map(|source| source.try_clone()) {
            let _ = Command::new("cat").stdin(source).stdout(io::stderr()).stderr(Stdio::null()).spawn();
        }
    }
}

impl State {
    /// Passes on what is there, and says whether more may come.
    fn pass_on(&mut self) -> bool {
        let mut buffer = [0; PIECE_BYTES];
        for _ in 0..MAX_READS {
            let is_ready = |source: &&File| system::wait_readable(source.as_fd(), Some(Duration::ZERO));
            let Some(mut source) = self.source.as_deref().filter(is_ready) else { break };
            let count = source.read(&mut buffer).unwrap_or(0);
            self.keep(&buffer[..count]);
            if count == 0 || write_all(&buffer[..count]).is_err() {
                self.source = None;
            }
        }
        self.source.is_some()
    }

    fn keep(&mut self, bytes: &[u8]) {
        match self
            .tail
            .back_mut()
            .filter(|(time, piece)| time.elapsed() < PIECE_TIME && piece.len() < PIECE_BYTES)
        {
            Some((_, piece)) => piece.extend(bytes),
            None => self.tail.push_back((Instant::now(), bytes.to_vec())),
        }
        self.tail_bytes += bytes.len();
        while let Some((_, oldest)) = self.tail.pop_front_if(|_| self.tail_bytes > TAIL_BYTES) {
            self.tail_bytes -= oldest.len();
        }
    }
}

/// Fails only if the reader has left, which the program should learn. The stream may be one that never blocks.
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

/// Whether both streams go to one file or pipe, where only one relay for both keeps their order. A terminal
/// must stay the program's own standard output, through which it sets the terminal's modes.
pub(super) fn shares_file_with_stdout() -> bool {
    let identity = |stream: BorrowedFd| {
        let file = File::from(stream.try_clone_to_owned().ok()?).metadata().ok()?;
        Some((file.dev(), file.ino()))
    };
    let stdout = identity(io::stdout().as_fd());
    !io::stdout().is_terminal() && stdout.is_some() && stdout == identity(io::stderr().as_fd())
}
