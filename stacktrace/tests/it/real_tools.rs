//! Traces that the installed compilers, debugger and runtimes print.

use std::path::Path;
use std::process::Command;

use inquest_stacktrace::{ReportKind, Role, Trace, parse, parse_all};

const FAULTS: &str = "#include <stdlib.h>
// The first letter of the last argument picks the fault.
int fault(int which) {
    char *volatile bytes = malloc(4);
    if (which == 'f') { free(bytes); return bytes[0]; }
    if (which == 'z') return 10 / (which - 'z');
    if (which == 'u' && bytes[0]) return 1;
    if (which == 'a') abort();
    if (which == 'n') return *(volatile int *)0;
    return 0;
}
int main(int count, char **words) { return fault(words[count - 1][0]); }
";

/// Runs a command in `directory`, and returns its standard output and standard error.
pub(crate) fn run(directory: &Path, command: &[&str]) -> String {
    let output = Command::new(command[0])
        .args(&command[1..])
        .current_dir(directory)
        .env("UBSAN_OPTIONS", "print_stacktrace=1:halt_on_error=1")
        .env("GOCACHE", directory.join("go-cache"))
        .output()
        .unwrap_or_else(|error| panic!("cannot run {}: {error}", command[0]));
    format!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr))
}

pub(crate) fn directory_with(name: &str, source: &str) -> tempfile::TempDir {
    let directory = tempfile::Builder::new().prefix("my shop (old) ").tempdir().unwrap();
    std::fs::write(directory.path().join(name), source).unwrap();
    directory
}

/// Checks that `text` is one trace of this kind, whose innermost frame in `file` is the one given.
#[track_caller]
pub(crate) fn check(text: &str, kind: &str, file: &str, function: &str, line: u32) -> Trace {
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
    let directory = directory_with("faults.c", FAULTS);
    let crash = |compiler: &str, sanitizer: &str, fault: &str| {
        let flag = format!("-fsanitize={sanitizer}");
        assert_eq!(run(directory.path(), &[compiler, "-g", "-w", &flag, "faults.c", "-o", "faults"]), "");
        run(directory.path(), &["./faults", fault])
    };
    for compiler in ["gcc", "clang-19"] {
        let trace = check(&crash(compiler, "address", "f"), "heap-use-after-free", "faults.c", "fault", 5);
        assert_eq!(
            trace.related.iter().map(|stack| stack.role).collect::<Vec<_>>(),
            [Role::Freed, Role::Allocated]
        );
        check(&run(directory.path(), &["./faults", "z"]), "SIGFPE", "faults.c", "fault", 6);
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
    let directory = directory_with("race.c", source);
    assert_eq!(run(directory.path(), &["clang-19", "-g", "-fsanitize=thread", "race.c", "-o", "race"]), "");
    // The sanitizer can miss two simultaneous accesses, so the program is run several times.
    let report = (0..20).map(|_| run(directory.path(), &["./race"])).find(|text| !text.is_empty()).unwrap();
    check(&report, "data-race", "race.c", "bump", 3);
}

#[test]
fn gdb_backtraces() {
    let directory = directory_with("faults.c", FAULTS);
    assert_eq!(run(directory.path(), &["gcc", "-g", "-w", "faults.c", "-o", "faults"]), "");
    for command in ["bt", "bt full", "thread apply all bt"] {
        let gdb = ["gdb", "-nx", "-batch", "-ex", "set width 60", "-ex", "run a", "-ex", command, "./faults"];
        let trace = check(&run(directory.path(), &gdb), "SIGABRT", "faults.c", "fault", 8);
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
    let directory = directory_with("shop.py", source);
    let python = |case| run(directory.path(), &["python3", "-X", "faulthandler", "shop.py", case]);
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
    let directory = directory_with("Shop.java", source);
    let text = run(directory.path(), &["java", "Shop.java"]);
    let trace = check(&text, "java.lang.NumberFormatException", "Shop.java", "Shop.price", 2);
    assert_eq!(trace.frames[0].module, "java.base");
}

#[test]
fn valgrind() {
    let directory = directory_with("faults.c", FAULTS);
    assert_eq!(run(directory.path(), &["gcc", "-g", "-w", "faults.c", "-o", "faults"]), "");
    let valgrind = |leaks, fault| run(directory.path(), &["valgrind", "-q", leaks, "./faults", fault]);
    let trace = check(&valgrind("--leak-check=no", "f"), "heap-use-after-free", "faults.c", "fault", 5);
    assert_eq!(trace.related.len(), 2);
    check(&valgrind("--leak-check=no", "n"), "SIGSEGV", "faults.c", "fault", 9);
    check(&valgrind("--leak-check=no", "u"), "use-of-uninitialized-value", "faults.c", "fault", 7);
    check(&valgrind("--leak-check=full", "l"), "memory-leak", "faults.c", "fault", 4);
}

#[test]
fn backtrace_symbols_from_a_signal_handler() {
    let source = "#include <execinfo.h>\n#include <signal.h>\n#include <unistd.h>
static void print(int signal) { void *calls[32]; backtrace_symbols_fd(calls, backtrace(calls, 32), 2); _exit(1); }
namespace shop { int fault(int *where) { return *where; } }
int main() { signal(SIGSEGV, print); return shop::fault(0); }
";
    let directory = directory_with("fault.cc", source);
    for position in ["-pie", "-no-pie"] {
        assert_eq!(run(directory.path(), &["g++", "-rdynamic", position, "fault.cc", "-o", "fault"]), "");
        let trace = parse(&run(directory.path(), &["./fault"])).unwrap();
        let names: Vec<&str> = trace.frames.iter().map(|frame| frame.function.as_str()).collect();
        assert_eq!(names[..4], ["", "__restore_rt", "shop::fault", "main"]);
        assert!(trace.frames[..4].iter().all(|frame| frame.offset.is_some()), "{trace:#?}");
    }
}

#[test]
fn gdb_on_a_deadlock() {
    let source = "#include <pthread.h>\n#include <signal.h>\n#include <unistd.h>
pthread_mutex_t a, b;
void both(pthread_mutex_t *first, pthread_mutex_t *second) {
    pthread_mutex_lock(first);
    while (!second->__data.__owner) usleep(1000);
    pthread_mutex_lock(second);
}
void *pay(void *unused) { both(&a, &b); }
void *refund(void *unused) { both(&b, &a); }
void *watch(void *unused) { while (a.__data.__lock < 2 || b.__data.__lock < 2) usleep(1000); raise(SIGINT); }
int main(void) { pthread_t t; pthread_create(&t, 0, pay, 0); pthread_create(&t, 0, refund, 0);
    pthread_create(&t, 0, watch, 0); pthread_join(t, 0); }
";
    let directory = directory_with("locks.c", source);
    assert_eq!(run(directory.path(), &["gcc", "-g", "-w", "locks.c", "-o", "locks"]), "");
    let commands = ["run", "thread apply all bt", "p a", "p b"].map(|command| ["-ex", command]).concat();
    let text = run(directory.path(), &[&["gdb", "-nx", "-batch", "./locks"], &commands[..]].concat());
    let trace = check(&text, "SIGINT", "locks.c", "both", 8);
    assert_eq!(
        (trace.report_kind, trace.threads.len(), trace.wait_chain().cycle),
        (ReportKind::Hang, 3, Some(2))
    );
}

#[test]
fn jstack_on_a_deadlock() {
    let source = r#"import java.lang.management.*; import java.util.concurrent.*;
public class Shop {
    static Object a = new Object(); static java.util.concurrent.locks.Lock b = new java.util.concurrent.locks.ReentrantLock();
    static Phaser both = new Phaser(2);
    static void pay() { synchronized (a) { both.arriveAndAwaitAdvance(); b.lock(); } }
    static void refund() { b.lock(); both.arriveAndAwaitAdvance(); synchronized (a) { } }
    public static void main(String[] words) throws Exception {
        new Thread(Shop::pay).start(); new Thread(Shop::refund).start();
        var threads = ManagementFactory.getThreadMXBean();
        while (threads.findDeadlockedThreads() == null) Thread.sleep(10);
        new ProcessBuilder("jstack", "-l", "" + ProcessHandle.current().pid()).inheritIO().start().waitFor();
        System.out.println("=CUT=");
        for (var thread : threads.dumpAllThreads(true, true)) System.out.print(thread);
        System.exit(0);
    }
}"#;
    let directory = directory_with("Shop.java", source);
    let text = run(directory.path(), &["java", "Shop.java"]);
    for dump in <[&str; 2]>::from(text.split_once("=CUT=").unwrap()) {
        let trace = check(dump, "", "Shop.java", "Shop.pay", 5);
        assert_eq!(trace.wait_chain().cycle, Some(2), "in:\n{dump}");
        assert_eq!(trace.blockers().next().unwrap().frames[0].function, "Shop.refund");
    }
}

#[test]
fn rust_panics() {
    let source = "fn price(items: &[u8]) -> u8 { *items.first().expect(\"two\\nlines\") }
fn deep(n: u64) -> u64 { deep(n + 1) + 1 }
fn main() { if std::env::args().len() > 1 { deep(0); } price(&[]); }
";
    let directory = directory_with("shop.rs", source);
    let binary = directory.path().join("shop").display().to_string();
    // Compile in the project's directory, so that rustup selects the project's toolchain.
    let compile = ["rustc", "-g", "-Awarnings", "-o", &binary, &format!("{binary}.rs")];
    assert_eq!(run(Path::new("."), &compile), "");
    for (setting, function) in [("0", ""), ("1", "shop::price"), ("full", "shop::price")] {
        let text = run(directory.path(), &["env", &format!("RUST_BACKTRACE={setting}"), "./shop"]);
        assert_eq!(check(&text, "panic", "shop.rs", function, 1).message, "two");
    }
    assert_eq!(parse(&run(directory.path(), &["./shop", "deep"])).unwrap().kind, "stack-overflow");
}

#[test]
fn go_panics_and_dumps() {
    let source = r#"package main
import ("os"; "runtime/debug"; "sync"; "syscall"; "time")
type Till struct{ total int }
func (till *Till) Total() int { return till.total }
func deep(n int) int { return deep(n+1) + 1 }
func relock() { var lock sync.Mutex; lock.Lock(); lock.Lock() }
func main() {
	switch os.Args[1] {
	case "nil": defer func() { panic("second") }(); (*Till)(nil).Total()
	case "deep": debug.SetMaxStack(1 << 20); deep(0)
	case "deadlock": go relock(); select {}
	case "quit": time.AfterFunc(0, func() { syscall.Kill(os.Getpid(), syscall.SIGQUIT) }); time.Sleep(time.Hour)
	}
}"#;
    let directory = directory_with("shop.go", source);
    assert_eq!(run(directory.path(), &["go", "build", "shop.go"]), "");
    let shop = |case| run(directory.path(), &["./shop", case]);
    let trace = parse(&shop("nil")).unwrap();
    assert!(
        trace.message.contains("nil pointer")
            && trace.frames.iter().any(|frame| frame.function == "main.(*Till).Total")
    );
    check(&shop("deep"), "stack-overflow", "shop.go", "main.deep", 5);
    assert_eq!(
        check(&shop("deadlock"), "deadlock", "shop.go", "main.relock", 6).report_kind,
        ReportKind::Hang
    );
    assert_eq!(check(&shop("quit"), "SIGQUIT", "shop.go", "main.main", 12).report_kind, ReportKind::Hang);
}

#[test]
fn node_causes_and_aggregates() {
    let source = "function price(item) { return item.price.net; }
function caught() { try { price({}); } catch (error) { return error; } }
if (process.argv[2] == 'cause') throw new Error('two\\nlines', { cause: caught() });
if (process.argv[2] == 'all') throw new AggregateError([caught(), new RangeError('second')]);
price({});
";
    for name in ["shop.js", "shop.mjs"] {
        let directory = directory_with(name, source);
        for case in ["cause", "all", "plain"] {
            let trace = check(&run(directory.path(), &["node", name, case]), "TypeError", name, "price", 1);
            assert!(trace.frames[0].file.contains("my shop (old)"), "{trace:#?}");
        }
    }
}

#[test]
fn ruby_causes_and_overflows() {
    let source = "def price(items) = items.fetch(:pear)
def total
  [1].each { price({}) }
rescue KeyError
  raise ArgumentError, \"two\\nlines\"
end
def deep(n) = deep(n + 1)
ARGV.empty? ? total : deep(0)
";
    let directory = directory_with("shop.rb", source);
    for (command, kind, method) in [
        (&["ruby", "shop.rb"][..], "KeyError", "fetch"),
        (&["ruby", "shop.rb", "deep"], "SystemStackError", "deep"),
    ] {
        let traces = parse_all(&run(directory.path(), command)).unwrap();
        assert!(
            traces.len() == 1 && traces[0].kind == kind && traces[0].frames[0].function.ends_with(method),
            "{traces:#?}"
        );
    }
}
