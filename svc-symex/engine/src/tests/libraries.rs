//! Tests the solvers without mutation, on conditions that use the C and C++ libraries, at `-O0` and `-O2`.

use super::exploring::find_crashes;
use super::{build, options};
use crate::{Input, Options};

/// A gate's name, the kind of its crash, and a check of the shrunk input.
type Gate = (&'static str, &'static str, fn(&Input) -> bool);

fn open_all(program: &str, flags: &[&str], gates: &[Gate]) {
    for level in ["-O0", "-O2"] {
        let binary = build(program, &[flags, &[level]].concat());
        for (name, kind, is_expected) in gates {
            let args = if matches!(*name, "options" | "arguments") { 16 } else { 0 };
            let mut options = Options { fixed_args: vec![(*name).into()], ..options(args, 64) };
            options.limits.file_bytes = if *name == "file" { 16 } else { 0 };
            options.techniques.mutation = false;
            let crash = &find_crashes(&binary, &options, 1).crashes[0];
            assert!(crash.trace.kind == *kind && is_expected(&crash.input), "{name} at {level}: {crash:?}");
        }
    }
}

fn number(input: &Input) -> f64 {
    String::from_utf8_lossy(&input.stdin).trim().parse().unwrap()
}

#[test]
fn gates_behind_the_c_library_open() {
    let gates: [Gate; 13] = [
        ("extended", "SIGABRT", |it| (-233.42..-233.41).contains(&number(it))),
        ("wide", "SIGABRT", |it| it.stdin == "Ω".as_bytes()),
        ("searches", "SIGABRT", |it| it.stdin.starts_with(b"key:/")),
        ("options", "SIGABRT", |it| it.args[1].starts_with(b"--w") && it.args.concat().ends_with(b"8191")),
        ("arguments", "SIGABRT", |it| it.args.len() == 13 && it.args[12].len() == 17),
        ("printed", "SIGABRT", |it| it.stdin == [&(-271_828_i32).to_ne_bytes()[..], b"\xed\xfe"].concat()),
        ("calendar", "SIGABRT", |it| matches!(it.stdin[3], 0xc9..=0xcb)),
        ("variadic", "SIGABRT", |it| it.stdin == b"TSRQecba"),
        ("pair", "SIGABRT", |it| it.stdin.starts_with(&1_000_003_u32.to_ne_bytes())),
        ("overflow", "SIGABRT", |it| !(0.0..1e16).contains(&number(it))),
        ("scanning", "SIGABRT", |it| it.stdin.starts_with(b"29") && it.stdin.ends_with(b"F")),
        ("null", "SIGSEGV", |it| number(it) % 4.0 == 3.0),
        ("beyond", "SIGSEGV", |it| it.stdin.ends_with(b"321")),
    ];
    open_all("library", &[], &gates);
}

#[test]
fn gates_behind_the_cxx_library_open() {
    let gates: [Gate; 5] = [
        ("strings", "SIGABRT", |it| it.stdin == b"user:root"),
        ("conversion", "SIGABRT", |it| it.stdin == b"-40961"),
        ("numbers", "SIGABRT", |it| it.stdin.starts_with(b"1234 99.")),
        ("fields", "SIGABRT", |it| it.stdin == b"withdraw 65537"),
        ("file", "SIGABRT", |it| it.file.as_deref() == Some(b"RIFF\xf7")),
    ];
    open_all("streams.cc", &["--driver-mode=g++"], &gates);
}
