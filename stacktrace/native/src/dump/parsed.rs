//! Reads streams and modules from a minidump that rust-minidump has parsed.

use inquest_stacktrace::Module;
use minidump::{Minidump, MinidumpModule, Module as _};

use crate::error::catch_panic;

pub(super) type Parsed<'a> = Minidump<'a, &'a [u8]>;

/// Returns a stream, or `None` if it is missing or damaged.
pub(super) fn stream<'a, S: minidump::MinidumpStream<'a>>(parsed: &'a Parsed<'a>) -> Option<S> {
    catch_panic(|| parsed.get_stream().ok())?
}

pub(super) fn module(module: &MinidumpModule) -> Module {
    Module {
        path: module.name.clone(),
        build_id: module.code_identifier().map(|id| id.to_string()).unwrap_or_default(),
        debug_id: module.debug_identifier().map(|id| id.to_string()).unwrap_or_default(),
        version: module.version().unwrap_or_default().into_owned(),
        base: Some(module.base_address()),
        size: Some(module.size()),
    }
}
