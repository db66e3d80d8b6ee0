//! Tests verification with `--test` and `--input` with each build system for C.

use inquest_tests::inquest;

use super::{Case, assert_explains, write};

/// Legacy code, with an undeclared function, a variable that is defined twice, and an unused variable.
const MAIN: &str = "#include <stdio.h>\nint total;\nint main(void) {\n    int unused;\n    return price(getchar()) < 0;\n}\n";
const PRICE: &str = "#include <stdlib.h>\nint total;\nint price(int code) {\n    char *table = calloc(4, 1);\n    \
                     total = table[code == 'x' ? 3 : 0];\n    free(table);\n    return 0;\n}\n";
const OTHER: &str = "int price(int);\nint main(void) { return price(0); }\n";
const REPORT: &str =
    "==1==ERROR: AddressSanitizer: heap-buffer-overflow on address 0x602000000014 at pc 0x1 bp 0x2 sp 0x3
READ of size 1 at 0x602000000014 thread T0
    #0 0x401000 in price /build/shop/price.c:5:13
    #1 0x402000 in main /build/shop/main.c:5:12
";
const MAKEFILE: &str = "CC = gcc\nCFLAGS = -O2 -Wall -Werror\nall: manual other shop\nmanual:\n\tno-such-formatter\n\
                        shop: main.o price.o\n\t$(CC) -o $@ $^\nother: other.o price.o\n\t$(CC) -o $@ $^\n";
const CMAKE: &str = "cmake_minimum_required(VERSION 2.6)\nproject(shop C)\nadd_definitions(-Wall -Werror)\n\
                     add_custom_target(manual ALL no-such-formatter)\nadd_library(price SHARED price.c)\n\
                     add_executable(other other.c)\ntarget_link_libraries(other price)\n\
                     add_executable(shop main.c)\ntarget_link_libraries(shop price)\n";
const MESON: &str = "project('shop', 'c', default_options: ['werror=true'])\n\
                     executable('other', 'other.c', 'price.c')\nexecutable('shop', 'main.c', 'price.c')\n";
const CONFIGURE_AC: &str =
    "AC_INIT([shop], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n";
const AUTOMAKE: &str =
    "bin_PROGRAMS = other shop\nshop_SOURCES = main.c price.c\nother_SOURCES = other.c price.c\n";
const CONFIGURE_PY: &str = "open('build.ninja', 'w').write('rule cc\\n command = cc $in -o $out\\nbuild shop: cc main.c price.c\\n')\n";

/// Creates a case whose bug only a sanitizer detects.
fn shop(build_files: &[(&str, &str)]) -> Case {
    let files = [&[("main.c", MAIN), ("price.c", PRICE), ("other.c", OTHER)], build_files].concat();
    Case::new(&files).broken_by("price.c", "? 3", "? 4")
}

#[track_caller]
fn check_input(case: &Case) {
    write(case.outside.path(), &[("input", "x")]);
    let call = inquest(["investigate", "-", "--good", "v1", "--budget", "20s", "--input"])
        .arg(case.outside("input"));
    case.verified_by(case.in_clone(call).arg("--out").arg(case.outside("out")).stdin(REPORT));
}

#[track_caller]
fn check(build_files: &[(&str, &str)], program: &str) {
    let case = shop(build_files);
    let log = case.verified_by(case.suspects(&format!("echo x | {program}"), &[]).stdin(REPORT));
    assert!(log.contains("price.c:5"), "{log}");
    check_input(&case);
}

#[test]
fn make() {
    check(&[("Makefile", MAKEFILE)], "./shop");
}

#[test]
fn cmake() {
    check(&[("CMakeLists.txt", CMAKE)], "build/shop");
}

#[test]
fn meson() {
    check(&[("meson.build", MESON)], "build/shop");
}

#[test]
fn autotools() {
    check(&[("configure.ac", CONFIGURE_AC), ("Makefile.am", AUTOMAKE)], "./shop");
}

#[test]
fn a_generated_configure_script_is_reused_until_its_sources_change() {
    let settings = CONFIGURE_AC.replace("AC_PROG_CC", "AC_PROG_CC\nAC_DEFINE([STATUS], [0])");
    let files = [
        ("configure.ac", &*settings),
        ("Makefile.am", "bin_PROGRAMS = shop\n"),
        ("shop.c", "int main(void) { return STATUS; }\n"),
    ];
    let case = Case::new(&files).broken_by("configure.ac", "[0]", "[1]");
    case.verified_by(case.suspects("./shop", &[]));
    let again = case.suspects("test -d autom4te.cache || echo reused; ./shop", &[]);
    assert!(case.verified_by(again).contains("reused"));
}

#[test]
fn a_configure_script_in_python() {
    check(&[("configure.py", CONFIGURE_PY)], "./shop");
}

#[test]
fn each_commit_is_built_with_its_own_build_system() {
    let grammar = "%{\nint yylex(void) { return 0; }\nvoid yyerror(const char *text) {}\n%}\n%%\nstart: ;\n";
    let makefile = "CC = /usr/bin/gcc\nshop: main.o price.o parser.o\n\t$(CC) -o $@ $^\nparser.c: grammar.y\n\tbison -o $@ $<\n";
    let case = shop(&[("Makefile", makefile), ("grammar.y", grammar)]);
    case.repo.git(&["rm", "-q", "Makefile"]);
    case.repo.commit("Move to CMake", &[("CMakeLists.txt", CMAKE)]);
    check_input(&case);
}

#[test]
fn a_library_built_in_the_clone_is_not_used_for_the_commit_under_test() {
    let makefile = "shop: other.c\n\tmkdir -p out\n\t$(CC) -shared -fPIC price.c -o out/libprice.so\n\
                    \t$(CC) other.c -Lout -lprice -o shop\n";
    let files =
        [("Makefile", makefile), ("other.c", OTHER), ("price.c", "int price(int code) { return 0; }\n")];
    let case = Case::new(&files).broken_by("price.c", "return 0", "return 1");
    inquest_tests::tool("make", ["shop"]).dir(case.repo.path()).text();
    case.verified_by(case.suspects("./shop", &[]).env("LD_LIBRARY_PATH", case.repo.path().join("out")));
}

#[test]
fn a_missing_header_is_named() {
    let case = shop(&[("Makefile", "shop: main.c\n\t$(CC) -include vendor/rates.h -o $@ $^\n")]);
    assert_explains(case.suspects("./shop", &[]), "The header `vendor/rates.h` is missing");
}
