//! Tests that ordinary programs and builds work as they do outside the sandbox.

use std::fs;
use std::io::Read;
use std::os::unix::fs::symlink;
use std::sync::atomic::AtomicBool;

use inquest_sandbox::{Command, Error, Exit};

use crate::{on_each_backend, printed, run};

#[test]
fn input_output_and_status_pass_through() {
    on_each_backend(|fixture| {
        let mut command = fixture.command("sh");
        let output =
            command.args(["-c", "cat /dev/stdin; echo oops >/dev/stderr; exit 3"]).run(b"a\0b").unwrap();
        assert_eq!(
            (output.exit, &*output.stdout, &*output.stderr),
            (Exit::Code(3), &b"a\0b"[..], &b"oops\n"[..])
        );
    });
}

#[test]
fn a_program_can_signal_itself_and_its_children() {
    on_each_backend(|fixture| {
        assert_eq!(
            run(fixture.command(fixture.compile_probe(&[])).arg("abort")).exit,
            Exit::Signal(libc::SIGABRT)
        );
        assert!(printed(&fixture.shell("sleep 60 & kill -9 $!; wait $!; echo $?")).ends_with("137\n"));
    });
}

#[test]
fn a_build_compiles_archives_and_changes_modes_and_times() {
    on_each_backend(|fixture| {
        let makefile = "all:\n\tcc -c a.c\n\tar rcs a.a a.o\n\tcc a.a -o a\n\tchmod +x step\n\t./step\n";
        let step = "#!/bin/sh -e\nmkdir d\ntouch -d @86400 a\ncp -p a d/b\nmv d/b c\nsed -i s/1/2/ a.c\n\
                    ln -s c l\ntouch -h l\ninstall -m 700 a e\ntar cf t.tar e\ntar xf t.tar\n./c\nstat -c '%Y' c";
        fs::write(fixture.scratch.join("Makefile"), makefile).unwrap();
        fs::write(fixture.scratch.join("step"), step).unwrap();
        fs::write(fixture.scratch.join("a.c"), "#include <stdio.h>\nint main(void) { puts(\"1\"); }")
            .unwrap();
        assert_eq!(printed(&fixture.shell("make -s -j2")), "1\n86400\n");
    });
}

#[test]
fn a_sanitized_program_reports_its_error_even_under_a_shell() {
    on_each_backend(|fixture| {
        let probe = fixture.compile_probe(&["-fsanitize=address"]);
        let mut command = fixture.shell("\"$1\" overflow 3 && echo fine && \"$1\" overflow 4; true");
        let text = printed(command.arg(&probe).read_only(&probe).env("ASAN_OPTIONS", "detect_leaks=0"));
        assert!(text.starts_with("fine\n") && text.contains("heap-buffer-overflow"), "{text}");
    });
}

#[test]
fn paths_through_links_work_inside() {
    on_each_backend(|fixture| {
        fs::create_dir(fixture.outside("real")).unwrap();
        fs::write(fixture.outside("real/file"), "text").unwrap();
        symlink("real", fixture.outside("one")).unwrap();
        symlink(fixture.outside("one"), fixture.outside("two")).unwrap();
        let path = fixture.outside("two/file");
        assert_eq!(printed(fixture.command("cat").arg(&path).read_only(&path)), "text");
    });
}

#[test]
fn cancelling_ends_the_run() {
    on_each_backend(|fixture| {
        let output = fixture.shell("sleep 60").run_cancellable(b"", &AtomicBool::new(true)).unwrap();
        assert_eq!(output.exit, Exit::Cancelled);
    });
}

#[test]
fn nothing_outlives_the_program_or_the_child_handle() {
    on_each_backend(|fixture| {
        for (script, waits) in
            [("setsid sleep 600 & echo", true), ("setsid sleep 600 & echo; sleep 600", false)]
        {
            let (mut reader, writer) = std::io::pipe().unwrap();
            let mut child = fixture.shell(script).pass_fd(writer, 1).spawn().unwrap();
            reader.read_exact(&mut [0]).unwrap();
            if waits {
                assert_eq!(child.wait().unwrap(), Exit::Code(0));
            } else {
                assert_eq!(child.try_wait().unwrap(), None);
            }
            drop(child);
            assert_eq!(reader.read(&mut [0]).unwrap(), 0, "the pipe's last writer is gone");
        }
    });
}

#[test]
fn wrong_calls_name_their_cause() {
    on_each_backend(|fixture| {
        let message = |command: &mut Command| command.run(b"").unwrap_err().to_string();
        assert!(matches!(fixture.command("no-such-tool").run(b""), Err(Error::Start { .. })));
        assert!(message(&mut fixture.command(fixture.outside("absent"))).contains("absent"));
        assert!(message(fixture.command("true").read_only(fixture.outside("lost"))).contains("lost"));
        assert!(message(fixture.command("true").arg("a\0b")).contains("NUL"));
        assert!(
            message(fixture.command("true").current_dir(fixture.outside("lost")))
                .contains("working directory")
        );
        fs::write(fixture.outside("file"), "").unwrap();
        assert!(
            message(Command::new("true", fixture.outside("file")).backend(fixture.backend))
                .contains("directory")
        );
    });
}
