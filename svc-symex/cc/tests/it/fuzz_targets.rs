//! Programs that have libFuzzer's entry point and no `main`.

use inquest_symex_runner::{Input, Outcome, Stream};

use crate::project::{COMPILER, Project, args, line_of, predict, sources, stdin, succeed, text};

const TARGET: &str = r#"#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
static int starts;
#ifdef __cplusplus
#include <string>
static const std::string greeting = "size";
#define GREETING greeting.c_str()
extern "C" {
#else
#define GREETING "size"
#endif
int LLVMFuzzerInitialize(int *count, char ***words) {
    starts += GREETING[0] == 's' && (*words)[*count] == NULL;
    return 0;
}
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (starts != 1) abort();
    printf("%s %zu\n", GREETING, size);
    if (size == 7) return 0;
    if (data[0] == '!') return data[size];
    return 0;
}
#ifdef __cplusplus
}
#endif
"#;

#[test]
fn the_input_and_its_length_are_traced_and_an_overrun_is_seen() {
    for name in ["target.c", "target.cc"] {
        let project = Project::new(&[(name, TARGET)]);
        project.cc(&["-fsanitize=fuzzer-no-link,address", "-c", name]);
        project.cc(&["-fsanitize=address,fuzzer", "target.o"]);
        let mut built = project.runner("a.out");
        let program = built.runner.program().clone();
        assert!(program.is_fuzz_target());
        assert!(program.files.iter().all(|file| !file.name.contains("fuzzer_main")));

        for input in [stdin("abc"), stdin([b'a'; 5000])] {
            let trace = built.trace(&input);
            let [length, byte] =
                ["size == 7", "'!'"].map(|it| built.condition_on(&trace, line_of(TARGET, it)));
            assert_eq!([&input, &stdin("1234567")].map(|input| predict(&trace, length, input)), [0, 1]);
            assert_eq!(sources(&trace, byte), [(Stream::Stdin, 0)].into());
        }
        for input in [stdin("!"), stdin(""), stdin([b'!'; 4096])] {
            let crash = built.crash(&input);
            assert_eq!(crash.kind, "heap-buffer-overflow");
            assert_eq!(
                Vec::from_iter(crash.frames.iter().map(|it| &it.function)),
                ["LLVMFuzzerTestOneInput"]
            );
        }
        assert_eq!(built.run(&Input { stdin: b"a".into(), ..args(&["no such file"]) }), Outcome::Exited(0));
    }
}

#[test]
fn by_hand_it_runs_the_files_that_it_is_given() {
    let project = Project::new(&[("target.c", TARGET), ("one", "1"), ("corpus/deep/two", "22")]);
    project.cc(&["target.c"]);
    let run = |args: &[&str]| project.command(project.path("a.out")).args(args).output().unwrap();
    assert_eq!(text(&run(&["-runs=0", "one", "corpus"]).stdout), "size 1\nsize 2\n");
    assert_eq!(text(&succeed(project.command("sh").args(["-c", "echo abc | ./a.out"])).stdout), "size 4\n");
    let missing = run(&["three"]);
    assert!(missing.status.code() == Some(1) && text(&missing.stderr).starts_with("three: No such file"));
}

#[test]
fn a_main_of_the_programs_own_is_kept() {
    let project = Project::new(&[("target.c", TARGET), ("tool.c", "int main(void) { return 0; }")]);
    project.cc(&["-c", "target.c", "tool.c"]);
    succeed(project.command("ar").args(["rcs", "liball.a", "target.o", "tool.o"]));
    for (words, is_fuzz_target) in [
        (&["target.o", "tool.o", "-fsanitize=fuzzer"][..], false),
        (&["target.o", "-L.", "-lall"], false),
        (&["-L.", "-lall", "-lFuzzingEngine"], true),
        (&["liball.a", "/usr/lib/libFuzzingEngine.a"], true),
    ] {
        project.cc(words);
        let program = inquest_symex_runner::Program::load(&project.path("a.out")).unwrap();
        assert_eq!(program.is_fuzz_target(), is_fuzz_target, "{words:?}");
    }
    std::fs::write(project.path("tool.c"), "int neither;").unwrap();
    let refusal = text(&project.command(COMPILER).arg("tool.c").output().unwrap().stderr);
    assert!(refusal.contains("main") && !refusal.contains("Fuzzer"), "{refusal}");
}
