//! Tests what a build can use: libFuzzer's entry point, submodules, the operator's directories and the cache.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use inquest_tests::{Repo, inquest};

fn shell(directory: &Path, script: &str, argument: &Path) -> String {
    let compiler = Path::new(inquest([""]).command.get_program()).with_file_name("inquest-cc");
    let mut command = Command::new("sh");
    let output =
        command.args(["-ec", script]).arg(argument).env("CC", compiler).current_dir(directory).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_report_of_libfuzzer_leads_to_the_line_and_the_commit_of_a_library() {
    let library = r#"#include <stddef.h>
#include <string.h>
int checksum(const unsigned char *packet, size_t size) {
    if (size < 6 || memcmp(packet, "PKT1", 4) != 0)
        return -1;
    size_t length = packet[4];
    if (length + 5 > size)
        return -1;
    int sum = 0;
    for (size_t at = 0; at < length; at++)
        sum += packet[5 + at];
    return sum;
}
"#;
    let target = "#include <stddef.h>\nint checksum(const unsigned char *packet, size_t size);\n\
        int LLVMFuzzerTestOneInput(const unsigned char *data, size_t size) { return checksum(data, size) & 0; }\n";
    let manifest = "program = 'packet'\nbinary = 'fuzz'\nbuild = '''\n\
        $CC -shared -fPIC packet.c -o libpacket.so\n$CC fuzz.c $LIB_FUZZING_ENGINE -L. -lpacket -o fuzz'''\n";
    let repo = Repo::init();
    repo.commit("Add up packets", &[("packet.c", library), ("fuzz.c", target), ("inquest.toml", manifest)]);
    repo.git(&["tag", "v1"]);
    let culprit = repo.edit("Take a full packet", "packet.c", "length + 5 > size", "length + 4 > size");
    repo.edit("Start from one", "packet.c", "sum = 0", "sum = 1");

    let scratch = tempfile::tempdir().unwrap();
    let crash = r#"clang=$("$CC" --inquest-toolchain | sed -n 's/^clang=//p')
        "$clang" -g -O1 -fsanitize=fuzzer,address "$0/fuzz.c" "$0/packet.c" -o fuzz
        printf 'PKT1\003ab' >input
        for symbolizer in /usr/bin/llvm-symbolizer*; do export ASAN_SYMBOLIZER_PATH="$symbolizer"; done
        ! ./fuzz input 2>crash.txt"#;
    shell(scratch.path(), crash, repo.path());
    let verdict =
        inquest(["investigate", "crash.txt", "--out", ".", "--repo"]).arg(repo.path()).dir(&scratch).json();

    assert_eq!(verdict["commits"][0]["sha"], culprit, "{verdict:#}");
    assert_eq!(verdict["commits"][0]["verified"], true, "{verdict:#}");
    let files = verdict["lines"].as_array().unwrap().iter().map(|line| line["file"].as_str().unwrap());
    let files: Vec<_> = files.collect();
    assert!(
        files[0] == "packet.c" && files.iter().all(|it| ["packet.c", "fuzz.c"].contains(it)),
        "{files:?}"
    );
    let read = |name| fs::read(scratch.path().join("reproducer").join(name)).unwrap();
    assert!(read("stdin").starts_with(b"PKT1") && read("args").is_empty());
}

/// A repository, and a directory outside it for a test input, the cache and other files.
struct Case {
    repo: Repo,
    outside: tempfile::TempDir,
}

impl Case {
    fn new(main: &str, build: impl Fn(&Path) -> String) -> Self {
        let case = Self { repo: Repo::init(), outside: tempfile::tempdir().unwrap() };
        shell(case.outside.path(), "mkdir test && touch test/args test/stdin", Path::new("sh"));
        let manifest = format!("program = 'app'\nbinary = 'app'\nbuild = '{}'", build(case.outside.path()));
        case.repo.commit("Begin", &[("main.c", main), ("inquest.toml", &manifest)]);
        case
    }

    fn replay(&self) -> inquest_tests::Call {
        let call = inquest(["replay", "test", "--repo"]).arg(self.repo.path());
        call.dir(&self.outside).env("INQUEST_CACHE", self.outside.path().join("cache"))
    }
}

#[test]
fn builds_and_runs_see_a_listed_directory_and_the_cache_notices_its_changes() {
    let main =
        "#include <stdio.h>\n#include <vendor.h>\nint main(void) { puts(BUILT); return VERSION + vendor(); }";
    let case = Case::new(main, |outside| {
        let vendor = outside.join("vendor");
        format!(r#"$CC -DBUILT=\"$(date +%N)\" -I{0} main.c -L{0}/lib -lvendor -o app"#, vendor.display())
    });
    let install = "mkdir -p vendor/lib && echo '#define VERSION 1\nint vendor(void);' >vendor/vendor.h
        echo 'int vendor(void) { return 40; }' | cc -shared -fPIC -x c - -o vendor/lib/libvendor.so";
    shell(case.outside.path(), install, Path::new("sh"));

    assert!(case.replay().fails_with(1).contains("'vendor.h' file not found"));
    assert!(
        case.replay().arg("--read-only=absent").fails_with(1).contains("cannot use absent for --read-only")
    );
    let first = case.replay().arg("--read-only=vendor").json();
    assert_eq!(first["exitCode"], 41);
    let again = || case.replay().env("INQUEST_READ_ONLY", "vendor:");
    assert_eq!(again().json(), first);

    shell(case.outside.path(), "sed -i s/1/2/ vendor/vendor.h", Path::new("sh"));
    let changed = again().json();
    assert_eq!(changed["exitCode"], 42);

    fs::set_permissions(case.outside.path().join("cache/builds"), fs::Permissions::from_mode(0o777)).unwrap();
    let distrusted = again().arg("--json").run();
    assert!(distrusted.stderr.contains("another user can write to it"), "{distrusted:?}");
    assert_ne!(distrusted.json_lines()[0]["stdout"], changed["stdout"]);
}

#[test]
fn a_submodule_is_built_and_one_that_the_clone_lacks_is_named() {
    let part = Repo::init();
    let commit = part.commit("Answer", &[("part.c", "int part(void) { return 5; }")]);
    let case = Case::new("int part(void); int main(void) { return part(); }", |_| {
        "$CC *.c dep/part.c -o app".into()
    });
    let url = part.path().to_str().unwrap();
    case.repo.git(&["-c", "protocol.file.allow=always", "submodule", "add", "-q", url, "dep"]);
    case.repo.commit("Use the part", &[]);
    assert_eq!(case.replay().json()["exitCode"], 5);

    case.repo.git(&["submodule", "deinit", "-q", "dep"]);
    fs::remove_dir_all(case.repo.path().join(".git/modules")).unwrap();
    let refusal = case.replay().fails_with(1);
    assert!(refusal.contains(&format!("lacks the submodule \"dep\" at {}", &commit[..10])), "{refusal}");
    assert!(refusal.contains("git submodule update") && refusal.contains("dep/part.c"), "{refusal}");
}
