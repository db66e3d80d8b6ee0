//! Tests reading and writing directories of tests.

use std::fs;
use std::path::Path;

use inquest_stacktrace::{Frame, Trace};
use inquest_symex_runner::MAX_INPUT_BYTES;

use crate::directory::{Directory, Given, read_test, write_test};
use crate::{Crash, Finding, Input, Limits, Options};

fn refusal(dir: &Path) -> String {
    Directory::open(dir).err().unwrap().to_string()
}

fn given(path: &Path) -> Result<Given, String> {
    let mut given = Given::default();
    given.read(path).map(|()| given).map_err(|error| error.to_string())
}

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
        Input {
            args: vec![b"a b\n".to_vec(), vec![0xff]],
            stdin: vec![0, 1],
            file: Some(b"\r\n".to_vec()),
            named_files: vec![(".log".into(), vec![1]), ("src/a b.c".into(), vec![2])],
            env: vec![("EMPTY".into(), vec![]), ("MODE".into(), b"a=b\n".to_vec())],
        },
    ];
    for _ in 0..2 {
        let mut directory = Directory::open(dir.path()).unwrap();
        tests.iter().for_each(|test| directory.keep(&Finding::Test(test.clone())).unwrap());
        directory.keep(&Finding::Crash(crash("SIGFPE"))).unwrap();
        directory.write_coverage(b"TN:\n").unwrap();
    }
    let read = Directory::open(dir.path()).unwrap().stored().unwrap();
    assert_eq!(read.len(), tests.len() + 1);
    assert!(tests.iter().all(|test| read.iter().any(|stored| stored.input == *test)));
    assert_eq!(given(dir.path()).unwrap().inputs, read);
}

#[test]
fn the_trace_of_a_crash_can_be_sent_in_as_a_report() {
    let dir = tempfile::tempdir().unwrap();
    let directory = Directory::open(dir.path()).unwrap();
    for crash in ["SIGSEGV", "heap-use-after-free", "stack-overflow", "hang"].map(crash) {
        let path = directory.add(&crash.input, Some(&crash.trace)).unwrap();
        let trace = inquest_stacktrace::parse(&fs::read_to_string(path.join("trace.txt")).unwrap()).unwrap();
        assert_eq!(trace.kind, crash.trace.kind);
        assert_eq!(trace.frames[0].to_string(), crash.trace.frames[0].to_string());
    }
}

#[test]
fn a_smaller_crash_replaces_a_larger_one_and_keeps_the_users_files() {
    let dir = tempfile::tempdir().unwrap();
    let mut directory = Directory::open(dir.path()).unwrap();
    let with =
        |stdin: &str| Crash { input: Input { stdin: stdin.into(), ..Input::default() }, ..crash("SIGFPE") };
    directory.keep(&Finding::Crash(with("long"))).unwrap();
    fs::write(directory.path_of(&with("")).unwrap().join("notes"), "mine").unwrap();
    for stdin in ["ab", "cd", "longer"] {
        directory.keep(&Finding::Crash(with(stdin))).unwrap();
    }
    let [kept] = &directory.stored().unwrap()[..] else { panic!("{:?}", directory.stored()) };
    assert_eq!(kept.input.stdin, b"ab");
    assert_eq!(fs::read(kept.path.join("notes")).unwrap(), b"mine");
}

#[test]
fn a_directory_of_another_format_or_owner_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir_all(dir.path().join("tests/unit")).unwrap();
    assert!(refusal(dir.path()).contains("not written by Inquest"));
    fs::rename(dir.path().join("tests/unit"), dir.path().join("tests/.draft-0123")).unwrap();
    fs::write(dir.path().join("format"), "inquest tests 99\n").unwrap();
    assert!(refusal(dir.path()).contains("inquest tests 99"));
    assert!(given(dir.path()).unwrap_err().contains("inquest tests 99"));
    fs::write(dir.path().join("format"), "\u{feff}inquest tests 1\r\n").unwrap();
    let directory = Directory::open(dir.path()).unwrap();
    assert_eq!(directory.stored().unwrap(), []);
    assert!(!dir.path().join("tests/.draft-0123").exists());
    assert!(refusal(dir.path()).contains("another Inquest"));
}

#[test]
fn a_corpus_gives_its_files_and_tests_byte_for_byte() {
    let dir = tempfile::tempdir().unwrap();
    assert!(given(dir.path()).unwrap_err().contains("contains no input"));
    assert!(given(&dir.path().join("absent")).unwrap_err().contains("absent"));
    let test = Input { args: vec![b"-x".to_vec()], ..Input::default() };
    write_test(&dir.path().join("queue/test"), &test, None).unwrap();
    let large = vec![0; MAX_INPUT_BYTES + 1];
    for (name, bytes) in [("format", &b"\xef\xbb\xbfa\r\n"[..]), (".state", b"b"), ("queue/large", &large)] {
        fs::write(dir.path().join(name), bytes).unwrap();
    }
    let corpus = given(dir.path()).unwrap();
    let inputs: Vec<_> = corpus.inputs.iter().map(|it| (it.is_plain, it.input.clone())).collect();
    assert_eq!(
        inputs,
        [(true, Input { stdin: b"\xef\xbb\xbfa\r\n".to_vec(), ..Input::default() }), (false, test)]
    );
    assert!(corpus.notes[0].contains("Left out 1"), "{:?}", corpus.notes);
    assert!(given(&dir.path().join("queue/large")).unwrap_err().contains("the limit is"));
    std::os::unix::fs::symlink(dir.path(), dir.path().join("loop")).unwrap();
    assert!(given(dir.path()).unwrap_err().contains("directories deep"));
}

#[test]
fn a_plain_input_is_tried_wherever_the_program_could_read_it() {
    let forms = |args, fixed_arg: &str| {
        let limits = Limits { args, ..Limits::default() };
        let mut options = Options { limits, fixed_args: vec![fixed_arg.into()], ..Options::default() };
        options.add_given([Input { stdin: b"x".to_vec(), ..Input::default() }]);
        let form = |seed: &Input| match options.without_fixed_args(seed) {
            Input { stdin, .. } if stdin == b"x" => Some("stdin"),
            Input { args, file, .. } if file == Some(b"x".to_vec()) => {
                Some(if args == [b"A"] { "named" } else { "file" })
            }
            _ => None,
        };
        options.seeds.iter().filter_map(form).collect::<Vec<_>>()
    };
    assert_eq!(forms(0, "-v"), ["stdin"]);
    assert_eq!(forms(1, "-v"), ["stdin", "named"]);
    assert_eq!(forms(0, "A"), ["stdin", "file"]);
}

#[test]
fn an_edited_test_is_read_or_its_fault_is_named() {
    let input = Input { args: vec![b"-x".to_vec()], ..Input::default() };
    let edited = |name: &str, bytes: &[u8]| {
        let dir = tempfile::tempdir().unwrap();
        write_test(dir.path(), &input, None).unwrap();
        fs::write(dir.path().join(name), bytes).unwrap();
        read_test(dir.path()).map_err(|error| error.to_string())
    };
    assert_eq!(edited("args", b"-x\0\r\n").unwrap(), input);
    assert_eq!(edited("files/.DS_Store", b"").unwrap(), input);
    assert!(edited("args", b"-x -y\n").unwrap_err().contains("NUL"));
    assert!(edited("args", &[0; 1000]).unwrap_err().contains("1000 arguments"));
    assert_eq!(edited("files/B", b"b").unwrap().named_files, [("B".to_owned(), b"b".to_vec())]);
    assert!(edited("stdin", &vec![0; MAX_INPUT_BYTES + 1]).unwrap_err().contains("limit"));
    assert!(read_test(tempfile::tempdir().unwrap().path()).unwrap_err().to_string().contains("not a test"));
}
