//! Tests of native stacks without symbols, and of failures inside shared libraries.

use crate::{check, classify};

/// A gdb trace with frames at these addresses. A word with a dot is an unnamed frame in that library, `name@library` is
/// a function in a library, and any other word is a function.
fn addressed(frames: &[(u64, &str)]) -> String {
    let frame = |(depth, (address, word)): (usize, &(u64, &str))| match *word {
        word if let Some((name, library)) = word.split_once('@') => {
            format!("#{depth}  {address:#x} in {name} () from /lib/{library}\n")
        }
        word if word.contains('.') => format!("#{depth}  {address:#x} in ?? () from /lib/{word}\n"),
        word => format!("#{depth}  {address:#x} in {word} ()\n"),
    };
    frames.iter().enumerate().map(frame).collect()
}

#[test]
fn one_build_with_and_without_symbols_is_one_bug() {
    let run = |base: u64, names: [&str; 3], top| {
        addressed(&[(base + top, names[0]), (base + 0x2345, names[1]), (base + 0x3456, names[2])])
    };
    let reports = [
        run(0x5555_0000, ["put", "save", "run"], 0x1234),
        run(0x5678_0000, ["??"; 3], 0x1234),
        run(0x5678_0000, ["??"; 3], 0x1300),
    ];
    check(&reports, "aab");
}

#[test]
fn a_library_without_symbols_is_matched_across_builds_but_not_within_one() {
    let run = |library, top, caller, outer| {
        addressed(&[(top, library), (caller, library), (0x40_1000, outer), (0x40_2000, "main")])
    };
    let reports = [
        run("libdraw.so.1", 0x7f00_1110, 0x7f00_2220, "paint"),
        run("libdraw-1.2.so.2", 0x7e00_1338, 0x7e00_2564, "paint"),
        run("libdraw.so.1", 0x7f00_1990, 0x7f00_2220, "paint"),
        run("libfont.so.1", 0x7f00_1110, 0x7f00_2550, "paint"),
        run("libdraw.so.1", 0x7d00_1444, 0x7d00_2888, "print"),
    ];
    check(&reports, "aabcd");
}

#[test]
fn offsets_are_joined_across_builds_only_by_their_distances() {
    let run = |build: &str, top: u64, caller: u64| {
        let frame = |depth, offset: u64| {
            format!("#{depth} {:#x} (/bin/shop+{offset:#x}) (BuildId: {build})\n", 0x5500_0000 + offset)
        };
        frame(0, top) + &frame(1, caller) + "#2 0x7f001200 in __libc_start_main (/lib/libc.so.6+0x1200)"
    };
    let reports = [
        run("aa", 0x1100, 0x1250),
        run("bb", 0x1140, 0x1290),
        run("aa", 0x1120, 0x1270),
        run("cc", 0x1110, 0x1300),
    ];
    check(&reports[..2], "aa");
    check(&[reports[0].clone(), reports[2].clone(), reports[3].clone()], "abc");
}
#[test]
fn stacks_without_symbols_are_told_apart_by_what_randomisation_keeps() {
    let bare = |address: u64| format!("#0  {address:#x} in ?? ()\n#1  {:#x} in ?? ()", address + 0x80);
    check(&[bare(0x5555_1234), bare(0x7777_0234), bare(0x5555_1500)], "aab");
    check(&[0x10, 0x10, 0x90].map(|offset| format!("#0 0x5{offset} (/bin/shop+{offset:#x})")), "aab");
}

#[test]
fn frames_a_few_bytes_apart_under_one_caller_are_one_function() {
    let run = |base: u64, top: u64, caller: u64| {
        addressed(&[(base + top, "libdraw.so.1"), (base + caller, "libdraw.so.1"), (0x40_1000, "paint")])
    };
    let reports = [
        run(0x7f00_0000, 0x1ffc, 0x5220),
        run(0x7e00_0000, 0x2004, 0x5220),
        run(0x7f00_0000, 0x2200, 0x5220),
    ];
    check(&reports, "aab");
    let offsets = |top: u64| {
        format!("#0 0x5001 (/bin/shop+{top:#x}) (BuildId: aa)\n#1 0x5002 (/bin/shop+0x4000) (BuildId: aa)")
    };
    check(&[0x1100, 0x1108, 0x1200].map(offsets), "aab");
}

#[test]
fn one_point_inside_a_library_is_one_bug_through_any_entry_point() {
    let run = |top: u64, entry: (u64, &str), caller| {
        let base = 0x7f00_0000_0000;
        let frames = [(base + top, "fill@libdraw.so"), (base + entry.0, entry.1), (0x40_1000, caller)];
        addressed(&[&frames[..], &[(0x40_2000, "main")]].concat())
    };
    let (line, arc) = ((0x2220, "draw_line@libdraw.so"), (0x3330, "draw_arc@libdraw.so"));
    let text = (0x4440, "draw_text@libdraw.so");
    check(&[run(0x1110, line, "paint"), run(0x1110, arc, "print"), run(0x1190, text, "print")], "aab");

    // A failure in the entry point itself is caused by what its caller passed.
    let direct = |caller| addressed(&[(0x7f00_0000_1110, "fill@libdraw.so"), (0x40_1000, caller)]);
    check(&["paint", "print"].map(direct), "ab");
}

#[test]
fn a_failed_assertion_blames_the_library_but_a_deliberate_abort_blames_the_caller() {
    let run = |handler, client: (u64, &str)| {
        addressed(&[(0x7f00_0000_0100, handler), (0x7f00_0010_1110, "next_id@libwire.so"), client])
    };
    let clients = [(0x7f00_0020_2220, "open_window@libgui.so"), (0x40_1000, "save")];
    check(&clients.map(|client| run("__assert_fail", client)), "aa");
    check(&clients.map(|client| run("g_log", client)), "ab");
}

#[test]
fn a_stack_is_known_without_its_symbols_whatever_they_would_add() {
    let named = "#0  width () at row.h:3\n#1  0x0000000000401234 in put () at a.c:5\n\
                 #2  0x0000000000402345 in save () at a.c:9\n#3  0x00007f0000001000 in start_thread ()";
    let bare = addressed(&[(0x40_1234, "??"), (0x40_2345, "??"), (0x7f00_0000_1000, "start_thread")]);
    check(&[named.into(), bare.clone()], "aa");
    check(&[bare, named.into()], "aa");

    // Without symbols, unwinding may go wrong after the first call.
    let callee = (0x7f00_0000_1560, "g_type_check_instance_cast");
    let whole = addressed(&[callee, (0x7f00_0010_22ab, "on_eject"), (0x7f00_0010_3000, "emit")]);
    let lost = |top| addressed(&[callee, (top, "libio.so"), (top % 0x9a_4668, "??"), (0x2, "??")]);
    check(&[whole, lost(0x7f00_0030_22ab), lost(0x7f00_0030_27c0)], "aab");
}

#[test]
fn the_handler_that_printed_a_stack_is_not_blamed() {
    let text = "./shop(print_stack+0x1a)[0x55aa27671a]\n./shop(+0x2097d)[0x55aa27497d]
/lib/libc.so.6(+0x37840)[0x7fa9da7840]\n./shop(put+0x13)[0x55aa2c0e63]\n./shop(main+0x13)[0x55aa2c1e63]";
    assert_eq!(classify(text).signature, "crash in put from main");
    let callback = text.replace("(+0x37840)", "(bsearch+0x40)");
    assert_eq!(classify(&callback).blamed_frame, Some(0));
}
