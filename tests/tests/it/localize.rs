//! Tests `inquest localize`, `spectra` and `sessions`.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use inquest_tests::{Server, inquest};
use serde_json::Value;
use tempfile::TempDir;

/// A coverage matrix in which the failing tests cover both `a b` and `c`, and many passing tests also cover `c`.
const MATRIX: &str = "1 0 1 -\n1 1 1 -\n0 1 1 +\n0 0 1 +\n0 0 1 +\n0 0 1 +\n0 0 1 +\n0 0 1 +\n0 0 1 +\n";
const NAMES: &str = "name\na b\nb\nc\n";

fn directory(matrix: &str, names: &str) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("matrix.txt"), matrix).unwrap();
    fs::write(directory.path().join("spectra.csv"), names).unwrap();
    directory
}

fn names(list: &Value) -> String {
    let elements = list["elements"].as_array().unwrap().iter();
    elements.map(|element| element["name"].as_str().unwrap()).collect::<Vec<_>>().join("|")
}

fn id(resource: &Value) -> &str {
    resource["name"].as_str().unwrap().rsplit('/').next().unwrap()
}

#[test]
fn spectra_rank_as_a_table_and_as_json() {
    let directory = directory(MATRIX, NAMES);
    assert_eq!(
        inquest(["localize", ".", "--top", "2", "--formula", "ochiai"]).dir(&directory).text(),
        "Elements: 3. Tests: 2 failing, 7 passing.\n\n\
         RANK   SCORE  FAILING  PASSING  ALIKE  ELEMENT\n   \
            1  1.0000        2        0      0  a b\n   \
            2  0.5000        1        1      0  b\n"
    );
    let list =
        inquest(["localize", "-", "spectra.csv", "--formula", "op2"]).dir(&directory).stdin(MATRIX).json();
    assert_eq!((names(&list).as_str(), list["elements"][0]["score"].as_f64()), ("a b|c|b", Some(2.0)));
}

#[test]
fn each_command_is_answered_with_a_list() {
    let directory = directory(MATRIX, NAMES);
    let typed = "\u{feff}clean a b\r\n\r\nfaulty nothing\r\nFAULTY 1\r\nundo a b\r\nundo\r\nundo\r\nquit\r\nclean b\r\n";
    let lists = inquest(["localize", ".", "--interactive", "--method", "talk"])
        .dir(&directory)
        .stdin(typed)
        .json_lines();
    let shown: Vec<String> = lists.iter().map(names).collect();
    assert_eq!(shown, ["a b|b|c", "c|b", "c|b", "b", "a b|b", "a b|b|c", "a b|b|c"]);
    assert_eq!(lists[2]["error"], "no element is named \"nothing\"");
    assert_eq!(lists[6]["error"], "there is no label to undo");

    let call = inquest(["localize", ".", "--interactive", "--method", "static"]).dir(&directory);
    assert_eq!(names(&call.stdin("clean a b").json_lines()[1]), "b|c");
}

#[test]
fn a_program_can_wait_for_each_list_before_it_labels() {
    let directory = directory(MATRIX, NAMES);
    let mut call = inquest(["localize", ".", "--interactive", "--json", "--method", "talk"]).dir(&directory);
    let mut child = call.command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lists = BufReader::new(child.stdout.take().unwrap()).lines();
    for expected in ["a b", "c", "b"] {
        let list: Value = serde_json::from_str(&lists.next().unwrap().unwrap()).unwrap();
        assert_eq!(list["elements"][0]["name"], expected);
        writeln!(child.stdin.as_mut().unwrap(), "clean {expected}").unwrap();
    }
    assert!(child.wait().unwrap().success());
}

#[test]
fn bad_and_weak_spectra_are_explained() {
    let error = inquest(["localize", "."]).dir(directory(MATRIX, "a\nb\n").path()).fails_with(1);
    assert!(error.contains("line 1: the row has 3 cells, but"), "{error}");

    let directory = directory("1 -\n", "\u{1b}[2Ja\n");
    let ran = inquest(["localize", "."]).dir(&directory).run();
    assert!(
        ran.code == Some(0) && ran.stderr.contains("no test passes") && !ran.stdout.contains('\u{1b}'),
        "{ran:?}"
    );
    assert!(
        inquest(["localize", "matrix.txt"]).dir(&directory).fails_with(2).contains("one file is not enough")
    );
    assert!(inquest(["localize", "-"]).stdin("TN:\nSF:a.c\n").fails_with(1).contains("a whole suite"));
    inquest(["localize", "-", "spectra.csv", "--interactive"]).dir(&directory).fails_with(2);
    let endless = inquest(["localize", ".", "--interactive"]).dir(&directory).stdin("x".repeat(10_000));
    assert!(endless.fails_with(1).contains("longer than"));
}

#[test]
fn a_server_stores_spectra_and_sessions() {
    let (server, directory) = (Server::up(&[]), directory(MATRIX, NAMES));
    server.client(["spectra", "upload", "."]).dir(&directory).fails_with(2);
    let set = server
        .client(["spectra", "upload", ".", "--program", "my shop", "--version", "2/1"])
        .dir(&directory)
        .json();
    assert_eq!(server.client(["spectra", "show", id(&set)]).json(), set);
    assert!(server.client(["spectra", "list"]).text().contains("my shop  2/1"));
    assert_eq!(names(&server.client(["spectra", "rank", id(&set), "--formula", "op2"]).json()), "a b|c|b");

    let created = server.client(["sessions", "create", id(&set)]).json();
    let session = id(&created);
    let mut watch = server.client(["sessions", "watch", session, "--json"]);
    let mut watcher = watch.command.stdout(Stdio::piped()).spawn().unwrap();
    let mut rounds = BufReader::new(watcher.stdout.take().unwrap()).lines();
    let mut next_round = || serde_json::from_str::<Value>(&rounds.next().unwrap().unwrap()).unwrap();
    assert_eq!(next_round(), created);
    let labelled = server.client(["sessions", "label", session, "--clean", "a b", "--faulty", "b"]).json();
    assert_eq!((names(&labelled).as_str(), &next_round()), ("c", &labelled));
    watcher.kill().unwrap();
    watcher.wait().unwrap();

    assert!(
        server
            .client(["sessions", "show", session])
            .text()
            .contains("Labelled faulty: b\nLabelled clean: a b\n")
    );
    assert!(
        server
            .client(["sessions", "label", session, "--clean", "b"])
            .fails_with(1)
            .contains("undo that label")
    );
    assert_eq!(names(&server.client(["sessions", "undo", session, "a b"]).json()), "a b|c");
    assert_eq!(server.client(["sessions", "list"]).json()["sessions"][0]["round"], 2);
}

/// Creates a source file, and spectra in which only the failing test covers its third and fourth lines.
fn with_source() -> TempDir {
    let directory = directory("1 1 1 -\n1 0 0 +\n", "src/a b.py:2\nsrc/a b.py:3\nsrc/a b.py:4\n");
    fs::create_dir(directory.path().join("src")).unwrap();
    fs::write(
        directory.path().join("src/a b.py"),
        "def f(x):\n    if x:\n        -x, \"a\"\n        x += 1\n# the end\n",
    )
    .unwrap();
    directory
}

#[test]
fn rows_show_their_source_and_indistinguishable_lines_in_every_format() {
    let directory = with_source();
    let ranked =
        |more: &[&str]| inquest([&["localize", ".", "--formula", "ochiai"], more].concat()).dir(&directory);
    let first = &ranked(&[]).json()["elements"][0];
    assert_eq!((&first["source"], &first["function"]), (&"-x, \"a\"".into(), &"f".into()));
    assert_eq!(first["indistinguishable"][0], "src/a b.py:4");
    assert!(ranked(&[]).text().ends_with("\n1: no test distinguishes it from 4\n"));
    assert_eq!(names(&ranked(&["--by", "function"]).json()), "src/a b.py: f");
    assert_eq!(names(&ranked(&["--by", "file"]).json()), "src/a b.py");

    let csv = ranked(&["--format", "csv"]).text();
    assert_eq!(csv.lines().nth(1), Some(r#"1,src/a b.py:3,1.0,1,0,1,src/a b.py,3,f,"'-x, ""a""","#));
    let sarif = ranked(&["--format", "sarif"]).json();
    let location = &sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(
        (&location["artifactLocation"]["uri"], &location["region"]["startLine"]),
        (&"src/a%20b.py".into(), &3.into())
    );
    ranked(&["--format", "csv", "--json"]).fails_with(2);
}

#[test]
fn a_line_keeps_its_fingerprint_in_sarif_when_it_moves_and_shares_it_with_no_other() {
    let fingerprints = |blank_lines: usize| {
        let directory =
            directory("1 1 -\n", &format!("a.py:{}\na.py:{}\n", blank_lines + 1, blank_lines + 2));
        fs::write(directory.path().join("a.py"), "\n".repeat(blank_lines) + "x += 1\nx += 1\n").unwrap();
        let sarif =
            inquest(["localize", ".", "--formula", "ochiai", "--format", "sarif"]).dir(&directory).json();
        [0, 1].map(|rank| sarif["runs"][0]["results"][rank]["partialFingerprints"].to_string())
    };
    let first = fingerprints(0);
    assert!(first[0] != first[1] && first == fingerprints(3), "{first:?}");
}

/// Runs a call in a pseudo-terminal, presses one key after each screen is drawn, and returns the output.
fn at_a_terminal(call: inquest_tests::Call, keys: &str) -> String {
    const DRIVER: &str = "import os, pty, sys
child, terminal = pty.fork()
if not child: os.execv(sys.argv[2], sys.argv[2:])
def until(end):
    seen = b''
    while end not in seen: seen += os.read(terminal, 4096)
    sys.stdout.buffer.write(seen)
import termios, time
for key in sys.argv[1]:
    until(b'q quit')
    while termios.tcgetattr(terminal)[3] & termios.ICANON: time.sleep(0.01)
    os.write(terminal, key.encode())
until(b'abelled faulty')
os.waitpid(child, 0)";
    let (mut python, inner) = (std::process::Command::new("python3"), &call.command);
    python.args(["-c", DRIVER, keys]).arg(inner.get_program()).args(inner.get_args());
    python.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    inquest_native::testing::run(python.current_dir(inner.get_current_dir().unwrap()))
}

#[test]
fn a_terminal_shows_the_source_and_takes_one_key_for_each_label() {
    let (server, directory) = (Server::up(&[]), with_source());
    let set = server.client(["spectra", "upload", ".", "--program", "p"]).dir(&directory).json();
    let session = server.client(["sessions", "create", id(&set), "--method", "static"]).json();
    for call in [
        inquest(["localize", ".", "--interactive", "--method", "static"]),
        server.client(["sessions", "label", id(&session), "--interactive"]),
    ] {
        let shown = at_a_terminal(call.dir(&directory), "cujfq");
        for part in ["    2      if x:", "py:3 is clean", "py:3 is no longer labelled", "py:4 is faulty"] {
            assert!(shown.contains(part), "{part}: {shown}");
        }
    }
    let stored = server.client(["sessions", "show", id(&session)]).json();
    assert_eq!(
        (&stored["labels"][0]["element"], &stored["elements"][0]["line"]),
        (&"src/a b.py:4".into(), &3.into())
    );
}
