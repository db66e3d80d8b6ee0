//! Tests which files a program can read and change.

use std::fs;
use std::os::unix::fs::MetadataExt;

use inquest_sandbox::{Backend, Exit, Limit, Limits, empty_directory};

use crate::{MIB, on_each_backend, printed, run, set_mode};

#[test]
fn files_that_were_not_given_cannot_be_read_or_listed() {
    on_each_backend(|fixture| {
        fs::write(fixture.outside("token"), "secret").unwrap();
        for script in
            ["cat \"$1/token\"", "ln -s \"$1/token\" link; cat link", "ln \"$1/token\" hard; cat hard"]
        {
            let output = run(fixture.shell(script).arg(fixture.root.path()));
            assert!(!output.exit.success() && !output.stdout.starts_with(b"secret"), "{script}");
        }
        assert!(!String::from_utf8_lossy(&run(&fixture.shell("ls ..")).stdout).contains("token"));
    });
}

#[test]
fn a_read_only_directory_cannot_be_changed_in_any_way() {
    on_each_backend(|fixture| {
        let (directory, probe) = (fixture.outside("shared"), fixture.compile_probe(&[]));
        let file = directory.join("file");
        fs::create_dir(&directory).unwrap();
        fs::write(&file, "text").unwrap();
        set_mode(&file, 0o666);
        let state = || {
            let of =
                |path| fs::metadata(path).map(|m| (m.mode(), m.len(), m.ctime(), m.ctime_nsec())).unwrap();
            (of(&directory), of(&file))
        };
        let before = state();
        let attempt =
            |script| run(fixture.shell(script).args([&file, &probe]).read_only(&directory).read_only(&probe));
        assert_eq!(attempt("cat \"$1\"").stdout, b"text");
        for script in [
            "echo more >>\"$1\"",
            "echo new >\"$1.new\"",
            "mkdir \"$1.directory\"",
            "rm -f \"$1\"",
            "mv \"$1\" moved",
            "ln \"$1\" hard",
            "chmod 600 \"$1\"",
            "ln -s \"$1\" link; chmod 600 link",
            "chmod 600 /dev/fd/3 3<\"$1\"",
            "chgrp $(id -g) \"$1\"",
            "touch \"$1\"",
            "\"$2\" truncate \"$1\"",
        ] {
            assert!(!attempt(script).exit.success(), "{script}");
            assert_eq!(state(), before, "{script}");
        }
    });
}

#[test]
fn nothing_can_be_made_beside_the_scratch_directory_nor_can_that_be_moved() {
    on_each_backend(|fixture| {
        // With namespaces, the parent may be a directory of the private /tmp, in which writing is harmless.
        assert!(
            !run(&fixture.shell("echo >../beside; mv \"$PWD\" ../moved || rmdir \"$PWD\"")).exit.success()
        );
        assert_eq!(fs::read_dir(fixture.root.path()).unwrap().count(), 1);
    });
}

#[test]
fn the_temporary_directories_are_private_and_bounded() {
    on_each_backend(|fixture| {
        for directory in ["/tmp", "/dev/shm"] {
            let hosts = tempfile::NamedTempFile::new_in(directory).unwrap();
            fs::write(&hosts, "the host's").unwrap();
            let attempt = |script| {
                let limits = Limits { disk_bytes: 8 * MIB, ..Limits::default() };
                run(fixture.shell(script).arg(hosts.path()).limits(limits)).exit.success()
            };
            assert_eq!(
                attempt("echo own >\"$1\" && grep own \"$1\""),
                fixture.backend == Backend::Namespaces
            );
            assert!(!attempt("cat \"$1\""));
            assert!(!attempt("head -c 9M /dev/zero >\"$1\""));
            assert_eq!(fs::read_to_string(&hosts).unwrap(), "the host's");
        }
    });
}

#[test]
fn a_writable_directory_keeps_its_files_and_its_growth_is_capped() {
    on_each_backend(|fixture| {
        let cache = fixture.outside("cache");
        fs::create_dir(&cache).unwrap();
        fs::write(cache.join("old"), vec![1; 16 * MIB as usize]).unwrap();
        let limits = Limits { disk_bytes: 8 * MIB, ..Limits::default() };
        let attempt = |script| run(fixture.shell(script).arg(&cache).writable(&cache).limits(limits)).exit;
        assert_eq!(
            attempt("cd \"$1\"; sleep 0.3; echo new >new && chmod 700 new && touch new"),
            Exit::Code(0)
        );
        assert_eq!(fs::read_to_string(cache.join("new")).unwrap(), "new\n");
        let fill = "cd \"$1\"; for n in $(seq 500); do cp old $n; truncate -s 1M $n; sleep 0.05; done";
        assert_eq!(attempt(fill), Exit::Exceeded(Limit::Disk));
    });
}

#[test]
fn emptying_copes_with_locked_directories_and_follows_no_link() {
    on_each_backend(|fixture| {
        fs::create_dir(fixture.outside("kept")).unwrap();
        fs::write(fixture.outside("kept/file"), "").unwrap();
        printed(&fixture.shell(
            "mkdir -p a/b/c; : >a/b/c/f; ln -s ../kept l; mkfifo p; chmod 500 a/b/c; chmod 0 a/b a .",
        ));
        empty_directory(&fixture.scratch).unwrap();
        assert_eq!(fs::read_dir(&fixture.scratch).unwrap().count(), 0);
        assert!(fixture.outside("kept/file").exists());
    });
}

#[test]
fn a_hidden_directory_of_the_system_shows_only_what_is_named_in_it() {
    on_each_backend(|fixture| {
        let can_read = |file| {
            let mut command = fixture.shell("cat \"$1\"");
            run(command.arg(file).hide("/usr/include").read_only("/usr/include/stdio.h")).exit.success()
        };
        let files = ["/usr/include/stdlib.h", "/usr/include/stdio.h", "/usr/lib/os-release"];
        assert_eq!(files.map(can_read), [false, true, true]);
    });
}
