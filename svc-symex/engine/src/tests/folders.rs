use std::fs;

use inquest_stacktrace::{Frame, Trace};
use inquest_symex_runner::MAX_INPUT_BYTES;

use crate::folder::{crash_path, prepare, read_test, write_test, write_tests};
use crate::{Crash, Input};

fn crash(kind: &str) -> Crash {
    let frame =
        Frame { function: "parse".into(), file: "/my src/a.c".into(), line: Some(7), ..Frame::default() };
    let trace = Trace { kind: kind.to_owned(), frames: vec![frame], ..Trace::default() };
    Crash { input: Input { stdin: kind.into(), ..Input::default() }, trace }
}

#[test]
fn what_is_written_twice_is_read_back_once() {
    let dir = tempfile::tempdir().unwrap();
    let tests = [
        Input::default(),
        Input { args: vec![Vec::new()], ..Input::default() },
        Input { file: Some(Vec::new()), ..Input::default() },
        Input { args: vec![b"a b\n".to_vec(), vec![0xff]], stdin: vec![0, 1], file: Some(b"\r\n".to_vec()) },
    ];
    for _ in 0..2 {
        write_tests(dir.path(), &tests, &[crash("SIGFPE")]).unwrap();
    }
    let read = prepare(dir.path()).unwrap();
    assert_eq!(read.len(), tests.len() + 1);
    assert!(tests.iter().all(|test| read.contains(test)));
}

#[test]
fn the_trace_of_a_crash_can_be_sent_in_as_a_report() {
    let dir = tempfile::tempdir().unwrap();
    for crash in ["SIGSEGV", "heap-use-after-free", "stack-overflow"].map(crash) {
        write_tests(dir.path(), &[], std::slice::from_ref(&crash)).unwrap();
        let text = fs::read_to_string(crash_path(dir.path(), &crash).join("trace.txt")).unwrap();
        let trace = inquest_stacktrace::parse(&text).unwrap();
        assert_eq!(trace.kind, crash.trace.kind);
        assert_eq!(trace.frames[0].to_string(), crash.trace.frames[0].to_string());
    }
}

#[test]
fn a_folder_of_another_format_or_owner_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir_all(dir.path().join("tests/unit")).unwrap();
    assert!(prepare(dir.path()).unwrap_err().to_string().contains("not written by Inquest"));
    fs::remove_dir(dir.path().join("tests/unit")).unwrap();
    fs::write(dir.path().join("format"), "inquest tests 99\n").unwrap();
    assert!(prepare(dir.path()).unwrap_err().to_string().contains("inquest tests 99"));
    fs::write(dir.path().join("format"), "\u{feff}inquest tests 1\r\n").unwrap();
    assert_eq!(prepare(dir.path()).unwrap(), []);
}

#[test]
fn an_edited_test_is_read_or_its_fault_is_named() {
    let input = Input { args: vec![b"-x".to_vec()], ..Input::default() };
    let edited = |name: &str, bytes: &[u8]| {
        let dir = tempfile::tempdir().unwrap();
        write_test(dir.path(), &input).unwrap();
        fs::write(dir.path().join(name), bytes).unwrap();
        read_test(dir.path()).map_err(|error| error.to_string())
    };
    assert_eq!(edited("args", b"-x\0\r\n").unwrap(), input);
    assert_eq!(edited("files/.DS_Store", b"").unwrap(), input);
    assert!(edited("args", b"-x -y\n").unwrap_err().contains("NUL"));
    assert!(edited("args", &[0; 1000]).unwrap_err().contains("1000 arguments"));
    assert!(edited("files/B", b"").unwrap_err().contains("named A"));
    assert!(edited("stdin", &vec![0; MAX_INPUT_BYTES + 1]).unwrap_err().contains("limit"));
    assert!(read_test(tempfile::tempdir().unwrap().path()).unwrap_err().to_string().contains("no test"));
}
