//! The runtime's header and the `abi` crate describe the same memory.

use std::mem::offset_of;

use inquest_symex_abi::expr::Op;
use inquest_symex_abi::map::{VERSION, ValueKind};
use inquest_symex_abi::shared::*;

use crate::project::Project;

macro_rules! constants {
    ($($name:ident),*) => { vec![$((stringify!($name).to_owned(), $name as usize)),*] };
}

macro_rules! layout {
    ($c:literal, $rust:ty: $($field:ident),*) => {
        vec![
            (format!("sizeof(struct {})", $c), size_of::<$rust>()),
            $((format!("__builtin_offsetof(struct {}, {})", $c, stringify!($field)), offset_of!($rust, $field)),)*
        ]
    };
}

fn codes(prefix: &str, all: &[impl std::fmt::Debug]) -> Vec<(String, usize)> {
    all.iter().enumerate().map(|(code, name)| (format!("{prefix}_{name:?}").to_uppercase(), code)).collect()
}

#[test]
fn the_header_matches() {
    let facts = [
        vec![("FORMAT_VERSION".to_owned(), VERSION as usize)],
        constants!(CONTROL_FD, SHARED_FD, STDOUT_FD, STDERR_FD, COUNTER_OFFSET, OUTPUT_WINDOW, MAX_ARGS),
        constants!(STREAM_FIRST_ARG, STREAM_FIRST_VARIABLE, STREAM_FIRST_NAMED_FILE),
        codes("lookup", Lookup::ALL),
        codes("op", Op::ALL),
        codes("mode", Mode::ALL),
        codes("order", Order::ALL),
        codes("record", RecordKind::ALL),
        codes("ending", Ending::ALL),
        codes("kind", &[ValueKind::Integer, ValueKind::Float, ValueKind::Pointer]),
        layout!("shared", Shared: report, frames, name, args, nodes, lists, records, boxes, native_calls, native_buffers, file_count, variable_count, lookup_bytes, file_paths, variables, lookups),
        layout!("reply", Reply: has_strays, is_rewound, has_begun),
        layout!("request", Request: arg_count, stdin_bytes, file_bytes, probe_site, probe_occurrence, call_count, returns_float, call_address, limit_microseconds, sleep_microseconds, core, samples_hang),
        layout!("report", Report: signal, frame_count, crashed_counter, node_count, list_words, record_count, box_count, truncated, probe_taken, probe_left, probe_right, native_buffer_address, left_files_alone, has_begun),
        layout!("node", RawNode: width, a, b, c, value),
        layout!("record", RawRecord: occurrence, kind, expr, size, object_start, object_end),
        layout!("box", RawBox: argument_count, result_width, is_callable, result, arguments),
        layout!("box_argument", RawArgument: operand, address),
        layout!("native_call", NativeCall: floats, buffer_mask, has_returned, result),
    ];
    let assertions: String = facts
        .iter()
        .flatten()
        .map(|(name, value)| format!("_Static_assert({name} == {value}, \"\");\n"))
        .collect();
    let header = concat!("-include", env!("CARGO_MANIFEST_DIR"), "/runtime/shared.h");
    Project::new(&[("check.c", &assertions)]).cc(&["-fsyntax-only", header, "check.c"]);
}
