//! Runs the fuzzer that `scripts/fuzz` has built on each target in turn, inside the sandbox.

use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use inquest_fuzz::{TARGET_VARIABLE, TARGETS, Target};
use inquest_sandbox::{Command, Limits};

/// The timeout for one input. A slower input counts as a failure.
const INPUT_TIME: Duration = Duration::from_secs(10);
/// How much of the end of libFuzzer's output is shown after a failure.
const OUTPUT_BYTES: usize = 64 << 10;

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [fuzzer, seconds, names @ ..] = &arguments[..] else {
        bail!("usage: scripts/fuzz SECONDS [TARGET...]")
    };
    let seconds =
        seconds.parse().ok().filter(|seconds| *seconds > 0).context("give a whole number of seconds")?;
    let all = || TARGETS.iter().map(|target| target.name).collect::<Vec<_>>().join(", ");
    let find =
        |name: &String| inquest_fuzz::find(name).with_context(|| format!("{name} is not one of {}", all()));
    let targets = if names.is_empty() {
        TARGETS.iter().collect()
    } else {
        names.iter().map(find).collect::<Result<Vec<_>>>()?
    };
    let mut faults = 0;
    for target in targets {
        faults += usize::from(!fuzz(Path::new(fuzzer), target, Duration::from_secs(seconds))?);
    }
    ensure!(faults == 0, "{faults} of the targets found a fault");
    Ok(())
}

/// Fuzzes one target, and returns whether it passed. The corpus and any failing inputs are stored in a directory next
/// to the fuzzer.
fn fuzz(fuzzer: &Path, target: &Target, time: Duration) -> Result<bool> {
    let directory = fuzzer.with_file_name(target.name);
    fs::create_dir_all(directory.join("corpus"))?;
    for (number, seed) in (target.seeds)().iter().enumerate() {
        fs::write(directory.join(format!("corpus/seed-{number}")), seed)?;
    }
    let output = Command::new(fuzzer, &directory)
        .current_dir(&directory)
        .env(TARGET_VARIABLE, target.name)
        .args([format!("-max_total_time={}", time.as_secs()), format!("-timeout={}", INPUT_TIME.as_secs())])
        .args(["-verbosity=0", "-print_funcs=0", "-print_final_stats=1", "corpus"])
        .limits(Limits {
            wall_time: Some(2 * time + 6 * INPUT_TIME),
            output_bytes: OUTPUT_BYTES,
            ..Limits::default()
        })
        .run(&[])?;
    let log = String::from_utf8_lossy(&output.stderr);
    let runs = log.lines().find_map(|line| line.strip_prefix("stat::number_of_executed_units: "));
    match runs.filter(|_| output.exit.success()) {
        Some(runs) => println!("{}: no fault in {runs} runs", target.name),
        None => println!("{log}\n{}: the fuzzer {}; see {}", target.name, output.exit, directory.display()),
    }
    Ok(output.exit.success())
}
