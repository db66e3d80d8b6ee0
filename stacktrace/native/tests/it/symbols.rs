//! ELF and Breakpad files in the forms in which people store them.

use std::{fs, process::Command};

use inquest_native::{
    SymbolCache, SymbolError, SymbolFile, SymbolId, Symbols, portable,
    testing::{NULL_WRITE, Program, run},
};
use inquest_stacktrace::{Format, Unwound};

use crate::{NULL_WRITE_STACK, SAMPLE, lines, llvm, local, missing, unwind};

#[test]
fn a_minidump_gets_inlined_frames_from_the_unstripped_executable() {
    let analysis = unwind(&SAMPLE.minidump, &[&SAMPLE.executable]);
    let trace = &analysis.trace;
    assert_eq!(lines(&trace.frames), NULL_WRITE_STACK);
    assert_eq!((trace.format, trace.kind.as_str()), (Format::Minidump, "SIGSEGV"));
    assert_eq!((trace.fault_address, trace.message.as_str()), (Some(8), "SEGV_MAPERR at address 0x8"));
    assert_eq!(trace.evidence, []);
    assert_eq!(
        [trace.frames[1].unwound, trace.frames[2].unwound],
        [Unwound::Context, Unwound::CallFrameInfo]
    );
    assert_eq!(trace.modules[0].build_id, SAMPLE.build_id);
    assert_eq!(missing(&analysis)[0], "libc.so.6");
    assert!(!missing(&analysis).contains(&"crasher"));
    assert_eq!([&analysis.attributes["os.type"], &analysis.attributes["host.arch"]], ["linux", "amd64"]);
    assert!(
        fs::read_to_string("/proc/cpuinfo").unwrap().contains(&analysis.attributes["host.cpu.model.name"])
    );
}

#[test]
fn another_build_of_the_same_name_is_not_used_and_the_right_id_is_named() {
    let other = Program::compile("gcc", &["-Wl,--build-id=0x0123456789abcdef"], NULL_WRITE);
    let analysis = inquest_native::unwind(&SAMPLE.minidump, &local(&[&other.path])).unwrap();
    assert_eq!(lines(&analysis.trace.frames), "");
    assert_eq!(analysis.missing[0].to_string(), format!("crasher (build id {})", SAMPLE.build_id));
    assert_eq!(analysis.missing[0].id, SAMPLE.build_id.parse().ok());
}

#[test]
fn split_and_compressed_debug_files_are_found_below_a_directory() {
    for options in [&["-gdwarf-4"][..], &["-no-pie"]] {
        let program = Program::compile("gcc", options, NULL_WRITE);
        let dump = program.minidump(&[], &[]);
        for compression in ["none", "zlib", "zlib-gnu", "zstd"] {
            let directory = tempfile::tempdir().unwrap();
            let deep = directory.path().join("a b/c");
            fs::create_dir_all(&deep).unwrap();
            fs::write(deep.join("notes.txt"), "not symbols").unwrap();
            std::os::unix::fs::symlink(directory.path(), deep.join("circle")).unwrap();
            let mut objcopy = Command::new("objcopy");
            objcopy.args(["--only-keep-debug", &format!("--compress-debug-sections={compression}")]);
            run(objcopy.arg(&program.path).arg(deep.join("any name")));
            if compression == "none" {
                run(Command::new("gzip").arg(deep.join("any name")));
            }
            let analysis = inquest_native::unwind(&dump, &local(&[directory.path()])).unwrap();
            assert_eq!(lines(&analysis.trace.frames), NULL_WRITE_STACK, "{options:?} {compression}");
            assert!(analysis.trace.frames.iter().all(|frame| frame.unwound != Unwound::Scan));
            assert_eq!(analysis.trace.frames.last().unwrap().function, "_start");
            assert_eq!(analysis.missing, []);
        }
    }
}

#[test]
fn cpp_names_are_demangled_without_their_parameters() {
    let source = "namespace bank { template <class T> struct Book {\n\
        __attribute__((always_inline)) void put(T *at) { *at = 1; }\n\
        __attribute__((noinline)) int close(T *at, int) { put(at); return 1; } }; }\n\
        int *volatile nowhere; int main() { return bank::Book<int>().close(nowhere, 2) + 1; }\n";
    let program = Program::compile("g++", &[], source);
    let analysis = unwind(&program.minidump(&[], &[]), &[&fs::read(&program.path).unwrap()]);
    let expected =
        "bank::Book<int>::put crasher.c:2 inlined, bank::Book<int>::close crasher.c:3, main crasher.c:4";
    assert_eq!(lines(&analysis.trace.frames), expected);
}

#[test]
fn a_breakpad_file_names_and_unwinds_however_it_was_saved() {
    let program = Program::of_c(NULL_WRITE);
    let dump = program.minidump(&[], &[]);
    let table = run(llvm("llvm-nm").args(["-S", "--format=posix"]).arg(&program.path));
    let extent =
        |name: &str| table.lines().find_map(|line| line.strip_prefix(&format!("{name} T "))).unwrap();
    let (update, main) = (extent("update"), extent("main"));
    let id = SymbolFile::inspect(&fs::read(&program.path).unwrap()).unwrap().id;
    let breakpad_id = id.to_string().replace('-', "").to_uppercase() + "0";
    assert_eq!(breakpad_id.parse::<SymbolId>(), Ok(id));
    let text = format!(
        "MODULE Linux x86_64 {breakpad_id} crasher\nFILE 0 /my src/crasher.c\n\
         INLINE_ORIGIN 0 store(account*, long)\nFUNC {main} 0 main\n{main} 11 0\n\
         FUNC {update} 0 update(long)\nINLINE 0 7 0 0 {update}\n{update} 4 0\n\
         STACK CFI INIT {update} .cfa: $rsp 8 + .ra: .cfa -8 + ^\n"
    );
    let wide = [0xff, 0xfe].into_iter().chain(text.encode_utf16().flat_map(u16::to_le_bytes)).collect();
    let texts =
        [text.clone(), text.replace('\n', " \r\n"), format!("\u{feff}{text}\n\n"), text.trim_end().into()];
    for file in texts.map(String::into_bytes).into_iter().chain([wide]) {
        let frames = unwind(&dump, &[&file]).trace.frames;
        assert_eq!(lines(&frames), NULL_WRITE_STACK);
        assert_eq!(
            (frames[2].unwound, frames[2].file.as_str()),
            (Unwound::CallFrameInfo, "/my src/crasher.c")
        );
    }
}

#[test]
fn a_portable_dump_unwinds_anywhere_as_it_did_where_it_was_made() {
    let program = Program::of_c(inquest_native::testing::FAILURES);
    let dump = program.minidump(&["assert"], &[]);
    let symbols = local(&[&program.path]);
    let here = inquest_native::unwind(&dump, &symbols).unwrap();
    let elsewhere = unwind(&portable(&dump, &symbols).unwrap(), &[]);
    assert_eq!((&elsewhere.trace, &elsewhere.missing), (&here.trace, &here.missing));
    assert!(here.trace.frames.iter().any(|frame| frame.function.ends_with("abort")), "{here:#?}");

    // A dump converted without the program's symbols still has the unwind tables, and reports the symbols as missing.
    let stripped = portable(&dump, &local(&[])).unwrap();
    assert_eq!(missing(&unwind(&stripped, &[]))[0], "crasher");
    assert_eq!(unwind(&stripped, &[&fs::read(&program.path).unwrap()]).trace, here.trace);
}

#[test]
fn an_unusable_file_is_rejected_with_the_cause() {
    let refusal = |bytes: &[u8]| Symbols::convert(bytes).err().unwrap();
    assert_eq!(refusal(b"int main() {}"), SymbolError::NotSymbols);
    assert_eq!(refusal(&SAMPLE.core), SymbolError::NotSymbols);
    assert!(matches!(refusal(&SAMPLE.executable[..5000]), SymbolError::Damaged(_)));
    let anonymous = Program::compile("gcc", &["-Wl,--build-id=none"], NULL_WRITE);
    assert!(refusal(&fs::read(&anonymous.path).unwrap()).to_string().ends_with("link with -Wl,--build-id"));
}

#[test]
fn a_full_cache_evicts_an_unused_file_and_admits_an_oversized_one() {
    let convert = || Symbols::convert(&SAMPLE.executable);
    let cache = SymbolCache::new(2 * (convert().unwrap().size_bytes() + 1024));
    for key in ["a", "b", "a", "c"] {
        cache.get_or_convert(key, convert).unwrap();
    }
    assert_eq!(["a", "b", "c"].map(|key| cache.get(key).is_some()), [true, false, true]);

    let tiny = SymbolCache::new(1);
    for key in ["a", "b"] {
        tiny.get_or_convert(key, convert).unwrap();
    }
    assert_eq!(["a", "b"].map(|key| tiny.get(key).is_some()), [false, true]);
}
