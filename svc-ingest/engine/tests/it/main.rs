//! The tests of the ingest engine, and the helpers that they share.

mod context;
mod dumps;
mod frames;
mod robustness;
mod scrub;
mod scrub_structure;
mod sentry;
mod text;
mod upload;

use inquest_ingest_engine::{Content, Failure, ParsedRequest, ReadError};
use inquest_stacktrace::Trace;

/// The start of a minidump. It is enough because the readers look only at a dump's first bytes.
const DUMP: &[u8] = b"MDMP\x93\xa7\0\0\0\0\0\0\x20\0\0\0\0\0\0\0\r\n--\0\0\0\0\0\0\0\0";

#[track_caller]
fn failure(parsed: Result<ParsedRequest, ReadError>) -> Failure {
    parsed.unwrap().failure.expect("the request contains a failure")
}

#[track_caller]
fn trace(failure: &Failure) -> &Trace {
    let Content::Trace(trace) = &failure.content else { panic!("no trace in {failure:?}") };
    trace
}

/// Builds a form with the boundary `b0`. A part's name may be followed by further parameters.
fn form(parts: &[(&str, &[u8])]) -> Vec<u8> {
    let mut body = Vec::new();
    for (name, content) in parts {
        body.extend(format!("--b0\r\nContent-Disposition: form-data; name={name}\r\n\r\n").bytes());
        body.extend([content, &b"\r\n"[..]].concat());
    }
    [&body[..], b"--b0--\r\n"].concat()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut compressed = Vec::new();
    std::io::copy(&mut flate2::read::GzEncoder::new(bytes, flate2::Compression::fast()), &mut compressed)
        .unwrap();
    compressed
}
