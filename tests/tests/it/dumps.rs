//! Tests minidumps, core files and traces without symbols, with and without a server.

use std::{fs, path::Path, process::Command};

use inquest_native::testing::{FAILURES, NULL_WRITE, Program, run};
use inquest_tests::{Repo, Server, inquest};
use serde_json::{Value, json};

pub(crate) fn save(directory: &Path, name: &str, content: &[u8]) -> String {
    fs::write(directory.join(name), content).unwrap();
    directory.join(name).to_str().unwrap().to_owned()
}

/// Returns the function names of the frames that have a line number.
pub(crate) fn named(frames: &Value) -> Vec<&str> {
    let frames = frames.as_array().unwrap().iter().filter(|frame| frame["line"].as_u64() > Some(0));
    frames.map(|frame| frame["function"].as_str().unwrap()).collect()
}

/// Returns each bucket's signature without the caller, and its count, sorted.
pub(crate) fn buckets(list: &Value) -> Vec<(&str, u64)> {
    let count = |count: &Value| count.as_u64().or_else(|| count.as_str()?.parse().ok()).unwrap();
    let all = list["buckets"].as_array().unwrap().iter();
    let mut all: Vec<_> = all.map(|it| (without_caller(&it["signature"]), count(&it["count"]))).collect();
    all.sort_unstable();
    all
}

fn without_caller(signature: &Value) -> &str {
    signature.as_str().unwrap().split(" from ").next().unwrap()
}

fn total(list: &Value) -> u64 {
    buckets(list).iter().map(|bucket| bucket.1).sum()
}

/// Returns an unsymbolized sanitizer report, as it is printed when no symbolizer is installed.
pub(crate) fn bare_report(program: &Program) -> Vec<u8> {
    Command::new(&program.stripped).env("ASAN_OPTIONS", "symbolize=0").output().unwrap().stderr
}

pub(crate) fn clang() -> String {
    let mut names = (18..=22).map(|version| format!("clang-{version}"));
    let installed = names.find(|name| Command::new(name).arg("--version").output().is_ok());
    std::env::var("INQUEST_CLANG").ok().or(installed).expect("clang is installed")
}

#[test]
fn analyze_symbolizes_dumps_by_build_id_and_lists_missing_ids() {
    let (program, directory) = (Program::of_c(NULL_WRITE), tempfile::tempdir().unwrap());
    let minidump = program.minidump(&[], &[]);
    let files = [
        save(directory.path(), "a crash.dmp", &minidump),
        save(directory.path(), "core.1", &program.core(&[], &[])) + ".gz",
        save(directory.path(), "cut.dmp", &minidump[..40]),
    ];
    run(Command::new("gzip").arg(directory.path().join("core.1")));
    let analyze = || {
        inquest(["analyze"].into_iter().chain(files.iter().map(String::as_str)))
            .arg("-")
            .stdin(minidump.clone())
    };

    let lacking = analyze().arg("--json").run();
    let missing = &lacking.json_lines()[0]["missingSymbols"][0];
    let advice = format!(
        "no symbols for crasher (build id {}); give them with --symbols",
        missing["buildId"].as_str().unwrap()
    );
    assert_eq!(lacking.stderr.matches(&advice).count(), 1, "{}", lacking.stderr);

    let reports = analyze().arg("--symbols").arg(program.path.parent().unwrap()).json_lines();
    for report in [&reports[0], &reports[1], &reports[3]] {
        assert_eq!(named(&report["frames"]), ["store", "update", "main"]);
        assert_eq!(
            (&report["signature"], &report["missingSymbols"]),
            (&json!("SIGSEGV in store from update"), &json!([]))
        );
        assert_eq!(report["bucket"], reports[0]["bucket"]);
    }
    assert!(reports[2]["error"].as_str().unwrap().contains("cut short"), "{}", reports[2]);
    assert!(analyze().arg("--symbols").arg(&files[0]).fails_with(1).contains("not a symbol file"));
}

#[test]
fn a_stripped_optimised_crash_with_inlined_frames_leads_to_its_verified_commit() {
    let source = "#include <stdio.h>\n#include <string.h>\n\
        struct entry { const char *name; int width; };\n\
        static struct entry entries[] = {{\"date\", 10}, {\"note\", 40}};\n\
        static inline struct entry *find(const char *name) {\n\
        \x20   for (int i = 0; i < 2; i++)\n\
        \x20       if (strncmp(entries[i].name, name, 4) == 0)\n\
        \x20           return &entries[i];\n\
        \x20   return &entries[0];\n}\n\
        static inline void widen(volatile struct entry *entry) {\n\
        \x20   entry->width += 1;\n}\n\
        static inline void apply(const char *line) {\n\
        \x20   if (line[0] == '+')\n\
        \x20       widen(find(line + 1));\n}\n\
        int main(int argc, char **argv) {\n\
        \x20   if (argc > 1)\n\
        \x20       apply(argv[1]);\n\
        \x20   printf(\"%d\\n\", entries[0].width);\n\
        \x20   return 0;\n}\n";
    let manifest = "program = \"columns\"\nbuild = \"$CC -o columns columns.c\"\nbinary = \"columns\"\n\
                    [input]\nargs = 1\narg_bytes = 8\nstdin_bytes = 0\n";
    let repo = Repo::init();
    repo.commit("Widen columns", &[("columns.c", source), ("inquest.toml", manifest)]);
    repo.git(&["tag", "v1.0"]);
    repo.edit("Make notes wider", "columns.c", "40}", "60}");
    let culprit = repo.edit("Stop guessing", "columns.c", "return &entries[0];", "return NULL;");
    repo.edit("Take larger steps", "columns.c", "+= 1", "+= 2");

    let directory = tempfile::tempdir().unwrap();
    let executable = directory.path().join("columns");
    run(Command::new("gcc")
        .args(["-O2", "-g", "-Wl,--build-id", "columns.c", "-o"])
        .arg(&executable)
        .current_dir(repo.path()));
    let dump =
        save(directory.path(), "crash.dmp", &Program::of_executable(&executable).minidump(&["+size"], &[]));
    let frames = &inquest(["analyze", &dump, "--symbols"]).arg(&executable).json()["frames"];
    assert_eq!(named(frames), ["widen", "apply", "main"]);
    assert_eq!([&frames[0]["inlined"], &frames[1]["inlined"], &frames[2]["inlined"]], [true, true, false]);

    let call = inquest(["investigate", &dump, "--good", "v1.0", "--symbols"]).arg(&executable);
    let verdict = call.arg("--repo").arg(repo.path()).arg("--out").arg(directory.path()).json();
    assert_eq!(verdict["bucket"]["signature"], "SIGSEGV in widen from apply");
    assert_eq!(
        (&verdict["commits"][0]["sha"], &verdict["commits"][0]["verified"]),
        (&json!(culprit), &json!(true)),
        "{verdict:#}"
    );
}

#[test]
fn late_symbols_reclassify_dumps_with_exact_counts_across_a_restart() {
    let (mut server, directory) = (Server::up(&[]), tempfile::tempdir().unwrap());
    let (old, new) = (Program::of_c(FAILURES), Program::compile("gcc", &["-O1"], FAILURES));
    let dump = |name: &str, program: &Program, how: &str| {
        save(directory.path(), name, &program.minidump(&[how], &[]))
    };
    let (old_thread, new_thread) = (dump("a", &old, "thread"), dump("b", &new, "thread"));
    let old_assert = save(directory.path(), "core", &old.core(&["assert"], &[]));
    let list = ["buckets", "list"];
    server.client(["report", &old_thread, &old_thread, &new_thread, &old_assert, "--whole"]).text();
    let before = server.await_json(&list, |list| total(list) == 4);
    assert!(buckets(&before).iter().all(|bucket| bucket.0.contains(" in crasher")), "{before:#}");
    let missing = server.client(["symbols", "missing", "--program", "crasher"]).json();
    let own = missing["missingSymbols"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["module"].as_str().unwrap().ends_with("/crasher"));
    assert_eq!(own.map(|it| it["reportCount"].to_string().replace('"', "")).collect::<Vec<_>>(), ["3", "1"]);

    let stored =
        server.client(["symbols", "upload"]).arg(old.path.parent().unwrap()).arg(&new.path).json_lines();
    server.processes[0].restart();
    let expected = [("SIGABRT in check_balance", 1), ("SIGSEGV in read_at", 3)];
    server.await_json(&list, |list| buckets(list) == expected);
    assert_eq!(server.client(["symbols", "missing"]).json()["missingSymbols"], json!([]));

    // The server is killed while these dumps wait to be unwound.
    server.client(["report", "--whole"].into_iter().chain([old_thread.as_str(); 5])).text();
    server.processes[0].restart();
    let after = server.await_json(&list, |list| total(list) >= 9);
    assert_eq!(buckets(&after), [expected[0], ("SIGSEGV in read_at", 8)]);

    let id = stored[0]["buildId"].as_str().unwrap();
    assert_eq!(server.client(["symbols", "upload"]).arg(&old.path).json()["name"], stored[0]["name"]);
    assert_eq!(server.client(["symbols", "list", id]).json()["symbolFiles"], json!([stored[0]]));
    server.client(["symbols", "delete", id]).text();
    assert_eq!(server.client(["symbols", "list"]).json()["symbolFiles"], json!([stored[1]]));
    assert!(server.client(["symbols", "delete", id]).fails_with(1).contains("no symbol file has the id"));
}

#[test]
fn a_trace_of_offsets_is_symbolized_by_analyze_and_only_within_its_project() {
    let (server, directory) = (Server::up(&[]), tempfile::tempdir().unwrap());
    let program = Program::compile(&clang(), &["-fsanitize=address"], NULL_WRITE);
    let report = save(directory.path(), "asan.txt", &bare_report(&program));
    let analyzed = inquest(["analyze", &report, "--symbols"]).arg(&program.path).json();
    assert_eq!(named(&analyzed["frames"]), ["store", "update", "main"]);
    let signature = without_caller(&analyzed["signature"]);

    server.client(["projects", "create", "other"]).text();
    let send = |project| {
        server.client(["report", &report, "--program", "crasher", "--whole", "--project", project]).text()
    };
    send("default");
    server.await_json(&["buckets", "list"], |list| total(list) == 1);
    server.client(["symbols", "upload"]).arg(&program.path).text();
    send("default");
    send("other");
    server.await_json(&["buckets", "list"], |list| buckets(list) == [(signature, 2)]);
    let other = server.await_json(&["buckets", "list", "--project", "other"], |list| total(list) == 1);
    assert!(buckets(&other)[0].0.contains(" in crasher"), "{other:#}");
}
