//! Tests how a report's version selects the bad revision, and the warning when the trace's lines do not match it.

use inquest_tests::{Repo, Server, inquest};

use crate::commits::{TRACE, shop};

/// Creates the shop repository with its bug tagged `v1.1`, and a later commit that moves the lines of `TRACE`.
fn shop_with_moved_lines() -> (Repo, String) {
    let (repo, culprit) = shop();
    repo.git(&["tag", "v1.1"]);
    repo.edit("Add a function", "app/cart.py", "def price", "def tax():\n    return 0\n\n\n\n\ndef price");
    (repo, culprit)
}

#[test]
fn a_reports_version_picks_the_bad_revision() {
    let (repo, culprit) = shop_with_moved_lines();
    for command in ["suspects", "investigate"] {
        let ran =
            inquest(["--json", command, "-"]).dir(repo.path()).stdin(format!("Version: 1.1\n{TRACE}")).run();
        let reason = "The bad revision is v1.1, because the report says \"Version: 1.1\".";
        assert!(ran.stderr.contains(reason) && !ran.stderr.contains("do not fit"), "{ran:?}");
        assert_eq!(ran.json_lines()[0]["commits"][0]["sha"], culprit, "{ran:?}");
    }
}

#[test]
fn mismatched_lines_are_reported_with_a_tag_that_matches() {
    let (repo, _) = shop_with_moved_lines();
    for command in ["suspects", "investigate"] {
        let ran = inquest([command, "-", "--bad", "main"])
            .dir(repo.path())
            .stdin(format!("Version: 1.1\n{TRACE}"))
            .run();
        let warning = "warning: The trace's lines do not fit main: app/cart.py:2 is `return 0`";
        assert!(ran.stderr.contains(warning) && ran.stderr.contains("They fit the tag v1.1."), "{ran:?}");
        assert_eq!(ran.code, Some(0), "{ran:?}");
    }
}

#[test]
fn a_server_says_in_the_summary_that_the_lines_do_not_fit_the_build() {
    let (repo, _) = shop_with_moved_lines();
    let server = Server::up(&[]);
    let call = |line: &str| server.client(line.split(' ')).dir(repo.path());
    call("builds register --program shop --version 1.1 --commit v1.1 --repo .").json();
    call("builds register --program shop --version 2 --commit main").json();
    let searched =
        |version: &str| call(&format!("suspects - --program shop --bad {version}")).stdin(TRACE).run();
    let (wrong, right) = (searched("2"), searched("1.1"));
    assert!(wrong.stdout.contains("the trace's lines do not fit version 2"), "{wrong:?}");
    assert!(wrong.stdout.contains("They fit the tag v1.1."), "{wrong:?}");
    assert!(right.code == Some(0) && !right.stdout.contains("do not fit"), "{right:?}");
}
