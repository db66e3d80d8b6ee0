//! A Windows executable and PDB built by clang and lld-link. The code really crashes, in a Linux process that maps it.

use std::fs;

use inquest_native::{
    SymbolFile, SymbolFormat,
    testing::{NULL_WRITE, Program, run},
};
use inquest_stacktrace::Unwound;

use crate::{NULL_WRITE_STACK, lines, llvm, unwind};

const BASE: u64 = 0x1_4000_0000;
const LOADER: &str = r#"
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
int main(int argc, char **argv) {
    char *image = mmap((void *)0x140000000, 1 << 16, 7, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    if (argc < 2 || read(open(argv[1], O_RDONLY), image, 1 << 16) < 0) return 1;
    unsigned entry = *(unsigned *)(image + *(unsigned *)(image + 0x3c) + 0x28);
    return 1 + ((__attribute__((ms_abi)) int (*)(int, char **))(image + entry))(argc, argv);
}"#;

#[test]
fn a_pdb_provides_names_and_its_executable_provides_unwind_tables() {
    let directory = tempfile::tempdir().unwrap();
    // With initialized data and page alignment, the file has the same layout as its image in memory.
    let source = NULL_WRITE
        .replace("*volatile current;", "*volatile current __attribute__((section(\".data\"))) = 0;");
    fs::write(directory.path().join("crasher.c"), source).unwrap();
    let compile = ["--target=x86_64-pc-windows-msvc", "-O2", "-g", "-gcodeview", "-c", "crasher.c"];
    run(llvm("clang").args(compile).current_dir(&directory));
    let link =
        ["/debug", "/entry:main", "/subsystem:console", "/nodefaultlib", "/filealign:4096", "crasher.o"];
    run(llvm("lld-link").args(link).current_dir(&directory));
    let [executable, pdb] =
        ["crasher.exe", "crasher.pdb"].map(|name| fs::read(directory.path().join(name)).unwrap());
    let file = SymbolFile::inspect(&pdb).unwrap();
    assert_eq!((file.format, file.id), (SymbolFormat::Pdb, SymbolFile::inspect(&executable).unwrap().id));

    let dump = Program::of_c(LOADER).minidump(&[directory.path().join("crasher.exe").to_str().unwrap()], &[]);
    let dump = with_only_module(dump, "C:\\Program Files\\crasher.exe", &executable);
    assert_eq!(unwind(&dump, &[]).missing[0].to_string(), format!("crasher.exe (debug id {})", file.id));
    let analysis = unwind(&dump, &[&executable, &pdb]);
    assert_eq!(lines(&analysis.trace.frames), NULL_WRITE_STACK);
    assert_eq!(analysis.trace.frames[2].unwound, Unwound::CallFrameInfo);
    assert_eq!(analysis.missing, []);
}

/// Replaces the list of modules by the entry that Windows writes, with the executable's own CodeView record.
fn with_only_module(mut dump: Vec<u8>, path: &str, executable: &[u8]) -> Vec<u8> {
    let number = |value: usize| (value as u32).to_le_bytes();
    let name_start = dump.len();
    dump.extend(number(2 * path.len()).into_iter().chain(path.encode_utf16().flat_map(u16::to_le_bytes)));
    let record_start = dump.len();
    let record = &executable[executable.windows(4).position(|bytes| bytes == b"RSDS").unwrap()..][..24];
    dump.extend([record, b"crasher.pdb\0"].concat());

    let mut module = [0; 108];
    module[..8].copy_from_slice(&BASE.to_le_bytes());
    module[8..12].copy_from_slice(&number(1 << 16));
    module[20..24].copy_from_slice(&number(name_start));
    module[76..84].copy_from_slice(&[number(dump.len() - record_start), number(record_start)].concat());
    let list_start = dump.len();
    dump.extend(number(1).into_iter().chain(module));

    let directory = u32::from_le_bytes(dump[12..16].try_into().unwrap()) as usize;
    let entry = dump[directory..].chunks_exact_mut(12).find(|entry| entry[..4] == number(4)).unwrap();
    entry[4..].copy_from_slice(&[number(112), number(list_start)].concat());
    dump
}
