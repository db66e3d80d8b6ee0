//! Entry points for fuzzing the readers of protobuf requests and of OTLP. Each returns whether the input was accepted.

use crate::{
    otlp::{Export, Record, Signal, Syntax},
    wire,
};

pub fn grpc_request(bytes: &[u8]) -> bool {
    wire::report_request(bytes.to_vec().into()).is_ok() | wire::batch_request(bytes).is_ok()
}

pub fn otlp_export(bytes: &[u8]) -> bool {
    let syntax = if bytes.starts_with(b"{") { Syntax::Json } else { Syntax::Protobuf };
    let has_failures = |signal| {
        let read = Export { signal, syntax, body: bytes.to_vec().into() }.exceptions(usize::MAX);
        read.is_ok_and(|read| !Vec::from_iter(read.records.into_iter().map(Record::into_failure)).is_empty())
    };
    has_failures(Signal::Logs) | has_failures(Signal::Traces)
}
