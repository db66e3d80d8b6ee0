//! Ordinary programs and builds work as they do outside.

use std::fs;
use std::io::Read;
use std::os::unix::fs::symlink;
use std::sync::atomic::AtomicBool;

use inquest_sandbox::{Command, Error, Exit};

use crate::{on_each_backend, printed, run};

#[test]
fn input_output_and_status_pass_through() {
    on_each_backend(|lab| {
        let mut command = lab.command("sh");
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
    on_each_backend(|lab| {
        assert_eq!(run(lab.command(lab.compile_probe(&[])).arg("abort")).exit, Exit::Signal(libc::SIGABRT));
        assert!(printed(&lab.shell("sleep 60 & kill -9 $!; wait $!; echo $?")).ends_with("137\n"));
    });
}

#[test]
fn a_build_compiles_archives_and_changes_modes_and_times() {
    on_each_backend(|lab| {
        let makefile = "all:\n\tcc -c a.c\n\tar rcs a.a a.o\n\tcc a.a -o a\n\tchmod +x step\n\t./step\n";
        let step = "#!/bin/sh -e\nmkdir d\ntouch -d @86400 a\ncp -p a d/b\nmv d/b c\nsed -i s/1/2/ a.c\n\
                    ln -s c l\ntouch -h l\ninstall -m 700 a e\ntar cf t.tar e\ntar xf t.tar\n./c\nstat -c '%Y' c";
        fs::write(lab.scratch.join("Makefile"), makefile).unwrap();
        fs::write(lab.scratch.join("step"), step).unwrap();
        fs::write(lab.scratch.join("a.c"), "#include <stdio.h>\nint main(void) { puts(\"1\"); }").unwrap();
        assert_eq!(printed(&lab.shell("make -s -j2")), "1\n86400\n");
    });
}

#[test]
fn a_sanitized_program_reports_its_error_even_under_a_shell() {
    on_each_backend(|lab| {
        let probe = lab.compile_probe(&["-fsanitize=address"]);
        let mut command = lab.shell("\"$1\" overflow 3 && echo fine && \"$1\" overflow 4; true");
        let text = printed(command.arg(&probe).read_only(&probe).env("ASAN_OPTIONS", "detect_leaks=0"));
        assert!(text.starts_with("fine\n") && text.contains("heap-buffer-overflow"), "{text}");
    });
}

#[test]
fn paths_through_links_work_inside() {
    on_each_backend(|lab| {
        fs::create_dir(lab.outside("real")).unwrap();
        fs::write(lab.outside("real/file"), "text").unwrap();
        symlink("real", lab.outside("one")).unwrap();
        symlink(lab.outside("one"), lab.outside("two")).unwrap();
        let path = lab.outside("two/file");
        assert_eq!(printed(lab.command("cat").arg(&path).read_only(&path)), "text");
    });
}

#[test]
fn cancelling_ends_the_run() {
    on_each_backend(|lab| {
        let output = lab.shell("sleep 60").run_cancellable(b"", &AtomicBool::new(true)).unwrap();
        assert_eq!(output.exit, Exit::Cancelled);
    });
}

#[test]
fn nothing_outlives_the_program_or_the_child_handle() {
    on_each_backend(|lab| {
        for (script, waits) in
            [("setsid sleep 600 & echo", true), ("setsid sleep 600 & echo; sleep 600", false)]
        {
            let (mut reader, writer) = std::io::pipe().unwrap();
            let mut child = lab.shell(script).pass_fd(writer, 1).spawn().unwrap();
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
    on_each_backend(|lab| {
        let message = |command: &mut Command| command.run(b"").unwrap_err().to_string();
        assert!(matches!(lab.command("no-such-tool").run(b""), Err(Error::Start { .. })));
        assert!(message(&mut lab.command(lab.outside("absent"))).contains("absent"));
        assert!(message(lab.command("true").read_only(lab.outside("lost"))).contains("lost"));
        assert!(message(lab.command("true").arg("a\0b")).contains("NUL"));
        assert!(message(lab.command("true").current_dir(lab.outside("lost"))).contains("working directory"));
        fs::write(lab.outside("file"), "").unwrap();
        assert!(
            message(Command::new("true", lab.outside("file")).backend(lab.backend)).contains("directory")
        );
    });
}
