//! Tests that runs which share a process do not affect each other.

use std::time::Duration;

use inquest_symex_runner::{Input, Outcome};

use crate::project::{Built, OPTIMISED, PLAIN, SANITISED, args, build, line_of, stdin};

/// A program that exits with a status below 100 unless its state is that of a new process. It then changes the state
/// that its input selects.
const STATE_CHANGER: &str = r#"
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
static int global = 5, *volatile nowhere;
static char large[1 << 20];
static _Thread_local int local;
static void ignore(int signal) {}
static void *work(void *unused) { global++; return 0; }
static int check(void) {
    struct sigaction action;
    struct rlimit files;
    struct stat status;
    sigset_t mask;
    sigaction(SIGUSR1, 0, &action);
    sigprocmask(0, 0, &mask);
    getrlimit(RLIMIT_NOFILE, &files);
    if (global != 5 || local || large[0] || large[700000] || getenv("SET")) return 1;
    if (action.sa_handler != SIG_DFL || sigismember(&mask, SIGUSR2)) return 2;
    if (fcntl(0, F_GETFD) || fcntl(1, F_GETFD) || fcntl(3, F_GETFD) != -1) return 3;
    if (access("litter", F_OK) == 0 || stat("A", &status) || status.st_size != 2) return 4;
    if (umask(022) == 0777 || files.rlim_cur == 99) return 5;
    return fegetround() != FE_TONEAREST ? 6 : 0;
}
int main(void) {
    int failed = check(), choice = getchar();
    if (failed) return failed;
    sigset_t mask;
    pthread_t thread;
    char *heap;
    switch (choice) {
    case 'g': global++; local++; setenv("SET", "1", 1); break;
    case 'b': read(open("/dev/urandom", O_RDONLY), large + 699000, 9000); memset(large, 1, sizeof large); break;
    case 'h': for (int size = 1; size < 200000; size *= 3) memset(malloc(size), 1, size); break;
    case 'm': heap = mmap(0, 1 << 22, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); heap[0] = 1; break;
    case 's': signal(SIGUSR1, ignore); sigfillset(&mask); sigprocmask(SIG_BLOCK, &mask, 0); break;
    case 'd': fclose(stdin); dup2(open("A", O_RDONLY), 9); open("A", O_RDONLY); close(1); break;
    case 'f': mkdir("litter", 0700); write(open("A", O_WRONLY | O_APPEND), "x", 1); chdir("litter"); break;
    case 'u': umask(0777); fesetround(FE_UPWARD); break;
    case 'x': _exit(120);
    case '.': return 101;
    case 'n': global++; return *nowhere;
    case 'a': global++; abort();
    case 'F': global++; if (fork() == 0) _exit(1); wait(0); break;
    case 'T': pthread_create(&thread, 0, work, 0); pthread_join(thread, 0); return 100 + global;
    case 'A': fcntl(0, F_SETFL, O_APPEND); fcntl(0, F_ADD_SEALS, F_SEAL_WRITE); break;
    case 'z': usleep(300000); break;
    case 'L': setrlimit(RLIMIT_NOFILE, &(struct rlimit){99, 99}); break;
    case 'S': signal(SIGUSR1, ignore); raise(SIGUSR1); break;
    case 'E': execl("/bin/true", "true", NULL);
    }
    return 100;
}"#;

fn with_file(choice: char) -> Input {
    Input { file: Some(b"ab".to_vec()), ..stdin(choice.to_string()) }
}

/// Checks that a run in a reused process behaves like a run in a new process, and returns whether the process was
/// restored.
fn is_rewound(built: &mut Built, input: &Input) -> bool {
    let (outcome, hits) = (built.run(input), built.runner.hits().to_vec());
    let before = built.runner.restored_runs();
    assert_eq!(built.runner.run_reusing_process(input).unwrap(), outcome, "{input:?}");
    assert_eq!(built.runner.hits(), hits, "{input:?}");
    built.runner.restored_runs() > before
}

#[test]
fn a_run_finds_nothing_that_the_one_before_changed() {
    for flags in [PLAIN, OPTIMISED, SANITISED] {
        let mut built = build(STATE_CHANGER, flags);
        built.runner.set_processor_time(Duration::from_millis(250));
        assert_eq!(built.run(&with_file('.')), Outcome::Exited(101));
        for choice in "gbhmsdfuxnazFTALSEgbhna".chars() {
            let is_undone = is_rewound(&mut built, &with_file(choice));
            assert_eq!(is_undone, choice.is_lowercase(), "{choice} with {flags:?}");
            assert_eq!(built.run(&with_file('.')), Outcome::Exited(101));
            assert!(is_rewound(&mut built, &with_file('.')), "after {choice} with {flags:?}");
        }
    }
}

#[test]
fn pages_stay_right_when_they_are_protected_again() {
    let mut built = build(STATE_CHANGER, PLAIN);
    for round in 0..1500 {
        let choice = if round % 300 == 20 { 'b' } else { 'g' };
        assert_eq!(
            built.runner.run_reusing_process(&with_file(choice)).unwrap(),
            Outcome::Exited(100),
            "{round}"
        );
    }
    assert_eq!(built.runner.restored_runs(), 1500);
}

#[test]
fn the_sanitizer_sees_the_same_errors_after_many_runs() {
    let source = r#"
int main(int count, char **words) {
    char local[4], *heap = malloc(4);
    if (words[1][0] == 'u') free(heap);
    strcpy(words[1][0] == 's' ? local : heap, words[1]);
}"#;
    let mut built = build(source, SANITISED);
    for word in ["ok", "hello", "ok", "stack", "s", "u", "ok"].repeat(3) {
        assert!(is_rewound(&mut built, &args(&[word])), "{word}");
        let before = built.runner.restored_runs();
        built.runner.trace(&args(&[word])).unwrap();
        assert_eq!(built.runner.restored_runs(), before + 1, "tracing {word}");
        assert_eq!(matches!(built.run(&args(&[word])), Outcome::Failed(_)), word.len() > 2 || word == "u");
    }
}

const STUCK: &str = r#"
volatile int spins;
void step(void) { spins++; }
void spin(void) { for (;;) { for (int round = 0; round < 3; round++) spins++; step(); } }
int main(void) {
    int ends[2];
    switch (getchar()) {
    case 'l': spin();
    case 'w': for (;;) write(1, "y", 1);
    case 's': sleep(1000); break;
    case 'p': pipe(ends); read(ends[0], ends, 1); break;
    }
}"#;

#[test]
fn a_run_that_takes_too_long_ends_and_the_next_one_works() {
    let mut built = build(STUCK, PLAIN);
    built.runner.set_processor_time(Duration::from_millis(20));
    for (choice, timeout, is_kept) in
        [("l", 30_000, true), ("w", 30_000, true), ("s", 30_000, true), ("p", 100, false)]
    {
        let before = built.runner.restored_runs();
        built.runner.set_timeout(Duration::from_millis(timeout));
        assert_eq!(built.runner.run_reusing_process(&stdin(choice)).unwrap(), Outcome::TimedOut, "{choice}");
        assert_eq!(built.runner.restored_runs() > before, is_kept, "{choice}");
        built.runner.set_timeout(Duration::from_secs(30));
        assert!(is_rewound(&mut built, &stdin("")), "after {choice}");
    }
}

#[test]
fn a_hang_is_located_in_the_function_that_contains_its_loop() {
    let mut built = build(STUCK, PLAIN);
    built.runner.set_timeout(Duration::from_secs(2));
    let (outcome, frames) = built.runner.run_locating_hang(&stdin("l")).unwrap();
    let locations: Vec<_> = frames.iter().map(|frame| (frame.function.as_str(), frame.line)).collect();
    assert_eq!(outcome, Outcome::TimedOut);
    assert_eq!(
        locations,
        [("spin", Some(line_of(STUCK, "void spin"))), ("main", Some(line_of(STUCK, "'l'")))]
    );
    assert_eq!(built.runner.run_locating_hang(&stdin("")).unwrap(), (Outcome::Exited(0), Vec::new()));
}

#[test]
fn the_program_owns_its_file_and_a_new_mode_does_not_stay() {
    let source = r#"
#include <sys/stat.h>
int main(void) {
    struct stat status;
    return stat("A", &status) || !(status.st_mode & S_IWUSR) || chmod("A", 0400);
}"#;
    let mut built = build(source, PLAIN);
    for _ in 0..2 {
        assert_eq!(built.runner.run_reusing_process(&with_file('.')).unwrap(), Outcome::Exited(0));
    }
}
