//! Adapts a build's compiler options to the needs of an instrumented build.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::arguments::{InputFile, Invocation, Item};
use crate::error::Error;

/// Options that are dropped. Link-time optimisation would leave bitcode in objects, nothing reads libFuzzer's counters,
/// and the other options hide the line tables. Each may be followed by `=` and a value.
const INCOMPATIBLE_OPTIONS: &[&str] = &[
    "-flto",
    "-ffat-lto-objects",
    "-fwhole-program-vtables",
    "-fsanitize-coverage",
    "-gsplit-dwarf",
    "-gz",
    "-s",
];
const INCOMPATIBLE_LINKER_OPTIONS: &[&str] =
    &["-s", "-S", "--strip-all", "--strip-debug", "--compress-debug-sections"];
/// The library that OSS-Fuzz's `$LIB_FUZZING_ENGINE` names when it is not a compiler option.
const FUZZING_ENGINE: &str = "FuzzingEngine";
/// Diagnostics that are errors in clang, but only warnings in the gcc versions that much code was written for.
const DOWNGRADED_ERRORS: &[&str] = &[
    "c++11-narrowing",
    "implicit-function-declaration",
    "implicit-int",
    "incompatible-function-pointer-types",
    "incompatible-pointer-types",
    "int-conversion",
    "register",
    "return-mismatch",
    "return-type",
];
/// The directories in which CMake and Meson put the programs that test a compiler.
const PROBE_DIRECTORIES: &[&str] = &["CMakeScratch", "CMakeTmp", "meson-private"];

pub(crate) fn adapt(invocation: &mut Invocation) -> Result<(), Error> {
    invocation.wants_fuzzer = invocation.items.iter().any(asks_for_fuzzer);
    invocation.items = std::mem::take(&mut invocation.items).into_iter().filter_map(usable_part).collect();
    if !is_probe(invocation) && invocation.inputs().next().is_some() {
        relax_warnings(invocation);
    }
    apply_environment(invocation)
}

/// Whether a configure step is testing what the compiler accepts. Such a test must see clang's unmodified behaviour.
pub(crate) fn is_probe(invocation: &Invocation) -> bool {
    invocation
        .inputs()
        .any(|input| matches!(input.path.to_str(), Some("-" | "/dev/null")) || is_configure_test(input))
}

/// Whether a source is a test program of Autoconf, CMake or Meson.
pub(crate) fn is_configure_test(input: &InputFile) -> bool {
    let path = std::path::absolute(&input.path).unwrap_or_default();
    path.file_stem().is_some_and(|stem| stem == "conftest")
        || path.iter().any(|directory| PROBE_DIRECTORIES.iter().any(|name| directory == *name))
}

fn asks_for_fuzzer(item: &Item) -> bool {
    let has_fuzzer = |list: &OsStr| list.as_bytes().split(|byte| *byte == b',').any(|name| name == b"fuzzer");
    is_fuzzing_engine(item) || item.value_of("-fsanitize=").is_some_and(has_fuzzer)
}

fn is_fuzzing_engine(item: &Item) -> bool {
    match item {
        Item::Input(input) => input.path.ends_with(format!("lib{FUZZING_ENGINE}.a")),
        Item::Option { .. } => item.value_of("-l").is_some_and(|name| name == FUZZING_ENGINE),
    }
}

fn usable_part(item: Item) -> Option<Item> {
    let without = |option: &str, unwanted: &[&str]| {
        let all = item.value_of(option)?.as_bytes().split(|byte| *byte == b',');
        let kept: Vec<_> = all.filter(|word| !is_option_among(word, unwanted)).collect();
        let word = [option.as_bytes(), &kept.join(&b',')].concat();
        Some((!kept.is_empty()).then(|| Item::flag(OsStr::from_bytes(&word))))
    };
    let rest = without("-fsanitize=", &["fuzzer", "fuzzer-no-link"]);
    if let Some(rest) = rest.or_else(|| without("-Wl,", INCOMPATIBLE_LINKER_OPTIONS)) {
        return rest;
    }
    let is_unwanted = is_fuzzing_engine(&item)
        || item.name().is_some_and(|name| is_option_among(name.as_bytes(), INCOMPATIBLE_OPTIONS))
        || item.linker_words().iter().any(|word| is_option_among(word, INCOMPATIBLE_LINKER_OPTIONS));
    (!is_unwanted).then_some(item)
}

fn is_option_among(word: &[u8], names: &[&str]) -> bool {
    names.iter().any(|name| matches!(word.strip_prefix(name.as_bytes()), Some([] | [b'=', ..])))
}

/// Stops warnings from failing the build. A project that is free of another compiler's warnings may still have clang's.
fn relax_warnings(invocation: &mut Invocation) {
    remove(invocation, &["-Werror", "-pedantic-errors"]);
    let silenced = ["-Wno-unknown-warning-option", "-Wno-ignored-optimization-argument"].map(String::from);
    let options = DOWNGRADED_ERRORS.iter().map(|name| format!("-Wno-error={name}")).chain(silenced);
    // These options come first, so that the build's own `-Werror=NAME` still applies.
    invocation.items.splice(0..0, even_if_unused(options.collect()));
}

fn apply_environment(invocation: &mut Invocation) -> Result<(), Error> {
    let mut added = Vec::new();
    if let Some(level) = setting("INQUEST_OPT", &["0", "1", "2", "3"], "0, 1, 2 or 3")? {
        added.push(format!("-O{level}"));
        if level == "0" {
            // The C library warns about fortified code that is not optimised.
            added.push("-U_FORTIFY_SOURCE".into());
        }
    }
    if setting("INQUEST_SANITIZE", &["address"], "`address`")?.is_some() {
        invocation.adds_sanitizer = true;
        added.extend(["-fsanitize=address".into(), "-fno-omit-frame-pointer".into()]);
        // The sanitizer's runtime needs the dynamic loader.
        remove(invocation, &["-static", "--static", "-static-pie"]);
    }
    if setting("INQUEST_DEBUG", &["lines"], "`lines`")?.is_some() {
        added.extend(["-gline-tables-only".into(), "-fdebug-info-for-profiling".into()]);
    }
    if setting("INQUEST_COMMON", &["yes"], "`yes`")?.is_some() {
        added.push("-fcommon".into());
    }
    invocation.keeps_shared = setting("INQUEST_SHARED", &["keep"], "`keep`")?.is_some();
    if invocation.inputs().next().is_some() && !added.is_empty() {
        invocation.items.extend(even_if_unused(added));
    }
    Ok(())
}

fn remove(invocation: &mut Invocation, options: &[&str]) {
    invocation.items.retain(|item| !options.iter().any(|option| item.name() == Some(option.as_ref())));
}

fn even_if_unused(options: Vec<String>) -> impl Iterator<Item = Item> {
    let [start, end] = ["--start-no-unused-arguments", "--end-no-unused-arguments"].map(|it| vec![it.into()]);
    [start, options, end].concat().into_iter().map(Item::flag)
}

fn setting(
    name: &'static str,
    values: &[&'static str],
    allowed: &'static str,
) -> Result<Option<&'static str>, Error> {
    let Some(value) = std::env::var_os(name).filter(|value| !value.is_empty()) else { return Ok(None) };
    values.iter().copied().find(|known| value == *known).map(Some).ok_or(Error::Setting {
        name,
        value,
        allowed,
    })
}
