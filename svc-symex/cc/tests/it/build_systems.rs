//! Tests projects that are configured and built unchanged, with only the compiler replaced.

use inquest_symex_runner::{Outcome, Stream};

use crate::project::{COMPILER, Project, line_of, sources, stdin, succeed, text};

const SHARE: &str = "#include <math.h>
int share(int people) {
    if (people == 'q') return (int)sqrt(people);
    return 100 / (people - '0');
}";

#[test]
fn autoconf_and_libtool_give_a_program_that_is_traced_into_its_library() {
    let configure = r#"
AC_INIT([share], [1])
AM_INIT_AUTOMAKE([foreign no-dependencies])
AC_PROG_CC
LT_INIT([disable-static])
AC_SEARCH_LIBS([sqrt], [m])
AC_CHECK_FUNCS([strndup no_such_function])
CFLAGS="$CFLAGS -fipa-pta"
AC_COMPILE_IFELSE([AC_LANG_PROGRAM()], [AC_MSG_ERROR([a test must get clang's own answer])])
CFLAGS="-O2 -Werror"
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
"#;
    let makefile = "
lib_LTLIBRARIES = libshare.la
libshare_la_SOURCES = share.c
libshare_la_LDFLAGS = -no-undefined -version-info 1:0:0 -export-symbols-regex '^share'
bin_PROGRAMS = app
app_LDADD = libshare.la
";
    let main = "#include <stdio.h>
#if !HAVE_STRNDUP || HAVE_NO_SUCH_FUNCTION
#error configure was misled
#endif
int share(int people);
int main(void) { return printf(\"%d\", share(getchar())) < 0; }";
    let project = Project::new(&[
        ("configure.ac", configure),
        ("Makefile.am", makefile),
        ("app.c", main),
        ("share.c", SHARE),
    ]);
    let script = "autoreconf -i && ./configure && make && echo && printf 4 | ./app";
    let built = succeed(project.command("sh").args(["-c", script]).env("CC", COMPILER));
    assert!(text(&built.stdout).ends_with("\n25"));
    assert!(std::fs::read(project.path("app")).unwrap().starts_with(b"#!"));

    let mut built = project.runner("app");
    let trace = built.trace(&stdin("4"));
    assert_eq!(
        sources(&trace, built.condition_on(&trace, line_of(SHARE, "'q'"))),
        [(Stream::Stdin, 0)].into()
    );
    let crash = built.crash(&stdin("0"));
    assert_eq!((&*crash.kind, &*crash.frames[0].function), ("SIGFPE", "share"));
}

#[test]
fn cmake_builds_c_and_cpp_with_the_one_name_of_the_compiler() {
    let lists = "
cmake_minimum_required(VERSION 3.16)
project(shop C CXX ASM)
include(CheckCCompilerFlag)
check_c_compiler_flag(-Wlogical-op HAS_WARNING_OF_GCC)
if(HAS_WARNING_OF_GCC)
  message(FATAL_ERROR \"a test must get clang's own answer\")
endif()
add_compile_options(-Werror -flto)
add_library(share STATIC share.c marker.S)
add_library(till SHARED till.cc)
target_precompile_headers(till PRIVATE <stdexcept> <string>)
add_executable(app main.cc extra.c)
target_link_libraries(app till share)
";
    let till = "std::string label(\"till\");
int price(int item) {
    if (item == 'x') throw std::runtime_error(label);
    return item;
}";
    let main = r#"#include <cstdio>
#include <stdexcept>
#include <string>
extern "C" int share(int);
extern std::string label;
int price(int);
static const std::string copy = label;
int main() {
    try {
        return share(price(std::getchar()));
    } catch (const std::exception &error) {
        return copy == error.what() ? 7 : 8;
    }
}"#;
    let project = Project::new(&[
        ("CMakeLists.txt", lists),
        ("share.c", SHARE),
        ("marker.S", "#define EMPTY \"\"\n.section .note.GNU-stack,EMPTY,%progbits\n"),
        ("extra.c", "int extra;"),
        ("till.cc", till),
        ("main.cc", main),
    ]);
    let script = "cmake -B out -DCMAKE_BUILD_TYPE=RelWithDebInfo && cmake --build out";
    succeed(project.command("sh").args(["-c", script]).env("CC", COMPILER).env("CXX", COMPILER));

    let mut built = project.runner("out/app");
    let trace = built.trace(&stdin("x"));
    assert_eq!(trace.outcome, Outcome::Exited(7));
    assert_eq!(
        sources(&trace, built.condition_on(&trace, line_of(till, "'x'"))),
        [(Stream::Stdin, 0)].into()
    );
    assert_eq!(built.crash(&stdin("0")).kind, "SIGFPE");
}

#[test]
fn code_and_options_that_were_written_for_gcc_are_accepted() {
    let old = "main(count, words, variables) char **words, **variables; {
    char *text = strchr(variables[0], '=');
    return atoi(words[count - 1]) + (text != 0);
}";
    let project = Project::new(&[("old.c", old), ("fast.h", "#include <string.h>")]);
    let options =
        ["-O2", "-Wall", "-Werror", "-Wlogical-op", "-fconserve-stack", "-fno-ipa-sra", "-Wl,-O1,-s"];
    project.cc(&[&options[..], &["fast.h", "-o", "fast.h.gch"]].concat());
    let warnings = text(&project.cc(&[&options[..], &["-include", "fast.h", "old.c"]].concat()).stderr);
    assert_eq!(warnings.matches("\"-fconserve-stack\", so it is ignored").count(), 1, "{warnings}");
    for refused in ["-Werror=implicit-int", "--no-such-option"] {
        assert!(!project.command(COMPILER).args([refused, "-c", "old.c"]).output().unwrap().status.success());
    }
    let trace = project.runner("a.out").trace(&crate::project::args(&["41"]));
    assert_eq!(trace.outcome, Outcome::Exited(42));
}
