//! Formats jobs.

use std::path::PathBuf;

use inquest_client::json::enum_word;
use inquest_local::jobs::activity;
use inquest_proto::{
    names::{ProgramName, id_of},
    v1::{Blob, Job, TestResult, job, test_result::Outcome},
};
use inquest_stacktrace::Frame;

use crate::output::{Table, plain, plain_lines, time};

pub(super) fn table(jobs: &[Job]) -> Table {
    let mut table = Table::new(["id", "program", "work", "state", "created"]);
    for job in jobs {
        let work = match job.work {
            Some(job::Work::Generate(_)) => "generate",
            Some(job::Work::Run(_)) => "run",
            Some(job::Work::Check(_)) => "check",
            None => "-",
        };
        table.row([&id_of(&job.name), &program(job), &work, &state(job), &time(job.create_time)]);
    }
    table
}

/// Describes a job. `tests` has the paths of the tests that the job ran, if they are known.
pub(super) fn details(job: &Job, tests: &[PathBuf]) -> String {
    let mut fields = vec![
        ("Job", id_of(&job.name)),
        ("Program", program(job)),
        ("State", state(job)),
        ("Created", time(job.create_time)),
    ];
    let blob = |title, blob: &Option<Blob>| blob.as_ref().map(|blob| (title, blob.name.clone()));
    let mut rest = String::new();
    match &job.result {
        Some(job::Result::Generated(generated)) => {
            fields.push(("Result", generated.summary.clone()));
            fields.push(("Tests", format!("inquest jobs download {} --out DIR", id_of(&job.name))));
        }
        Some(job::Result::Ran(ran)) => {
            fields.extend(blob("Spectra", &ran.spectra));
            rest = results(&ran.results, tests).to_string();
        }
        Some(job::Result::Checked(checked)) => {
            fields.push(("Result", checked.summary.clone()));
            rest = plain_lines(&checked.log, "  ");
        }
        Some(job::Result::Failure(failure)) => {
            fields.push(("Cause", failure.message.clone()));
            rest = plain_lines(&failure.log, "  ");
        }
        None => fields.extend(job.progress.as_ref().map(|_| ("Progress", activity(job)))),
    }
    let lines: Vec<_> = fields.iter().map(|(title, value)| format!("{title:<9} {}", plain(value))).collect();
    format!("{}\n\n{rest}", lines.join("\n"))
}

fn results(results: &[TestResult], tests: &[PathBuf]) -> Table {
    let mut table = Table::new(["test", "outcome", "detail"]);
    for (index, result) in results.iter().enumerate() {
        let detail = match &result.crash {
            Some(crash) => match crash.frames.first() {
                Some(frame) => format!("{} in {}", crash.kind, Frame::from(frame)),
                None => crash.kind.clone(),
            },
            None if result.outcome() == Outcome::Passed => format!("exit status {}", result.exit_code),
            None => result.reason.clone(),
        };
        let test =
            tests.get(index).map_or_else(|| (index + 1).to_string(), |path| path.display().to_string());
        table.row([&test, &enum_word(result.outcome().as_str_name()), &detail]);
    }
    table
}

fn program(job: &Job) -> String {
    ProgramName::of(&job.name).map(|program| program.id().to_owned()).unwrap_or_default()
}

fn state(job: &Job) -> String {
    enum_word(job.state().as_str_name())
}
