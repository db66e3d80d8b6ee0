//! Traces that the installed compilers, debugger and runtimes print.

use std::path::Path;
use std::process::Command;

use inquest_stacktrace::{Role, Trace, parse_all};

const FAULTS: &str = "#include <stdlib.h>
// The first letter of the last argument picks the fault.
int fault(int which) {
    char *volatile bytes = malloc(4);
    if (which == 'f') { free(bytes); return bytes[0]; }
    if (which == 'z') return 10 / (which - 'z');
    if (which == 'u' && bytes[0]) return 1;
    if (which == 'a') abort();
    return 0;
}
int main(int count, char **words) { return fault(words[count - 1][0]); }
";

/// Runs a command in `folder`, and gives all that it printed.
fn run(folder: &Path, command: &[&str]) -> String {
    let output = Command::new(command[0])
        .args(&command[1..])
        .current_dir(folder)
        .env("UBSAN_OPTIONS", "print_stacktrace=1:halt_on_error=1")
        .output()
        .unwrap_or_else(|error| panic!("cannot run {}: {error}", command[0]));
    format!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr))
}

fn folder_with(name: &str, source: &str) -> tempfile::TempDir {
    let folder = tempfile::Builder::new().prefix("my shop (old) ").tempdir().unwrap();
    std::fs::write(folder.path().join(name), source).unwrap();
    folder
}

/// Checks that `text` is one trace of this kind, whose innermost frame in `file` is the one given.
#[track_caller]
fn check(text: &str, kind: &str, file: &str, function: &str, line: u32) -> Trace {
    let mut traces = parse_all(text).unwrap_or_else(|error| panic!("{error} in:\n{text}"));
    assert_eq!(traces.len(), 1, "in:\n{text}");
    let trace = traces.remove(0);
    let frame = trace.frames.iter().find(|frame| frame.file.ends_with(file));
    let found = frame.map(|frame| (trace.kind.as_str(), frame.function.as_str(), frame.line));
    assert_eq!(found, Some((kind, function, Some(line))), "in:\n{text}");
    trace
}

#[test]
fn sanitizers_of_gcc_and_clang() {
    let folder = folder_with("faults.c", FAULTS);
    let crash = |compiler: &str, sanitizer: &str, fault: &str| {
        let flag = format!("-fsanitize={sanitizer}");
        assert_eq!(run(folder.path(), &[compiler, "-g", "-w", &flag, "faults.c", "-o", "faults"]), "");
        run(folder.path(), &["./faults", fault])
    };
    for compiler in ["gcc", "clang-19"] {
        let trace = check(&crash(compiler, "address", "f"), "heap-use-after-free", "faults.c", "fault", 5);
        assert_eq!(
            trace.related.iter().map(|stack| stack.role).collect::<Vec<_>>(),
            [Role::Freed, Role::Allocated]
        );
        check(&run(folder.path(), &["./faults", "z"]), "SIGFPE", "faults.c", "fault", 6);
        check(&crash(compiler, "undefined", "z"), "division-by-zero", "faults.c", "fault", 6);
    }
    check(&crash("gcc", "leak", "l"), "memory-leak", "faults.c", "fault", 4);
    check(&crash("clang-19", "memory", "u"), "use-of-uninitialized-value", "faults.c", "fault", 7);
}

#[test]
fn thread_sanitizer() {
    let source = "#include <pthread.h>
int shared;
void *bump(void *unused) { shared++; return unused; }
int main(void) { pthread_t a, b; pthread_create(&a, 0, bump, 0); pthread_create(&b, 0, bump, 0);
    pthread_join(a, 0); pthread_join(b, 0); }
";
    let folder = folder_with("race.c", source);
    assert_eq!(run(folder.path(), &["clang-19", "-g", "-fsanitize=thread", "race.c", "-o", "race"]), "");
    // Two accesses in the same instant can go unseen, so the program gets several tries.
    let report = (0..20).map(|_| run(folder.path(), &["./race"])).find(|text| !text.is_empty()).unwrap();
    check(&report, "data-race", "race.c", "bump", 3);
}

#[test]
fn gdb_backtraces() {
    let folder = folder_with("faults.c", FAULTS);
    assert_eq!(run(folder.path(), &["gcc", "-g", "-w", "faults.c", "-o", "faults"]), "");
    for command in ["bt", "bt full", "thread apply all bt"] {
        let gdb = ["gdb", "-nx", "-batch", "-ex", "set width 60", "-ex", "run a", "-ex", command, "./faults"];
        let trace = check(&run(folder.path(), &gdb), "SIGABRT", "faults.c", "fault", 8);
        assert_eq!(trace.frames.last().unwrap().function, "main");
    }
}

#[test]
fn python_chains_groups_and_dumps() {
    let source = "import os, sys
def price(): return {}['pear']
def chained():
    try: price()
    except KeyError as error: raise ValueError('two\\nlines') from error
def caught():
    try: chained()
    except ValueError as error: return error
def grouped(): raise ExceptionGroup('all', [ExceptionGroup('some', [caught()]), TypeError('bare')])
def aborted(): os.abort()
globals()[sys.argv[1]]()
";
    let folder = folder_with("shop.py", source);
    let python = |case| run(folder.path(), &["python3", "-X", "faulthandler", "shop.py", case]);
    check(&python("chained"), "KeyError", "shop.py", "price", 2);
    check(&python("grouped"), "KeyError", "shop.py", "price", 2);
    check(&python("aborted"), "SIGABRT", "shop.py", "aborted", 10);
    let logged: String = python("grouped").lines().map(|line| format!("web-1  | {line}\n")).collect();
    check(&logged, "KeyError", "shop.py", "price", 2);
}

#[test]
fn java_causes_and_suppressed_exceptions() {
    let source = r#"public class Shop {
    static int price(String text) { return Integer.parseInt(text); }
    public static void main(String[] words) throws Exception {
        try (AutoCloseable till = () -> { throw new Error("jam", new IllegalStateException()); }) {
            try { price("pear"); } catch (RuntimeException e) { throw new Exception("two\nlines", e); }
        }
    }
}"#;
    let folder = folder_with("Shop.java", source);
    let text = run(folder.path(), &["java", "Shop.java"]);
    let trace = check(&text, "java.lang.NumberFormatException", "Shop.java", "Shop.price", 2);
    assert_eq!(trace.frames[0].module, "java.base");
}
