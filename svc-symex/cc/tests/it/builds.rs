//! Tests compiler command lines, their errors, and code that is hard to instrument.

use std::process::Output;
use std::sync::Arc;

use inquest_symex_runner::{Callee, LoadError, Outcome, Program, Runner, RunnerConfig, Stream};

use crate::project::{
    COMPILER, FORTIFIED, PLAIN, Project, SANITISED_OPTIMISED, args, build, line_of, sources, stdin, succeed,
    text,
};

const HELLO: &str =
    "#include <stdio.h>\nint main(int count, char **words) { printf(\"%s %s\\n\", WORD, words[count - 1]); }";

fn failure(output: Output) -> String {
    assert_eq!(output.status.code(), Some(1));
    text(&output.stderr)
}

#[test]
fn a_makefile_with_an_archive_builds_unchanged() {
    let makefile = "
CFLAGS = -O2 -g0 -flto -Werror -MMD -MP -Iinclude -ffunction-sections -fdata-sections -ffile-prefix-map=$(CURDIR)=.
app: main.o libparts.a
\t$(CC) $(CFLAGS) -s -Wl,--gc-sections -o $@ main.o -L. -lparts
libparts.a: lib/used.o lib/unused.o
\tar rcs $@ $^
";
    let used = "#include <stdlib.h>\nint pick(int at) {\n    int *few = calloc(2, sizeof *few);\n    return few[at - 'a'];\n}";
    let project = Project::new(&[
        ("Makefile", makefile),
        ("include/parts.h", "int pick(int at);"),
        ("main.c", "#include <stdio.h>\n#include \"parts.h\"\nint main(void) { return pick(getchar()); }"),
        ("lib/used.c", used),
        ("lib/unused.c", "int unused(void) { return 1; }"),
    ]);
    succeed(
        project
            .command("make")
            .arg(format!("CC={COMPILER}"))
            .env("INQUEST_OPT", "0")
            .env("INQUEST_SANITIZE", "address"),
    );
    assert!(text(&std::fs::read(project.path("main.d")).unwrap()).starts_with("main.o: main.c"));

    let mut built = project.runner("app");
    let program = built.runner.program().clone();
    assert!(program.has_address_sanitizer());
    assert_eq!(Vec::from_iter(program.functions.iter().map(|it| &it.name)), ["main", "pick"]);
    assert_eq!([0, 1].map(|file| program.file_path(file)), ["main.c", "lib/used.c"]);
    assert!(program.blocks.iter().any(|block| block.call == Some(Callee::Function(1))));
    let crash = built.crash(&stdin("c"));
    assert_eq!(crash.kind, "heap-buffer-overflow");
    assert_eq!(
        Vec::from_iter(crash.frames.iter().map(|it| (&*it.file, it.line.unwrap()))),
        [("lib/used.c", 4), ("main.c", 3)]
    );
    let trace = built.trace(&stdin("a"));
    assert_eq!((built.records_on(&trace, 4).len(), trace.calls.len()), (1, 0));
}

#[test]
fn the_usual_forms_of_a_command_work() {
    let project = Project::new(&[
        ("hello there.c", HELLO),
        ("extra.txt", "int extra(void) { return 1; }"),
        ("data.c", "int only_data = 3;"),
        ("stub.s", ".section .note.GNU-stack,\"\",@progbits\n"),
        ("options", "\u{feff}-DWORD='\"a b\"'\r\n\"hello there.c\"  \r\n@more\r\n"),
    ]);
    let wide = "\u{feff}-x c extra.txt -x none data.c stub.s\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    std::fs::write(project.path("more"), Vec::from_iter(wide)).unwrap();
    let greeting = |binary| text(&succeed(project.command(project.path(binary)).arg("you")).stdout);
    assert!(text(&project.cc(&["--version"]).stdout).contains("clang version"));
    assert!(text(&project.cc(&["--inquest-toolchain"]).stdout).contains("libllvm=/"));
    assert!(text(&project.cc(&["-E", "-DWORD=42", "hello there.c"]).stdout).contains("\", 42, words"));
    assert_eq!(text(&project.cc(&["-MM", "data.c"]).stdout), "data.o: data.c\n");

    assert_eq!(text(&project.cc(&["@options"]).stderr), "");
    assert_eq!(greeting("a.out"), "a b you\n");
    assert_eq!(text(&project.cc(&["-c", "-std=c99", "@options"]).stderr), "");
    project.cc(&["-r", "hello there.o", "extra.o", "-o", "joined.o"]);
    let padding = "-Wl,-O1 ".repeat(20_000);
    std::fs::write(project.path("long"), format!("joined.o data.o stub.o {padding}")).unwrap();
    project.cc(&["-static", "@long", "-ofixed"]);
    assert_eq!(greeting("fixed"), "a b you\n");

    let config = RunnerConfig { fixed_args: vec![b"set".to_vec()], ..RunnerConfig::default() };
    let mut runner = Runner::start(Arc::new(Program::load(&project.path("fixed")).unwrap()), config).unwrap();
    runner.set_timeout(std::time::Duration::from_secs(30));
    for (input, expected) in [(args(&["x", "y"]), "a b y\n"), (args(&[]), "a b set\n")] {
        assert_eq!(text(&runner.replay(&input).unwrap().stdout), expected);
    }
}

#[test]
fn failures_name_their_cause() {
    let project = Project::new(&[
        ("bad.c", "int main(void) { return missing; }"),
        ("loop", "@loop"),
        ("script", "#!/bin/sh\n"),
    ]);
    let attempt = |args: &[&str], variables: &[(&str, &str)]| {
        failure(
            project
                .command(COMPILER)
                .args(args)
                .env_remove("INQUEST_CLANG")
                .envs(variables.iter().copied())
                .output()
                .unwrap(),
        )
    };
    assert!(
        failure(project.command(COMPILER).args(["-c", "bad.c"]).output().unwrap())
            .contains("undeclared identifier")
    );
    assert!(!project.path("bad.o").exists());
    assert!(attempt(&["bad.c"], &[("PATH", "")]).contains("apt-get install clang-19"));
    assert!(
        attempt(&["bad.c"], &[("INQUEST_CLANG", "/bin/true")]).contains("not a clang of version 18 to 22")
    );
    assert!(
        failure(project.command(COMPILER).arg("bad.c").env("INQUEST_OPT", "fast").output().unwrap())
            .contains("0, 1, 2 or 3")
    );
    assert!(attempt(&["@loop"], &[]).contains("includes itself"));

    assert!(matches!(Program::load("/bin/true".as_ref()), Err(LoadError::NotInstrumented(_))));
    assert!(matches!(Program::load(&project.path("bad.c")), Err(LoadError::NotElf { .. })));
    assert!(matches!(Program::load(&project.path("script")), Err(LoadError::Script(_))));
    assert!(matches!(Program::load(&project.path("")), Err(LoadError::Read { .. })));
}

#[test]
fn a_program_that_cannot_start_or_is_of_another_version_is_refused() {
    let project = Project::new(&[
        ("part.c", "int part(void) { return 0; }"),
        ("main.c", "int part(void); int main(void) { return part(); }"),
    ]);
    project.cc(&["-shared", "-fPIC", "part.c", "-o", "libpart.so"]);
    succeed(project.command(COMPILER).args(["main.c", "-L.", "-lpart"]).env("INQUEST_SHARED", "keep"));
    assert!(matches!(Program::load(&project.path("libpart.so")), Err(LoadError::NoMain(_))));
    let program = Arc::new(Program::load(&project.path("a.out")).unwrap());
    let error = Runner::start(program, RunnerConfig::default()).err().unwrap().to_string();
    assert!(error.contains("before it reached `main`") && error.contains("libpart.so"), "{error}");
    assert!(error.contains("--read-only"), "{error}");

    let mut image = std::fs::read(project.path("a.out")).unwrap();
    let magic = image.windows(4).position(|bytes| bytes == b"INQM").unwrap();
    image[magic + 4] = 0;
    std::fs::write(project.path("old"), image).unwrap();
    assert!(Program::load(&project.path("old")).err().unwrap().to_string().contains("rebuild it"));
}

#[test]
fn unusual_control_flow_survives_the_rewrite() {
    let source = r#"
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
static jmp_buf back;
static int order(const void *a, const void *b) { return *(const char *)a - *(const char *)b; }
static int sum(int count, ...) { va_list rest; va_start(rest, count); int all = 0; while (count--) all += va_arg(rest, int); return all; }
static int jump(int to) { static void *labels[] = {&&even, &&odd}; goto *labels[to & 1]; even: return 10; odd: return 20; }
int down(int count) { if (count <= 0) return 3; __attribute__((musttail)) return down(count - 1); }
static void *work(void *text) { return strchr(text, 'c'); }
int main(void) {
    char text[4] = {0};
    read(0, text, 3);
    qsort(text, 3, 1, order);
    if (!setjmp(back)) longjmp(back, 1);
    int sized[text[0]];
    sized[text[0] - 1] = (long double)text[1] * 2 - (__int128)text[2] * 2;
    pthread_t thread;
    void *found;
    pthread_create(&thread, 0, work, text);
    pthread_join(thread, &found);
    __asm__ volatile("" ::: "memory");
    return sum(4, jump(text[0]), down(text[0]), sized['a' - 1], (int)((char *)found - text));
}"#;
    for flags in [PLAIN, FORTIFIED, SANITISED_OPTIMISED] {
        assert_eq!(
            build(source, flags).trace(&stdin("cab")).outcome,
            Outcome::Exited(20 + 3 - 2 + 2),
            "{flags:?}"
        );
    }
}

#[test]
fn cpp_is_traced_through_exceptions_and_templates() {
    let source = r#"
#include <cstdio>
#include <stdexcept>
#include <vector>
namespace shop {
struct Till {
    __attribute__((noinline)) int price(int item) {
        if (item == 'x') throw std::runtime_error("unknown");
        return 1000 / (item - 'a');
    }
};
}
int main() {
    std::vector<int> items{std::getchar()};
    try {
        if (shop::Till().price(items.at(0)) == 500) std::puts("half");
    } catch (const std::exception &) {
        return 2;
    }
}"#;
    for level in ["-O0", "-O2"] {
        let project = Project::new(&[("main.cc", source)]);
        std::os::unix::fs::symlink(COMPILER, project.path("inquest-c++")).unwrap();
        succeed(project.command(project.path("inquest-c++")).args([level, "main.cc"]));
        let mut built = project.runner("a.out");
        assert_eq!(built.trace(&stdin("x")).outcome, Outcome::Exited(2));
        let trace = built.trace(&stdin("b"));
        assert_eq!(
            sources(&trace, built.condition_on(&trace, line_of(source, "half"))),
            [(Stream::Stdin, 0)].into()
        );
        assert_eq!(built.crash(&stdin("a")).frames[0].function, "shop::Till::price(int)");
    }
}
