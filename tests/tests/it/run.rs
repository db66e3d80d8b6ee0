//! Tests `inquest run`: the program behaves as it would without Inquest, and its failure is reported.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{Command, Stdio},
};

use inquest_native::testing::{FAILURES, NULL_WRITE, Program, run};
use inquest_tests::{Call, CallOutput, Server, inquest};
use serde_json::Value;
use tempfile::TempDir;

use crate::dumps::{buckets, clang, named};

/// Creates an `inquest run` call without a server, and the temporary directory in which it stores its reports.
fn without_server(arguments: &[&str]) -> (Call, TempDir) {
    let directory = tempfile::tempdir().unwrap();
    (
        inquest(["run"].iter().chain(arguments)).env("INQUEST_UNSENT", directory.path()).dir(&directory),
        directory,
    )
}

/// Runs `inquest run` without a server, and returns its output and the failures that it detected.
fn failures(arguments: &[&str]) -> (CallOutput, Vec<Value>) {
    let (call, _directory) = without_server(&[&["--json"], arguments].concat());
    let ran = call.run();
    let failures = ran.json_lines();
    (ran, failures)
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[test]
fn streams_arguments_and_the_exit_status_are_the_programs_own() {
    let (call, directory) = without_server(&[
        "--",
        "sh",
        "-c",
        "cat; printf '%s|' \"$@\" >&2; exit 3",
        "sh",
        "--json",
        "a b",
        "",
    ]);
    let ran = call.stdin("in\0put").run();
    assert_eq!((ran.code, ran.stdout.as_str(), ran.stderr.as_str()), (Some(3), "in\0put", "--json|a b||"));
    assert_eq!(fs::read_dir(directory).unwrap().count(), 0);
    assert!(
        without_server(&["no-such-program"])
            .0
            .dir("/")
            .fails_with(127)
            .contains("cannot run no-such-program")
    );
    assert!(without_server(&["/etc/passwd"]).0.dir("/").fails_with(126).contains("Permission denied"));
}

#[test]
fn both_streams_keep_their_order_in_one_file_and_a_process_left_running_keeps_its_stream() {
    let script = "for i in $(seq 200); do echo $i; echo $i >&2; done; \
                  (while kill -0 $PPID 2>/dev/null; do sleep 0.05; done; echo late >&2) &";
    let (mut call, _directory) = without_server(&["--", "sh", "-c", script]);
    let (reader, writer) = std::io::pipe().unwrap();
    assert!(call.command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap().success());
    drop(call);
    let expected: String = (1..=200).map(|line| format!("{line}\n{line}\n")).collect();
    assert_eq!(std::io::read_to_string(reader).unwrap(), expected + "late\n");
}

#[test]
fn signals_are_forwarded_and_termination_by_a_signal_is_propagated() {
    for (trap, code, signal) in [("trap 'exit 7' TERM", Some(7), None), (":", None, Some(15))] {
        let (mut call, directory) =
            without_server(&["--", "sh", "-c", &format!("{trap}; echo ready; while :; do sleep 0.05; done")]);
        let mut child = call.command.stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        run(Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]));
        let status = child.wait().unwrap();
        assert_eq!((status.code(), status.signal()), (code, signal));
        assert_eq!(fs::read_dir(directory).unwrap().count(), 0);
    }
}

#[test]
fn the_program_gets_a_terminal_and_can_be_suspended_and_interrupted() {
    // This script acts as a shell with job control, and as a user who types Ctrl-Z, `fg` and Ctrl-C.
    let shell = r#"
import os, pty, signal, sys
shell, terminal = pty.fork()
if shell == 0:
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    job = os.fork()
    if job == 0:
        os.setpgid(0, 0)
        os.tcsetpgrp(0, os.getpid())
        for number in (signal.SIGTTOU, signal.SIGINT, signal.SIGTSTP):
            signal.signal(number, signal.SIG_DFL)
        os.execv(sys.argv[1], sys.argv[1:])
    print("stopped", os.WIFSTOPPED(os.waitpid(job, os.WUNTRACED)[1]), flush=True)
    os.killpg(job, signal.SIGCONT)
    print("status", os.waitstatus_to_exitcode(os.waitpid(job, 0)[1]), "end", flush=True)
    os._exit(0)
signal.alarm(120)
seen = b""
for awaited, keys in [(b"ready", b"\x1a"), (b"stopped True", b"line\n"), (b"got line", b"\x03"), (b"end", b"")]:
    while awaited not in seen:
        seen += os.read(terminal, 1000)
    if keys:
        os.write(terminal, keys)
print(seen.decode())
"#;
    let program = "test -t 0 -a -t 1 -a -t 2 && echo ready >&2; read word; echo got $word; read word";
    let (call, _directory) = without_server(&["--", "sh", "-c", program]);
    let mut python = Command::new("python3");
    let seen = run(python.args(["-c", shell]).arg(call.command.get_program()).args(call.command.get_args()));
    assert!(
        seen.contains("ready\r\n") && seen.contains("stopped True") && seen.contains("status -2 end"),
        "{seen}"
    );
}

#[test]
fn a_crash_is_dumped_in_any_thread_below_a_wrapper_and_after_a_handler() {
    let program = Program::of_c(FAILURES);
    let path = text(&program.path);
    let (ran, seen) = failures(&["--", path, "thread"]);
    assert_eq!((ran.code, named(&seen[0]["frames"])), (None, vec!["read_at", "work"]), "{ran:?}");
    assert_eq!((&seen[0]["kind"], &seen[0]["threads"]), (&"SIGSEGV".into(), &2.into()));

    let (ran, seen) = failures(&["--", "sh", "-c", "\"$0\" assert; \"$0\" handler; exit 0", path]);
    let stacks: Vec<_> = seen.iter().map(|failure| named(&failure["frames"])).collect();
    assert_eq!(
        (ran.code, stacks),
        (Some(0), vec![vec!["check_balance", "main"], vec!["give_up", "read_at", "main"]])
    );
}

#[test]
fn where_ptrace_is_refused_the_program_still_runs_and_its_crash_is_reported() {
    // A process can have only one tracer, so ptrace fails in the inner call. The outer call's reports are not checked.
    let (inner, _directory) = without_server(&[]);
    let inner = text(inner.command.get_program().as_ref());
    let (call, _directory) =
        without_server(&["--", inner, "run", "--json", "--", "sh", "-c", "kill -SEGV $$"]);
    let failure = &call.run().json_lines()[0];
    assert_eq!(failure["kind"], "SIGSEGV");
    assert!(failure["message"].as_str().unwrap().contains("ptrace was refused"), "{failure}");
}

#[test]
fn a_trace_that_the_program_prints_is_reported_if_it_fails() {
    let script = "import sys, traceback\ndef parse(): int('x')\ntry: {}[1]\nexcept KeyError: traceback.print_exc()\n\
                  if sys.argv[1:]: parse()";
    let (ran, seen) = failures(&["--", "python3", "-c", script, "fail"]);
    assert_eq!(
        (ran.code, &seen[0]["kind"], named(&seen[0]["frames"])[0]),
        (Some(1), &"ValueError".into(), "parse")
    );
    assert_eq!(failures(&["--", "python3", "-c", script]).1, Vec::<Value>::new());

    // The leak checker works only in a process that is not traced.
    let sanitized = Program::compile(&clang(), &["-fsanitize=address"], FAILURES);
    let (ran, seen) = failures(&["--", text(&sanitized.stripped)]);
    assert_eq!((ran.code, ran.stderr.as_str(), seen.len()), (Some(0), "", 0));
    let (ran, seen) =
        failures(&["--symbols", text(&sanitized.path), "--", text(&sanitized.stripped), "thread"]);
    assert_eq!((ran.code, &seen[0]["format"]), (Some(1), &"sanitizer".into()));
    assert_eq!(named(&seen[0]["frames"])[0], "read_at");
}

#[test]
fn a_hang_shows_the_holder_of_the_lock_and_ends_the_program() {
    let program = Program::of_c(FAILURES);
    let (call, _directory) = without_server(&[
        "--timeout",
        "2s",
        "--",
        "sh",
        "-c",
        "\"$0\" deadlock | cat; exit 0",
        text(&program.path),
    ]);
    let printed = call.fails_with(124);
    let (waiter, holder) = printed.split_once("It waits for thread").unwrap_or_else(|| panic!("{printed}"));
    assert!(waiter.contains("inquest: crasher hung") && waiter.contains("    post ("), "{printed}");
    assert!(holder.contains("auditor") && holder.contains("    audit ("), "{printed}");
}

#[test]
fn a_hung_interpreter_gives_the_stacks_of_its_own_language() {
    let python = run(Command::new("python3").args(["-c", "import sys; print(sys.executable, end='')"]));
    let script = "import threading\ndef fetch(): threading.Event().wait()\n\
                  threading.Thread(target=fetch, daemon=True).start()\ndef settle(): fetch()\nsettle()";
    let (ran, seen) = failures(&["--timeout", "2s", "--", &python, "-c", script]);
    assert_eq!((ran.code, &seen[0]["reportKind"]), (Some(124), &"hang".into()));
    assert!(named(&seen[0]["frames"]).contains(&"settle"), "{ran:?}");

    let directory = tempfile::tempdir().unwrap();
    let source =
        "class Stuck { public static void main(String[] a) throws Exception { Thread.sleep(999999); } }";
    fs::write(directory.path().join("Stuck.java"), source).unwrap();
    run(Command::new("javac").arg("Stuck.java").current_dir(&directory));
    let (ran, seen) = failures(&["--timeout", "4s", "--", "java", "-cp", text(directory.path()), "Stuck"]);
    assert_eq!((ran.code, &seen[0]["format"]), (Some(124), &"java".into()), "{ran:?}");
    assert!(named(&seen[0]["frames"]).contains(&"Stuck.main"), "{ran:?}");
}

#[test]
fn a_report_that_cannot_be_sent_is_stored_and_a_known_crash_is_only_counted() {
    let (program, mut server) = (Program::of_c(NULL_WRITE), Server::up(&[]));
    let directory = tempfile::tempdir().unwrap();
    let crash = |server: &Server| {
        let call = server.client(["run", "--version", "1.1", "--", text(&program.path)]);
        call.env("INQUEST_UNSENT", directory.path()).env("API_TOKEN", "correct-horse").run()
    };
    server.processes[0].kill();
    let printed = crash(&server).stderr;
    assert!(printed.contains("crasher crashed: SIGSEGV") && printed.contains("    store ("), "{printed}");
    let kept = printed.split_once("Send it with: inquest report ").unwrap().1.trim();
    assert!(!String::from_utf8_lossy(&fs::read(kept).unwrap()).contains("correct-horse"));

    server.processes[0].restart();
    server.client(["report", kept]).text();
    let mut count = 1;
    while !crash(&server).stderr.contains("inquest: counted") {
        count += 1;
        assert!(count < 50, "the label never became enough");
    }
    server.await_json(&["buckets", "list"], |list| buckets(list) == [("SIGSEGV in store", count + 1)]);
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
}

#[test]
fn a_full_dump_is_sent_only_if_it_is_asked_for_and_allowed_and_a_solution_is_shown() {
    let source = "#include <stdlib.h>\nchar *volatile heap;\nint main(void) { heap = malloc(1 << 20);\n\
                  for (int i = 0; i < 26; i++) heap[5000 + i] = 'a' + i;\nreturn *(volatile int *)8; }";
    let (program, server, directory) = (Program::of_c(source), Server::up(&[]), tempfile::tempdir().unwrap());
    let crash_until = |options: &[&str], wanted: &str| {
        let call =
            || server.client(["run"].iter().chain(options)).arg(&program.path).dir(&directory).run().stderr;
        std::iter::repeat_with(call).take(50).find(|printed| printed.contains(wanted)).expect(wanted)
    };
    assert!(!crash_until(&["--allow-dump"], "stored as").contains("full dump"));
    let list = server.await_json(&["buckets", "list"], |list| buckets(list).len() == 1);
    let id = list["buckets"][0]["id"].as_str().unwrap();
    server.client(["buckets", "solution", id, "Update to 1.2."]).text();
    server.client(["buckets", "request", id, "--full-dump"]).text();
    assert!(crash_until(&[], "it needs --allow-dump").contains("Update to 1.2."));
    crash_until(&["--allow-dump"], "Also sent, on request: a full dump");

    let blob = |samples: &Value| {
        let all = samples["samples"].as_array().unwrap().iter();
        all.filter_map(|sample| sample["report"]["attachments"][0]["blob"]["name"].as_str())
            .map(str::to_owned)
            .next()
    };
    let name =
        blob(&server.await_json(&["buckets", "samples", id], |samples| blob(samples).is_some())).unwrap();
    let dump = directory.path().join("full.dmp");
    server.client(["blobs", "download", &name, "--out"]).arg(&dump).text();
    assert!(memchr::memmem::find(&fs::read(&dump).unwrap(), b"abcdefghijklmnopqrstuvwxyz").is_some());
    assert_eq!(named(&inquest(["analyze"]).arg(&dump).json()["frames"]), ["main"]);
}

#[test]
fn a_failed_assertion_is_the_message_of_its_dump() {
    let program = Program::of_c("#include <assert.h>\nint main(int count) { assert(count == 7); }\n");
    let server = Server::up(&[]);
    let printed = server.client(["run", "--", text(&program.path)]).run().stderr;
    assert!(printed.contains("crashed: SIGABRT: Assertion `count == 7' failed."), "{printed}");
    let list = server.await_json(&["buckets", "list"], |list| buckets(list).len() == 1);
    let id = list["buckets"][0]["id"].as_str().unwrap().to_owned();
    assert!(server.client(["buckets", "show", &id]).text().contains("Assertion `count == 7' failed."));
}

#[test]
fn as_process_1_of_a_container_it_exits_with_the_status_that_stands_for_the_signal() {
    let directory = tempfile::tempdir().unwrap();
    let namespaces = ["--user", "--map-root-user", "--pid", "--fork", "--mount-proc"];
    let call = inquest_tests::tool("unshare", namespaces).args([
        "inquest",
        "run",
        "--",
        "sh",
        "-c",
        "kill -TERM $$",
    ]);
    let output = call.env("INQUEST_UNSENT", directory.path()).env("INQUEST_DATA", directory.path()).run();
    assert_eq!(output.code, Some(128 + 15), "{output:#?}");
}
