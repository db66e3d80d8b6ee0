//! Runs only the search for each case's exception: with parts of Inquest disabled, and with other tools.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};
use std::{fs, path};

use anyhow::{Context, Result, anyhow, bail};
use inquest_commitsearch_engine::{MAX_SNAPSHOT_BYTES, Repository};
use inquest_proto::v1::{Manifest, TestCommand, Trace};
use inquest_runtimes::{
    Host, LIMITS, Request, RunnerOptions, TestLanguage, Workspace, log_of, prepare, python_installation,
    test_language_for,
};
use inquest_sandbox::Limits;
use inquest_stacktrace::Match;
use inquest_symex_calls::{
    BaselineOutcome, Control, Options, RunOptions, Runner, TargetFailure, Techniques, reproduce,
};

use super::args::Args;
use super::case::Case;
use super::fuzzers;

const PEERS: [&str; 2] = ["CrossHair", "Pynguin"];
const TEST_TIMEOUT: Duration = Duration::from_secs(1);
static NEVER: AtomicBool = AtomicBool::new(false);

struct Subject<'a> {
    case: &'a Case,
    repository: Repository,
    host: Host,
    manifest: Manifest,
    report: Trace,
    runtime: &'static dyn TestLanguage,
    budget: Duration,
}

pub(super) fn run(cases: &[Case], args: &Args) -> Result<()> {
    let peers = args.peers.as_ref().map(path::absolute).transpose()?;
    let harnesses = args.fuzzers.as_ref().map(path::absolute).transpose()?;
    // For each kind of search, the number of cases that it reproduced and the number on which it could not run.
    let mut counts: BTreeMap<String, (usize, usize)> = BTreeMap::new();
    for case in cases {
        let subject = Subject::open(case, args, peers.as_deref().or(harnesses.as_deref()))
            .with_context(|| case.id.clone())?;
        let mut count = |name: String, search: &dyn Fn() -> Result<bool>| {
            let (started, counted) = (Instant::now(), counts.entry(name.clone()).or_default());
            let result = search();
            counted.0 += usize::from(matches!(result, Ok(true)));
            counted.1 += usize::from(result.is_err());
            let outcome = match result {
                Ok(is_found) => if is_found { "reproduced" } else { "missed" }.to_owned(),
                Err(error) => format!("could not run: {error:#}"),
            };
            println!("{:<20} {name:<25} {:>4.0} s  {outcome}", case.id, started.elapsed().as_secs_f64());
        };
        for part in &args.ablate {
            count(format!("Inquest without {part}"), &|| subject.search(part));
        }
        if let Some(directory) = &harnesses {
            count(fuzzers::name_of(case).to_owned(), &|| subject.fuzz(directory));
        }
        for (site, peer) in peers.iter().flat_map(|site| PEERS.map(|peer| (site, peer))) {
            count(peer.to_owned(), &|| subject.search_with(peer, site));
        }
    }
    println!("\n| Search | Reproduced, of {} | Could not run |\n|---|--:|--:|", cases.len());
    counts.iter().for_each(|(name, (found, failed))| println!("| {name} | {found} | {failed} |"));
    Ok(())
}

impl<'a> Subject<'a> {
    fn open(case: &'a Case, args: &Args, peers: Option<&Path>) -> Result<Self> {
        let clone = path::absolute(args.clones.join(&case.id))?;
        let environment = clone.join(".venv");
        let readable = [
            Some(environment.clone()),
            Some(clone.join("node_modules")),
            python_installation(&environment),
            peers.map(Path::to_owned),
        ];
        let report = Trace::from(&inquest_stacktrace::parse(&case.trace)?);
        let readable = readable.into_iter().flatten().filter(|it| it.exists()).collect();
        Ok(Self {
            case,
            repository: Repository::open(&clone)?,
            host: if case.language == "python" {
                Host::server(readable)
            } else {
                Host::shell(readable, &clone)
            },
            runtime: test_language_for(&report).context("the trace is not a traceback")?,
            manifest: Manifest::default(),
            report,
            budget: args.budget,
        })
    }

    fn workspace(&self, revision: &str) -> Result<Workspace> {
        let snapshot = self.repository.snapshot(self.repository.resolve(revision)?, MAX_SNAPSHOT_BYTES)?;
        Ok(Workspace::new(&snapshot.tar_gz, &self.host, None)?)
    }

    fn runner(&self, revision: &str) -> Result<Box<dyn Runner + '_>> {
        let setting = RunnerOptions { manifest: &self.manifest, report: Some(&self.report), cancel: &NEVER };
        Ok(self.runtime.start(self.workspace(revision)?, setting, None)?)
    }

    fn target_failure(&self) -> Result<TargetFailure> {
        self.runner(&self.case.bad)?
            .target_failure(&(&self.report).into())
            .context("no frame is in the repository")
    }

    fn baseline(&self) -> Result<Option<Box<dyn Runner + '_>>> {
        self.case
            .good
            .as_ref()
            .filter(|_| self.case.culprit.is_some())
            .map(|good| self.runner(good))
            .transpose()
    }

    fn search(&self, without: &str) -> Result<bool> {
        let [examples, mutation, solving] = ["examples", "mutation", "solving"].map(|part| part != without);
        let options = Options {
            tests: Vec::new(),
            techniques: Techniques { examples, mutation, solving },
            runs_examples: true,
            wants_neighbours: false,
            random_seed: 1,
        };
        let control = Control { budget: self.budget, cancel: &NEVER, progress: &|_| {} };
        let (mut runner, mut baseline) = (self.runner(&self.case.bad)?, self.baseline()?);
        let baseline = baseline.as_mut().map(|it| &mut **it as _);
        let reproduction =
            reproduce(&self.target_failure()?, self.runtime, &mut *runner, baseline, &options, control);
        let found = reproduction.map_err(|error| anyhow!("{error}"))?.result;
        Ok(found.is_ok_and(|it| {
            it.comparison.level == Match::Same && it.baseline_outcome != BaselineOutcome::FailsSameWay
        }))
    }

    /// Whether another tool reproduces the failure. The rule is the same as for Inquest: a test must raise the reported
    /// exception at the bad revision, and not at the good revision.
    fn search_with(&self, peer: &str, site: &Path) -> Result<bool> {
        let target_failure = self.target_failure()?;
        let tests = self.tests_of(peer, site, &target_failure)?;
        let (mut runner, mut baseline) = (self.runner(&self.case.bad)?, self.baseline()?);
        for test in tests {
            let failure_in = |runner: &mut Box<dyn Runner + '_>| {
                let run_options =
                    RunOptions { timeout: TEST_TIMEOUT, is_fresh: true, ..RunOptions::default() };
                let ran = runner.warm_up(&test).and_then(|()| runner.run(&test, run_options));
                ran.map(|it| it.outcome.failure().cloned()).map_err(|error| anyhow!("{error}"))
            };
            let Some(failure) = failure_in(&mut runner)? else { continue };
            if target_failure
                .compare(&failure, self.runtime, &|word| self.runtime.type_names().contains(&word))
                .0
                .level
                == Match::Same
            {
                let earlier = baseline.as_mut().map(failure_in).transpose()?.flatten();
                if earlier.is_none_or(|it| it.kind != failure.kind) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Whether a fuzzer reproduces the failure. Its harness must fail with the report's innermost file in the output.
    fn fuzz(&self, directory: &Path) -> Result<bool> {
        let target_failure = self.target_failure()?;
        let test = fuzzers::command(self.case, directory, &target_failure.entry().file, self.budget)?;
        let request =
            Request { manifest: &self.manifest, test: &test, report: Some(&self.report), cancel: &NEVER };
        let output = prepare(self.workspace(&self.case.bad)?, request)?.command().run(&[])?;
        let (log, site) = (
            String::from_utf8_lossy(&output.stdout),
            target_failure.production_frames().next().map(|it| format!("{}:", it.0.file)),
        );
        let has_finding = ["Failing input written", "failure while testing seed", "Uncaught Exception"]
            .iter()
            .any(|it| log.contains(it));
        match output.exit.success() {
            false if !has_finding => {
                bail!("{}", log_of(&output).lines().rev().take(3).collect::<Vec<_>>().join(" | "))
            }
            has_passed => Ok(!has_passed && site.is_some_and(|site| log.contains(&site))),
        }
    }

    fn tests_of(&self, peer: &str, site: &Path, target_failure: &TargetFailure) -> Result<Vec<String>> {
        let test = TestCommand { command: "exec python3 \"$@\"".to_owned(), ..TestCommand::default() };
        let request =
            Request { manifest: &self.manifest, test: &test, report: Some(&self.report), cancel: &NEVER };
        let artifact = prepare(self.workspace(&self.case.bad)?, request)?;
        let (entry, list) = (target_failure.entry(), artifact.scratch().join("tests.json"));
        let mut command = artifact.command();
        command.args(["-c", include_str!("peers.py"), peer, &entry.file]).args([site, &list]);
        command.args([u64::from(entry.line.unwrap_or(0)), self.budget.as_secs()].map(|it| it.to_string()));
        let output = command.limits(Limits { wall_time: Some(self.budget * 3), ..LIMITS }).run(&[])?;
        let Ok(tests) = fs::read(list) else {
            bail!("{}", log_of(&output).lines().last().unwrap_or("it was stopped"))
        };
        Ok(serde_json::from_slice(&tests)?)
    }
}
