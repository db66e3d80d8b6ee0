//! The readers of protobuf requests and of OTLP, for fuzz targets. Each says whether it took the input.

use crate::{
    otlp::{Export, Signal, Syntax},
    wire,
};

pub fn grpc_request(bytes: &[u8]) -> bool {
    wire::report_request(bytes).is_ok() | wire::labels_request(bytes).is_ok()
}

pub fn otlp_export(bytes: &[u8]) -> bool {
    let syntax = if bytes.starts_with(b"{") { Syntax::Json } else { Syntax::Protobuf };
    let has_failures = |signal| {
        Export { signal, syntax, body: bytes.to_vec().into() }.failures().is_ok_and(|all| !all.is_empty())
    };
    has_failures(Signal::Logs) | has_failures(Signal::Traces)
}
