//! What can be read and changed.

use std::fs;
use std::os::unix::fs::MetadataExt;

use inquest_sandbox::empty_folder;

use crate::{on_each_backend, printed, run, set_mode};

#[test]
fn files_that_were_not_given_cannot_be_read_or_listed() {
    on_each_backend(|lab| {
        fs::write(lab.outside("token"), "secret").unwrap();
        for script in
            ["cat \"$1/token\"", "ln -s \"$1/token\" link; cat link", "ln \"$1/token\" hard; cat hard"]
        {
            let output = run(lab.shell(script).arg(lab.root.path()));
            assert!(!output.exit.success() && !output.stdout.starts_with(b"secret"), "{script}");
        }
        assert!(!String::from_utf8_lossy(&run(&lab.shell("ls ..")).stdout).contains("token"));
    });
}

#[test]
fn a_read_only_folder_cannot_be_changed_in_any_way() {
    on_each_backend(|lab| {
        let (folder, probe) = (lab.outside("shared"), lab.compile_probe(&[]));
        let file = folder.join("file");
        fs::create_dir(&folder).unwrap();
        fs::write(&file, "text").unwrap();
        set_mode(&file, 0o666);
        let state = || {
            let of =
                |path| fs::metadata(path).map(|m| (m.mode(), m.len(), m.ctime(), m.ctime_nsec())).unwrap();
            (of(&folder), of(&file))
        };
        let before = state();
        let attempt =
            |script| run(lab.shell(script).args([&file, &probe]).read_only(&folder).read_only(&probe));
        assert_eq!(attempt("cat \"$1\"").stdout, b"text");
        for script in [
            "echo more >>\"$1\"",
            "echo new >\"$1.new\"",
            "mkdir \"$1.folder\"",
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
fn nothing_can_be_made_beside_the_scratch_folder_nor_can_that_be_moved() {
    on_each_backend(|lab| {
        assert!(!run(&lab.shell("echo >../beside || mv \"$PWD\" ../moved || rmdir \"$PWD\"")).exit.success());
        assert_eq!(fs::read_dir(lab.root.path()).unwrap().count(), 1);
    });
}

#[test]
fn emptying_copes_with_locked_folders_and_follows_no_link() {
    on_each_backend(|lab| {
        fs::create_dir(lab.outside("kept")).unwrap();
        fs::write(lab.outside("kept/file"), "").unwrap();
        printed(&lab.shell(
            "mkdir -p a/b/c; : >a/b/c/f; ln -s ../kept l; mkfifo p; chmod 500 a/b/c; chmod 0 a/b a .",
        ));
        empty_folder(&lab.scratch).unwrap();
        assert_eq!(fs::read_dir(&lab.scratch).unwrap().count(), 0);
        assert!(lab.outside("kept/file").exists());
    });
}
