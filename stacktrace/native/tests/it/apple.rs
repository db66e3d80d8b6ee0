//! Mach-O files built by clang, lld and dsymutil.

use std::{fs, sync::LazyLock};

use inquest_native::{
    SymbolError, SymbolFormat, Symbols, find_symbol_files, slices, symbolicate, testing::AppleProgram,
};
use inquest_stacktrace::{Format, Frame, Module, Trace};

use crate::{NULL_WRITE_STACK, convert, lines, local, missing};

const BASE: u64 = 0x1_04a0_0000;

static PROGRAM: LazyLock<AppleProgram> = LazyLock::new(AppleProgram::build);

fn crash(debug_id: &str, offsets: &[u64]) -> Trace {
    let module = |path: &str, debug_id: &str, base| Module {
        path: path.into(),
        debug_id: debug_id.into(),
        base: Some(base),
        size: Some(0x8000),
        ..Module::default()
    };
    let frame = |address| Frame { address: Some(address), ..Frame::default() };
    let mut frames: Vec<_> = offsets.iter().map(|offset| frame(BASE + offset)).collect();
    frames.push(Frame { function: "start".into(), ..frame(0x1_8000_0010) });
    let modules = vec![
        module("/Applications/Crasher.app/crasher", debug_id, BASE),
        module("/usr/lib/dyld", "11111111-1111-1111-1111-111111111111", 0x1_8000_0000),
    ];
    Trace { format: Format::Native, frames, modules, ..Trace::default() }
}

#[test]
fn a_universal_dsym_names_the_frames_of_the_slice_that_ran() {
    let dsym = PROGRAM.directory.path().join("crasher.dSYM");
    let found = find_symbol_files(&dsym).unwrap().into_iter().map(|(_, file)| file.unwrap());
    let mut found: Vec<_> = found.map(|file| (file.cpu, file.format, file.has_debug_info)).collect();
    found.sort_by_key(|file| file.0);
    assert_eq!(found, [("arm64", SymbolFormat::MachO, true), ("x86_64", SymbolFormat::MachO, true)]);

    // Apple's crash reports print the UUID without hyphens.
    for uuid in [PROGRAM.uuid.clone(), PROGRAM.uuid.replace('-', "")] {
        let named = symbolicate(crash(&uuid, &PROGRAM.offsets), &local(&[&dsym]));
        assert_eq!((lines(&named.trace.frames).as_str(), missing(&named)), (NULL_WRITE_STACK, vec![]));
    }
}

#[test]
fn an_executable_gives_names_but_its_dsym_is_reported_missing() {
    let symbols = local(&[&PROGRAM.directory.path().join("crasher")]);
    let named = symbolicate(crash(&PROGRAM.uuid, &PROGRAM.offsets), &symbols);
    let functions: Vec<_> = named.trace.frames.iter().map(|frame| frame.function.as_str()).collect();
    assert_eq!((functions, missing(&named)), (vec!["update", "main", "start"], vec!["crasher"]));
}

#[test]
fn only_the_programs_own_symbols_are_reported_missing() {
    let [failed, caller] = PROGRAM.offsets;
    let report = format!(
        "Exception Type:  EXC_BAD_ACCESS (SIGSEGV)\n\nThread 0 Crashed:\n\
         0   crasher  \t{:#018x} {BASE:#x} + {failed}\n\
         1   crasher  \t{:#018x} {BASE:#x} + {caller}\n\
         2   dyld     \t0x0000000180000010 start + 16\n\nBinary Images:\n\
         {BASE:#x} - 0x104a07fff crasher arm64  <{}> /Applications/Crasher.app/crasher\n\
         0x180000000 - 0x18008ffff dyld arm64e  <{}> /usr/lib/dyld\n",
        BASE + failed,
        BASE + caller,
        PROGRAM.uuid.replace('-', ""),
        "1".repeat(32),
    );
    let trace = inquest_stacktrace::parse(&report).unwrap();
    assert_eq!(missing(&symbolicate(trace.clone(), &local(&[]))), ["crasher"]);
    let named = symbolicate(trace, &local(&[PROGRAM.directory.path()]));
    assert_eq!((lines(&named.trace.frames).as_str(), missing(&named)), (NULL_WRITE_STACK, vec![]));
}

#[test]
fn a_universal_file_is_converted_slice_by_slice_and_damage_is_named() {
    let file = fs::read(PROGRAM.directory.path().join("crasher")).unwrap();
    assert_eq!(Symbols::convert(&file).err(), Some(SymbolError::Universal));
    assert_eq!(convert(&slices(&file).unwrap()).len(), 2);
    for length in [8, 40, file.len() / 2] {
        let converted = slices(&file[..length])
            .and_then(|all| all.into_iter().try_for_each(|it| Symbols::convert(it).map(drop)));
        assert!(matches!(converted, Err(SymbolError::Damaged(_))), "{length}: {converted:?}");
    }
    let java_class = b"\xca\xfe\xba\xbe\x00\x00\x00\x3d";
    assert_eq!(Symbols::convert(java_class).err(), Some(SymbolError::NotSymbols));
}

#[test]
fn names_of_swift_and_objective_c_are_readable() {
    let id = "22222222-2222-2222-2222-222222222222";
    let file = format!(
        "MODULE mac arm64 {}0 crasher\nPUBLIC 100 0 $s4Shop4CartV5total8discountSiSd_tF\nPUBLIC 200 0 -[Cart(Tax) addItem:]\n",
        id.replace('-', "")
    );
    let named = symbolicate(crash(id, &[0x110, 0x210]), &convert(&[file.as_bytes()]).as_slice()).trace;
    assert_eq!(
        [&named.frames[0].function, &named.frames[1].function],
        ["Cart.total", "-[Cart(Tax) addItem:]"]
    );
}
