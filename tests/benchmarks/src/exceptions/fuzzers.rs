//! The commands that run Go's fuzzer and Jazzer.js on a harness that was written for a case.
//!
//! A harness ignores every failure except the reported one, so that another bug does not end the run.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use inquest_manifest::{join, split};
use inquest_proto::v1::TestCommand;
use inquest_runtimes::quote;

use super::case::Case;

fn is_go(case: &Case) -> bool {
    case.language == "go"
}

pub(super) fn name_of(case: &Case) -> &'static str {
    if is_go(case) { "Go's fuzzer" } else { "Jazzer.js" }
}

pub(super) fn harness_of(case: &Case, directory: &Path) -> PathBuf {
    directory.join(format!("{}{}", case.id, if is_go(case) { "_test.go" } else { ".js" }))
}

/// Returns the command that runs the fuzzer. A Go harness is written next to `entry`, the file of the report's
/// outermost frame. A Node harness is written to the repository's root.
pub(super) fn command(case: &Case, directory: &Path, entry: &str, budget: Duration) -> Result<TestCommand> {
    let (harness, seconds) = (fs::read(harness_of(case, directory))?, budget.as_secs());
    let (path, command) = match is_go(case) {
        true => {
            let options = format!(
                "-vet=off -run '^FuzzReported$' -fuzz '^FuzzReported$' -fuzztime {seconds}s -parallel 1"
            );
            (
                join(split(entry).0, "harness_test.go"),
                format!(
                    "cd {} && find . -maxdepth 1 -name '*_test.go' ! -name harness_test.go -delete && go test {options} .",
                    quote(format!("./{}", split(entry).0))
                ),
            )
        }
        false => {
            let [node, jazzer, seeds] =
                ["node", "node_modules/@jazzer.js/core/dist/cli.js", &format!("{}.seeds", case.id)]
                    .map(|it| quote(directory.join(it)));
            // With a project's own Babel settings, Jazzer.js may instrument nothing, so `.babelrc` is deleted.
            let options =
                format!("--sync --disableBugDetectors='.*' -- -max_total_time={seconds} -verbosity=0");
            (
                "harness.js".to_owned(),
                format!(
                    "rm -f .babelrc && cp -R {seeds} seeds && {node} {jazzer} harness.js seeds {options}"
                ),
            )
        }
    };
    Ok(TestCommand { command, files: [(path, harness)].into(), ..TestCommand::default() })
}
