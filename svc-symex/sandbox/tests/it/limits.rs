//! Tests that exceeding each limit ends the run and reports that limit.

use std::time::Duration;

use inquest_sandbox::{Exit, Limit, Limits};

use crate::{MIB, on_each_backend, run};

#[track_caller]
fn check_script(script: &str, limits: Limits, expected: Limit) {
    on_each_backend(|fixture| {
        assert_eq!(run(fixture.shell(script).limits(limits)).exit, Exit::Exceeded(expected))
    });
}

#[track_caller]
fn check_probe(flags: &[&str], args: [&str; 2], limits: Limits, expected: Exit) {
    on_each_backend(|fixture| {
        assert_eq!(
            run(fixture.command(fixture.compile_probe(flags)).args(args).limits(limits)).exit,
            expected
        );
    });
}

#[test]
fn wall_time() {
    let limits = Limits { wall_time: Some(Duration::from_millis(100)), ..Limits::default() };
    check_script("trap '' TERM; sleep 60", limits, Limit::WallTime);
}

#[test]
fn processor_time() {
    let limits = Limits { cpu_time: Some(Duration::from_secs(1)), ..Limits::default() };
    check_script("while :; do :; done", limits, Limit::CpuTime);
}

#[test]
fn memory_with_and_without_a_sanitizer() {
    let limits = Limits { memory_bytes: 64 * MIB, ..Limits::default() };
    for flags in [&[][..], &["-fsanitize=address"]] {
        check_probe(flags, ["memory", "128"], limits, Exit::Exceeded(Limit::Memory));
    }
}

#[test]
fn memory_that_forks_share_counts_once() {
    check_probe(&[], ["share", "24"], Limits { memory_bytes: 96 * MIB, ..Limits::default() }, Exit::Code(0));
}

#[test]
fn processes() {
    let limits = Limits { processes: 8, ..Limits::default() };
    check_probe(&[], ["processes", "40"], limits, Exit::Exceeded(Limit::Processes));
}

#[test]
fn orphans_and_their_children_count() {
    let limits = Limits { processes: 8, ..Limits::default() };
    let script = "for n in 1 2 3 4 5; do ( (sleep 30; true) & ); done; sleep 30";
    check_script(script, limits, Limit::Processes);
}

#[test]
fn the_size_of_one_file() {
    let limits = Limits { file_bytes: MIB, ..Limits::default() };
    check_script("exec head -c 2M /dev/zero >big", limits, Limit::Disk);
}

#[test]
fn disk_space_in_named_deleted_and_locked_away_files() {
    let limits = Limits { disk_bytes: 4 * MIB, ..Limits::default() };
    for kind in ["files", "deleted"] {
        check_probe(&[], [kind, "8"], limits, Exit::Exceeded(Limit::Disk));
    }
    check_script("mkdir -m 300 d; head -c 8M /dev/zero >d/f; sleep 60", limits, Limit::Disk);
}

#[test]
fn the_end_of_long_output_is_kept_and_endless_output_is_stopped() {
    let limits = Limits { output_bytes: 13, ..Limits::default() };
    on_each_backend(|fixture| {
        let output = run(fixture.shell("seq 100000").limits(limits));
        assert_eq!(
            (output.exit, output.truncated, &*output.stdout),
            (Exit::Code(0), true, &b"99999\n100000\n"[..])
        );
    });
    check_script("head -c 1G /dev/zero", limits, Limit::Output);
}
