//! Programs whose code is in shared libraries.

use inquest_symex_runner::{Outcome, Program};

use crate::project::{COMPILER, Project, stdin, succeed, text};

fn shell(project: &Project, script: &str) -> std::process::Output {
    succeed(project.command("sh").args(["-ec", script]).env("CC", COMPILER))
}

fn function_names(project: &Project, binary: &str) -> Vec<String> {
    Program::load(&project.path(binary)).unwrap().functions.into_iter().map(|it| it.name).collect()
}

#[test]
fn names_bind_as_they_do_when_the_libraries_are_loaded() {
    let base = r#"#include <math.h>
int ready;
int private(void) { return 1; }
int replaced(void) { return 2; }
__attribute__((constructor)) static void start(void) { ready = 3; }
int base_two(double x) { return private() * 100 + replaced() * 10 + (int)cbrt(x); }
__asm__(".symver base_two, base@@V2");"#;
    let upper = r#"extern int ready;
int base(double), archived(void), seen;
__attribute__((visibility("hidden"))) int private(void) { return 4; }
__attribute__((constructor)) static void start(void) { seen = ready; }
int upper(void) { return private() * 100000 + seen * 10000 + archived() * 1000 + base(8); }"#;
    let main = r#"#include <stdio.h>
int upper(void);
int private(void) { return 5; }
int replaced(void) { return 6; }
int main(void) { printf("%d %d", private(), upper()); }"#;
    let project = Project::new(&[
        ("base.c", base),
        ("base.map", "V2 { global: base; ready; replaced; local: *; };"),
        ("upper.c", upper),
        ("part.c", "int archived(void) { return 7; }"),
        ("main.c", main),
    ]);
    let script = "mkdir deep
        $CC -shared -fPIC base.c -Wl,--version-script=base.map,-soname,libbase.so,-z,defs -lm -o deep/libbase.so
        $CC -c -fPIC part.c && ar rcT libpart.a part.o
        $CC -shared -fPIC upper.c -L. -Ldeep -lpart -lbase -Wl,-rpath,'$ORIGIN/deep' -o libupper.so
        INQUEST_SHARED=keep $CC main.c -L. -lupper -Wl,-rpath,'$ORIGIN' -o kept
        $CC main.c -L. -lupper -o whole
        ./kept && rm -r deep libupper.so && echo && ./whole";
    let output = shell(&project, script);
    assert_eq!((&*text(&output.stdout), &*text(&output.stderr)), ("5 437162\n5 437162", ""));
    assert!(function_names(&project, "whole").contains(&"base_two".into()));
    assert!(!function_names(&project, "kept").contains(&"upper".into()));
}

#[test]
fn a_plug_in_shares_the_state_of_a_library_with_the_program() {
    let main = r#"#include <dlfcn.h>
int next(void);
int main(void) { next(); return ((int (*)(void))dlsym(dlopen("./plug.so", RTLD_NOW), "plug"))() != 2; }"#;
    let project = Project::new(&[
        ("count.c", "int next(void) { static int count; return ++count; }"),
        ("plug.c", "int next(void); int plug(void) { return next(); }"),
        ("main.c", main),
    ]);
    let script = "$CC -shared -fPIC count.c -o libcount.so
        $CC -shared -fPIC plug.c ./libcount.so -o plug.so
        $CC main.c ./libcount.so -ldl && ./a.out";
    shell(&project, script);
}

#[test]
fn the_added_sanitizer_reaches_a_library_that_forbids_undefined_symbols() {
    let project = Project::new(&[
        ("pick.c", "static char few[2]; int pick(int at) { return few[at - 'a']; }"),
        ("main.c", "#include <stdio.h>\nint pick(int); int main(void) { return pick(getchar()); }"),
    ]);
    let script = "export INQUEST_SANITIZE=address
        $CC -shared -fPIC -Wl,--no-undefined pick.c -o libpick.so
        $CC main.c -L. -lpick && $CC -static main.c pick.c -o fixed";
    shell(&project, script);
    let crash = project.runner("a.out").crash(&stdin("c"));
    assert_eq!(crash.kind, "global-buffer-overflow");
    assert_eq!(crash.frames[0].function, "pick");
}

#[test]
fn a_library_that_cannot_be_linked_in_stays_shared_and_is_found_in_a_readable_directory() {
    let project = Project::new(&[
        ("odd.c", "int absent(void); int never(void) { return absent(); } int odd(void) { return 9; }"),
        ("main.c", "int odd(void); int main(void) { return odd(); }"),
    ]);
    // The symbol is one that only this library's own link defines.
    let script = "mkdir lib && $CC -shared -fPIC odd.c -Wl,--defsym=absent=odd -o lib/libodd.so
        $CC main.c -Llib -lodd";
    let warning = text(&shell(&project, script).stderr);
    assert!(warning.contains("libodd.so") && warning.contains("build static libraries"), "{warning}");
    assert_eq!(project.runner("a.out").run(&stdin("")), Outcome::Exited(9));
}
