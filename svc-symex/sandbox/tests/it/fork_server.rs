//! Tests that a misbehaving child of a fork server ends only its own run.

use std::fs;
use std::io::{self, PipeReader, PipeWriter, Read, Write};

use inquest_sandbox::{Child, Limit, Limits, empty_directory};

use crate::{Fixture, MIB, on_each_backend};

struct Server<'a> {
    fixture: &'a Fixture,
    child: Child,
    requests: PipeWriter,
    replies: PipeReader,
}

impl<'a> Server<'a> {
    fn start(fixture: &'a Fixture, flags: &[&str]) -> Self {
        let (their_requests, requests) = io::pipe().unwrap();
        let (replies, their_replies) = io::pipe().unwrap();
        let limits =
            Limits { memory_bytes: 64 * MIB, processes: 16, disk_bytes: 8 * MIB, ..Limits::default() };
        let mut command = fixture.command(fixture.compile_probe(flags));
        command.arg("serve").env("ASAN_OPTIONS", "exitcode=23").fork_server().limits(limits);
        let child = command.pass_fd(their_requests, 198).pass_fd(their_replies, 199).spawn().unwrap();
        Self { fixture, child, requests, replies }
    }

    fn reply(&mut self) -> i32 {
        let mut status = [0; 4];
        self.replies.read_exact(&mut status).unwrap();
        i32::from_ne_bytes(status)
    }

    fn ask(&mut self, request: u8) -> i32 {
        self.requests.write_all(&[request]).unwrap();
        self.reply()
    }

    #[track_caller]
    fn assert_serves(&mut self, byte: u8) {
        empty_directory(&self.fixture.scratch).unwrap();
        fs::write(self.fixture.scratch.join("A"), [byte]).unwrap();
        assert_eq!(self.ask(b'r'), i32::from(byte) << 8);
    }
}

#[test]
fn each_run_reads_the_file_written_for_it() {
    on_each_backend(|fixture| {
        let mut server = Server::start(fixture, &[]);
        (1..=200).for_each(|byte| server.assert_serves(byte));
    });
}

#[test]
fn a_hung_child_can_be_ended() {
    on_each_backend(|fixture| {
        let mut server = Server::start(fixture, &[]);
        assert_eq!(server.ask(b'h'), 0, "the child says that it hangs");
        server.child.kill_descendants();
        assert_eq!((server.reply(), server.child.take_exceeded_limit()), (libc::SIGKILL, None));
        server.assert_serves(7);
    });
}

#[test]
fn only_the_child_that_exceeds_a_limit_is_killed() {
    on_each_backend(|fixture| {
        for (request, limit) in [(b'm', Limit::Memory), (b'p', Limit::Processes), (b'd', Limit::Disk)] {
            let mut server = Server::start(fixture, &[]);
            assert_eq!(
                (server.ask(request), server.child.take_exceeded_limit()),
                (libc::SIGKILL, Some(limit))
            );
            server.assert_serves(7);
        }
    });
}

#[test]
fn a_sanitized_child_finds_its_error() {
    on_each_backend(|fixture| {
        let mut server = Server::start(fixture, &["-fsanitize=address"]);
        assert_eq!(server.ask(b'o'), 23 << 8);
        server.assert_serves(7);
    });
}
