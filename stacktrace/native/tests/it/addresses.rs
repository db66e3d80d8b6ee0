//! Traces that have addresses and no names.

use std::fs;

use inquest_native::{
    LocalSymbols, symbolicate,
    testing::{NULL_WRITE, Program},
};
use inquest_stacktrace::{Format, Frame, Module, Trace};

use crate::{NULL_WRITE_STACK, SAMPLE, convert, lines, missing, unwind};

fn named(trace: Trace, file: &[u8]) -> Trace {
    symbolicate(trace, &convert(&[file]).as_slice()).trace
}

#[test]
fn an_sdks_addresses_are_found_by_the_range_of_their_module() {
    let walked = unwind(&SAMPLE.minidump, &[&SAMPLE.executable]).trace;
    let real = walked.frames.iter().filter(|frame| !frame.inlined);
    let frames = real.map(|frame| Frame { address: frame.address, ..Frame::default() }).collect();
    let modules = walked.modules.iter().map(|it| Module { build_id: String::new(), ..it.clone() }).collect();
    let trace = Trace { format: Format::Native, frames, modules, ..Trace::default() };

    let once = named(trace, &SAMPLE.executable);
    assert_eq!(lines(&once.frames), NULL_WRITE_STACK);
    assert_eq!(named(once.clone(), &SAMPLE.executable), once);
}

#[test]
fn offsets_are_symbolicated_with_and_without_pie() {
    for (option, link_address) in [("-pie", 0), ("-no-pie", 0x40_0000)] {
        let program = Program::compile("gcc", &[option], NULL_WRITE);
        let executable = fs::read(&program.path).unwrap();
        let walked = unwind(&program.minidump(&[], &[]), &[&executable]).trace;
        let path = program.stripped.to_str().unwrap();
        let frame = |it: &Frame| Frame {
            module: path.into(),
            offset: it.offset.map(|at| at + link_address),
            ..Frame::default()
        };
        let frames = walked.frames[1..3].iter().map(frame).collect();
        let mut trace = Trace { format: Format::Native, frames, ..Trace::default() };

        // A matching file name does not prove that the build is the same.
        let unknown = symbolicate(trace.clone(), &convert(&[&executable]).as_slice());
        assert_eq!((lines(&unknown.trace.frames), missing(&unknown)), (String::new(), vec!["crasher"]));
        assert_eq!(unknown.missing[0].to_string(), "crasher (the report gives no build id for it)");

        LocalSymbols::identify_modules(&mut trace);
        assert_eq!(lines(&named(trace, &executable).frames), NULL_WRITE_STACK, "{option}");
    }
}

#[test]
fn a_frame_stays_in_the_module_that_it_names() {
    let below = Module { path: "libc.so.6".into(), base: Some(0x1000), ..Module::default() };
    let frame =
        |module: &str, address| Frame { module: module.into(), address: Some(address), ..Frame::default() };
    let frames = vec![frame("libc.so.6", 0x1100), frame("librow.so", 0x9000)];
    let trace = Trace { format: Format::Native, frames, modules: vec![below], ..Trace::default() };
    let frames = named(trace, &SAMPLE.executable).frames;
    assert_eq!((frames[0].offset, frames[1].module.as_str()), (Some(0x100), "librow.so"));
}
