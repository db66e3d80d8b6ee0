//! Core files from gdb and QEMU, and inspecting a dump without unwinding it.

use std::{fs, process::Command};

use inquest_native::{
    Content, DumpFormat, inspect, portable, private_regions,
    testing::{NULL_WRITE, run},
};
use inquest_stacktrace::Format;

use crate::{NULL_WRITE_STACK, SAMPLE, build_id, holds, lines, llvm, local, unwind};

#[test]
fn a_core_has_the_build_ids_of_files_that_are_gone() {
    let trace = unwind(&SAMPLE.core, &[&SAMPLE.executable]).trace;
    assert_eq!(lines(&trace.frames), NULL_WRITE_STACK);
    assert_eq!((trace.format, trace.kind.as_str(), trace.fault_address), (Format::Core, "SIGSEGV", Some(8)));
    assert!(trace.command_line.starts_with(&trace.modules[0].path), "{trace:?}");
    let library = trace.modules.iter().find(|module| module.path.ends_with("/libc.so.6")).unwrap();
    assert_eq!(library.build_id, build_id(library.path.as_ref()));
}

#[test]
fn a_core_of_aarch64_is_unwound() {
    let directory = tempfile::tempdir().unwrap();
    let source = format!("{NULL_WRITE}void _start(void) {{ main(1, 0); for (;;) {{}} }}\n");
    fs::write(
        directory.path().join("crasher.c"),
        source.replace("int main", "__attribute__((noinline)) int main"),
    )
    .unwrap();
    let mut clang = llvm("clang");
    clang.args([
        "--target=aarch64-linux-gnu",
        "-O1",
        "-g",
        "-nostdlib",
        "-static",
        "-fuse-ld=lld",
        "-Wl,--build-id",
    ]);
    run(clang
        .args(["-fomit-frame-pointer", "-fno-optimize-sibling-calls", "crasher.c", "-o", "crasher"])
        .current_dir(&directory));
    let script = "ulimit -c unlimited; qemu-aarch64 -s 65536 ./crasher; cat qemu_crasher_*.core > guest";
    run(Command::new("sh").args(["-c", script]).current_dir(&directory));

    let read = |name| fs::read(directory.path().join(name)).unwrap();
    let analysis = unwind(&read("guest"), &[&read("crasher")]);
    assert_eq!(lines(&analysis.trace.frames), format!("{NULL_WRITE_STACK}, _start crasher.c:13"));
    assert_eq!(
        (analysis.trace.kind.as_str(), analysis.attributes["host.arch"].as_str()),
        ("SIGSEGV", "arm64")
    );
}

#[test]
fn a_core_converts_to_a_small_minidump_without_the_environment() {
    let minidump = portable(&SAMPLE.core, &local(&[])).unwrap();
    assert!(holds(&SAMPLE.core, "correct-horse") && holds(&SAMPLE.core, "opensesame"));
    assert!(!holds(&minidump, "correct-horse") && !holds(&minidump, "opensesame"));
    assert!(minidump.len() < 16 << 10, "{}", minidump.len());
    assert_eq!(lines(&unwind(&minidump, &[&SAMPLE.executable]).trace.frames), NULL_WRITE_STACK);
}

#[test]
fn inspection_finds_the_program_and_the_private_regions() {
    for (dump, format) in [(&SAMPLE.minidump, DumpFormat::Minidump), (&SAMPLE.core, DumpFormat::Core)] {
        let summary = inspect(dump).unwrap();
        assert_eq!((summary.format, summary.program.as_str()), (format, "crasher"));
        assert_eq!(summary.build_id, SAMPLE.build_id);
        assert_eq!(summary.time.is_some(), format == DumpFormat::Minidump);

        let mut blanked = dump.clone();
        private_regions(dump).into_iter().for_each(|region| blanked[region.range].fill(0));
        for secret in ["correct-horse", "opensesame"] {
            assert!(holds(dump, secret) && !holds(&blanked, secret), "{secret} in {format:?}");
        }
    }
    let regions = private_regions(&SAMPLE.minidump);
    let environment = regions.into_iter().find(|region| region.content == Content::Environment).unwrap();
    assert!(SAMPLE.minidump[environment.range].starts_with(b"API_TOKEN=correct-horse\0"));
}
