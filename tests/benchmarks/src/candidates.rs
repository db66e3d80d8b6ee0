//! Measures how many candidates per second the search runs on a small function, in each compiled language.
//!
//! The reported line cannot fail, so the search uses its whole budget. The time includes compiling the candidates.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use inquest_proto::v1::{Manifest, Trace};
use inquest_runtimes::{Host, RunnerOptions, Workspace, test_language_for};
use inquest_symex_calls::{Control, Options, Techniques, reproduce};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The time for each language
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    budget: Duration,
}

struct Subject {
    language: &'static str,
    files: &'static [(&'static str, &'static str)],
    report: &'static str,
}

const SUBJECTS: [Subject; 3] = [
    Subject {
        language: "Go",
        files: &[
            ("go.mod", "module example.invalid/shop\n\ngo 1.16\n"),
            (
                "shop.go",
                "package shop\n\nfunc Price(code string, count int) int {\n\tif len(code) > 3 && code[0] == 'g' {\n\t\treturn count + int(code[3])\n\t}\n\treturn count\n}\n",
            ),
        ],
        report: "panic: runtime error: index out of range [3] with length 1\n\ngoroutine 1 [running]:\nexample.invalid/shop.Price()\n\t/app/shop.go:5 +0x1\n",
    },
    Subject {
        language: "Java",
        files: &[(
            "src/main/java/shop/Shop.java",
            "package shop;\npublic class Shop {\n    public static int price(String code, int count) {\n        if (code.length() > 3 && code.charAt(0) == 'g') {\n            return count + code.charAt(3);\n        }\n        return count;\n    }\n}\n",
        )],
        report: "java.lang.ArithmeticException: / by zero\n\tat shop.Shop.price(Shop.java:5)\n",
    },
    Subject {
        language: "Rust",
        files: &[
            ("Cargo.toml", "[package]\nname = 'shop'\nversion = '0.1.0'\nedition = '2021'\n"),
            (
                "src/lib.rs",
                "pub fn price(code: &str, count: u32) -> u32 {\n    if code.len() > 3 && code.starts_with('g') {\n        return count ^ u32::from(code.as_bytes()[3]);\n    }\n    count\n}\n",
            ),
        ],
        report: "thread 'main' panicked at src/lib.rs:3:24:\nattempt to divide by zero\n",
    },
];

pub(crate) fn run(args: &Args) -> Result<()> {
    let (manifest, cancel) = (Manifest::default(), AtomicBool::new(false));
    let host = Host::shell(Vec::new(), tempfile::tempdir()?.path());
    println!("| Language | Candidates a second |\n|---|--:|");
    for Subject { language, files, report } in SUBJECTS {
        let trace = inquest_stacktrace::parse(report)?;
        let report = Trace::from(&trace);
        let runtime = test_language_for(&report).context("the language has no runtime")?;
        let setting = RunnerOptions { manifest: &manifest, report: Some(&report), cancel: &cancel };
        let mut runner = runtime.start(Workspace::new(&snapshot(files)?, &host, None)?, setting, None)?;
        let target_failure = runner.target_failure(&trace).context("no frame is in the subject")?;
        let techniques = Techniques { examples: true, mutation: true, solving: true };
        let options = Options {
            tests: Vec::new(),
            techniques,
            runs_examples: true,
            wants_neighbours: false,
            random_seed: 1,
        };
        let control = Control { budget: args.budget, cancel: &cancel, progress: &|_| {} };
        let search = reproduce(&target_failure, runtime, &mut *runner, None, &options, control)
            .map_err(|error| anyhow!("{error}"))?;
        println!("| {language} | {:.0} |", search.runs as f64 / search.elapsed.as_secs_f64());
    }
    Ok(())
}

fn snapshot(files: &[(&str, &str)]) -> Result<Vec<u8>> {
    let mut archive =
        tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (path, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, path, text.as_bytes())?;
    }
    Ok(archive.into_inner()?.finish()?)
}
