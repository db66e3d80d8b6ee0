//! Tests snapshots, builds and the build cache.

use std::fs;
use std::sync::atomic::AtomicBool;

use inquest_proto::v1::{JobFailure, Sanitizer, job_failure::Cause};
use inquest_symex::{Builder, Caller, Executable, Failure, Recipe};
use tar::EntryType;

use crate::fixture::{BUILD, WRAPPER, header, manifest, snapshot, snapshot_with};

fn build_in(cache: &std::path::Path, snapshot: &[u8], command: &str) -> Result<Executable, Failure> {
    let builder = Builder::new(cache, Some(WRAPPER.clone()));
    build_with(&builder, snapshot, command)
}

fn build_with(builder: &Builder, snapshot: &[u8], command: &str) -> Result<Executable, Failure> {
    let recipe = Recipe {
        manifest: &manifest(command),
        sanitizer: Sanitizer::Unspecified,
        report: None,
        caller: Caller::Own,
    };
    builder.build(snapshot, recipe, &AtomicBool::new(false))
}

#[track_caller]
fn check_failure(snapshot: &[u8], command: &str, cause: Cause, expected: &str) -> JobFailure {
    let cache = tempfile::tempdir().unwrap();
    let failure = JobFailure::from(build_in(cache.path(), snapshot, command).err().expect("the build fails"));
    assert!(failure.cause() == cause && failure.message.contains(expected), "{failure:#?}");
    assert!(fs::read_dir(cache.path()).unwrap().all(|entry| entry.unwrap().path().is_dir()));
    failure
}

#[test]
fn a_build_is_cached_by_its_source_and_its_command() {
    let cache = tempfile::tempdir().unwrap();
    // Each uncached build produces a different binary.
    let command = format!("{BUILD} && head -c 16 /dev/urandom >>share");
    let built = |snapshot: &[u8], command| {
        fs::read(build_in(cache.path(), snapshot, command).unwrap().path()).unwrap()
    };
    let first = built(&snapshot(), &command);
    assert!(first == built(&snapshot(), &command));
    let other_command = format!("{command};");
    assert!(first != built(&snapshot(), &other_command));
    let other_source =
        snapshot_with(|tar| tar.append(&header(EntryType::Regular, "NEWS", 0), &[][..]).unwrap());
    assert!(first != built(&other_source, &command));
}

#[test]
fn objects_are_reused_between_commits_of_one_project_and_are_never_stale() {
    let cache = tempfile::tempdir().unwrap();
    // The first line shows how many objects the build finds in its cache.
    let command = "ls \"$INQUEST_CC_CACHE\" | wc -l; $CC -include n.h -c n.c && $CC n.o && ./a.out";
    let run = |project: &str, header_text: &str, news: &str| {
        let source = snapshot_with(|tar| {
            for (name, text) in
                [("n.c", "int main(void) { return N; }"), ("n.h", header_text), ("NEWS", news)]
            {
                tar.append(&header(EntryType::Regular, name, text.len() as u64), text.as_bytes()).unwrap();
            }
        });
        let builder = Builder::new(cache.path(), Some(WRAPPER.clone())).for_project(project);
        let built = build_with(&builder, &source, command);
        let failure = built.err().expect("the program's status fails the build");
        format!("{} objects, {failure}", failure.log().trim())
    };
    assert_eq!(run("a", "#define N 3", "one"), "0 objects, the build exited with status 3");
    assert_eq!(run("a", "#define N 3", "two"), "1 objects, the build exited with status 3");
    assert_eq!(run("a", "#define N 4", "two"), "1 objects, the build exited with status 4");
    assert_eq!(run("b", "#define N 4", "two"), "0 objects, the build exited with status 4");
}

#[test]
fn a_build_that_names_its_own_compiler_is_instrumented_too() {
    let cache = tempfile::tempdir().unwrap();
    let executable = build_in(cache.path(), &snapshot(), "gcc main.c lib/share.c -o share").unwrap();
    assert!(executable.path().ends_with("share"));
}

#[test]
fn a_failed_build_shows_the_end_of_its_log() {
    let command = "seq 100000; echo 'int main(void) { return lost; }' >bad.c; $CC bad.c";
    let failure = check_failure(&snapshot(), command, Cause::Build, "exited with status 1");
    assert!(
        failure.log.contains("undeclared identifier 'lost'") && failure.log.len() < 10_000,
        "{}",
        failure.log
    );
}

#[test]
fn a_build_must_leave_an_instrumented_binary_inside_the_source() {
    let outside = tempfile::NamedTempFile::new().unwrap();
    check_failure(&snapshot(), "true", Cause::Build, "is missing");
    check_failure(&snapshot(), "cp /bin/true share", Cause::Build, "must use $CC");
    check_failure(&snapshot(), "mkfifo share", Cause::Build, "not a file inside");
    check_failure(
        &snapshot(),
        &format!("ln -s '{}' share", outside.path().display()),
        Cause::Build,
        "not a file inside",
    );
}

#[test]
fn a_build_cannot_read_the_callers_files() {
    let secret = tempfile::NamedTempFile::new().unwrap();
    fs::write(&secret, "the secret's text").unwrap();
    let failure =
        check_failure(&snapshot(), &format!("cat '{}'", secret.path().display()), Cause::Build, "status 1");
    assert!(!failure.log.contains("the secret's text"));
}

#[test]
fn a_snapshot_writes_nothing_outside_its_directory() {
    let outside = tempfile::tempdir().unwrap();
    let refused = |snapshot: Vec<u8>, expected| check_failure(&snapshot, BUILD, Cause::Input, expected);
    let with_entry = |kind, name| snapshot_with(|tar| tar.append(&header(kind, name, 0), &[][..]).unwrap());
    refused(with_entry(EntryType::Regular, "../above"), "leads out");
    refused(with_entry(EntryType::Fifo, "pipe"), "not a file, directory or link");
    let through_link = snapshot_with(|tar| {
        tar.append_link(&mut header(EntryType::Symlink, "", 0), "link", outside.path()).unwrap();
        tar.append(&header(EntryType::Regular, "link/file", 0), &[][..]).unwrap();
    });
    refused(through_link, "cannot be unpacked");
    assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
}

#[test]
fn a_damaged_or_huge_snapshot_is_refused() {
    let whole = snapshot();
    check_failure(b"", BUILD, Cause::Input, "not a .tar.gz");
    for length in [whole.len() / 2, whole.len() - 4] {
        check_failure(&whole[..length], BUILD, Cause::Input, "cannot be unpacked");
    }
    let huge =
        snapshot_with(|tar| tar.append(&header(EntryType::Regular, "huge", 2 << 30), &[][..]).unwrap());
    check_failure(&huge, BUILD, Cause::Input, "1 GiB");
}
