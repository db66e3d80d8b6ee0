//! Tests many open connections under a low limit on open files.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use inquest_tests::{Process, tool};

/// Starts a server with the `SOFT:HARD` limits, and opens 400 connections that each send a request. Returns how many of
/// them still work at the end.
fn connections_kept_under(limits: &str) -> usize {
    let mut call = tool("prlimit", [&format!("--nofile={limits}"), "inquest", "up"]);
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("INQUEST_")) {
        call.command.env_remove(name);
    }
    let server = Process::start(call);
    let is_served = |stream: &mut TcpStream| {
        let mut answer = Vec::new();
        let _ = stream.write_all(b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n");
        while !answer.ends_with(b"ok\n") {
            let mut bytes = [0; 512];
            match stream.read(&mut bytes) {
                Ok(0) | Err(_) => return false,
                Ok(count) => answer.extend(&bytes[..count]),
            }
        }
        true
    };
    let mut streams = Vec::new();
    for _ in 0..400 {
        let mut stream = TcpStream::connect(server.address("http")).unwrap();
        assert!(is_served(&mut stream));
        streams.push(stream);
    }
    assert_eq!(server.get("/readyz").0, 200);
    streams.iter_mut().map(is_served).filter(|served| *served).count()
}

#[test]
fn the_limit_on_open_files_is_raised_or_else_connections_are_kept_below_it() {
    assert_eq!(connections_kept_under("300:2000"), 400);
    assert!(connections_kept_under("300:300") <= 75);
}
