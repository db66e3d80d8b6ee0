//! Tests how crashes, sanitizer errors and misbehaving runs are reported.

use std::time::Duration;

use inquest_symex_runner::{Input, MAX_INPUT_BYTES, Outcome, RunError};

use crate::project::{OPTIMISED, PLAIN, SANITISED, args, build, line_of, stdin};

const FAULTS: &str = r#"
int *volatile nowhere;
void (*volatile no_function)(void);
volatile int zero;
static inline __attribute__((always_inline)) int peek(void) {
    return *nowhere + 1;
}
__attribute__((noinline)) int recurse(int depth) { volatile int keep = depth; return recurse(depth + 1) + keep; }
__attribute__((noinline)) int fail(int how) {
    if (how == 'n') return peek();
    if (how == 'd') return how / zero;
    if (how == 'l') return strlen((char *)nowhere);
    if (how == 'c') no_function();
    if (how == 't') __builtin_trap();
    if (how == 'r') return recurse(0);
    assert(how != 'a');
    return 7;
}
int main(void) {
    return fail(getchar());
}"#;

#[test]
fn a_crash_has_its_kind_and_its_frames() {
    for flags in [PLAIN, OPTIMISED, SANITISED] {
        let mut built = build(FAULTS, flags);
        let main = ("main", "fail(getchar");
        let cases: [(_, _, &[_]); 6] = [
            ("n", "SIGSEGV", &[("peek", "*nowhere + 1"), ("fail", "'n'"), main]),
            ("d", "SIGFPE", &[("fail", "'d'"), main]),
            ("l", "SIGSEGV", &[("fail", "'l'"), main]),
            ("c", "SIGSEGV", &[("fail", "'c'"), main]),
            ("t", "SIGILL", &[("fail", "'t'"), main]),
            ("a", "SIGABRT", &[("fail", "'a'"), main]),
        ];
        for (input, kind, frames) in cases {
            let crash = built.crash(&stdin(input));
            let found: Vec<_> =
                crash.frames.iter().map(|it| (it.function.as_str(), it.line.unwrap())).collect();
            let expected: Vec<_> = frames.iter().map(|(name, text)| (*name, line_of(FAULTS, text))).collect();
            assert_eq!((&*crash.kind, found), (kind, expected), "{input} with {flags:?}");
            assert_eq!(crash.frames[0].file, built.project.path("main.c").to_str().unwrap());
        }
        let overflow = built.crash(&stdin("r"));
        assert_eq!((&*overflow.kind, &*overflow.frames[1].function), ("stack-overflow", "recurse"));
        assert_eq!(built.run(&stdin("x")), Outcome::Exited(7));

        let replay = built.runner.replay(&stdin("a")).unwrap();
        assert_eq!(replay.outcome, built.run(&stdin("a")));
        assert!(String::from_utf8_lossy(&replay.stderr).contains("Assertion `how != 'a'' failed"));
        assert_eq!(built.runner.replay(&stdin("c")).unwrap().outcome, built.run(&stdin("c")));
    }
}

#[test]
fn the_sanitizer_names_memory_errors_in_both_bodies() {
    let source = r#"
int table[4];
int main(int count, char **words) {
    char local[4], *heap = malloc(4);
    switch (words[1][0]) {
    case 'h': strcpy(heap, words[1]); break;
    case 's': local[count + 2] = 1; break;
    case 'g': return table[count + 2];
    case 'u': free(heap); return *heap;
    case 'f': free(heap); free(heap); break;
    }
    puts("fine");
}"#;
    let mut built = build(source, SANITISED);
    for (word, name, text) in [
        ("hello", "heap-buffer-overflow", "'h'"),
        ("s", "stack-buffer-overflow", "'s'"),
        ("g", "global-buffer-overflow", "'g'"),
        ("u", "heap-use-after-free", "'u'"),
        ("f", "double-free", "'f'"),
    ] {
        let crash = built.crash(&args(&[word]));
        assert_eq!((crash.kind.as_str(), crash.frames[0].line.unwrap()), (name, line_of(source, text)));
        built.trace(&args(&[word]));
    }
    let report = built.runner.replay(&args(&["hello"])).unwrap().stderr;
    let report = String::from_utf8_lossy(&report);
    let (access, allocation) = report.split_once("allocated by").unwrap();
    assert!(access.contains("AddressSanitizer: heap-buffer-overflow"));
    for (stack, text) in [(access, "'h'"), (allocation, "malloc(4)")] {
        assert!(stack.contains(&format!("main.c:{}\n", line_of(source, text))), "{report}");
    }
    let fine = built.runner.replay(&args(&["hi"])).unwrap();
    assert_eq!(
        (fine.outcome, &fine.stdout[..], &fine.stderr[..]),
        (Outcome::Exited(0), &b"fine\n"[..], &b""[..])
    );
}

#[test]
fn a_misbehaving_run_does_not_affect_the_next_one() {
    let source = r#"
int main(void) {
    switch (getchar()) {
    case 'l': for (;;) {}
    case 'f': if (fork() == 0) pause(); return 1;
    case 'c': if (fork() == 0) abort(); wait(0); return 2;
    case 'k': kill(getppid(), SIGKILL); pause();
    case 'w': fclose(fopen("litter", "w")); return 3;
    }
    return access("litter", F_OK) == 0 || access("A", F_OK) == 0;
}"#;
    let mut built = build(source, &["-includesys/wait.h"]);
    built.runner.set_timeout(Duration::from_millis(100));
    assert_eq!(built.run(&stdin("l")), Outcome::TimedOut);
    built.runner.set_timeout(Duration::from_secs(30));
    let with_file = Input { file: Some(Vec::new()), ..Input::default() };
    for (input, outcome) in [
        (stdin("f"), Outcome::Exited(1)),
        (stdin("c"), Outcome::Exited(2)),
        (stdin("k"), Outcome::Killed(9)),
        (stdin("w"), Outcome::Exited(3)),
        (with_file, Outcome::Exited(1)),
    ] {
        assert_eq!(built.run(&input), outcome, "{input:?}");
        assert_eq!(built.run(&stdin("")), Outcome::Exited(0), "after {input:?}");
    }
    let too_large = built.runner.run(&stdin(vec![0; MAX_INPUT_BYTES + 1]));
    assert!(matches!(too_large, Err(RunError::InputTooLarge { .. })));
}
