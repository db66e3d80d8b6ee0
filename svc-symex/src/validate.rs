//! Validates the job in a request. Each error names the invalid field.

use std::path::{Component, Path};
use std::time::Duration;

use inquest_platform::invalid_field;
use inquest_proto::internal::Image;
use inquest_proto::names::checked_id;
use inquest_proto::time;
use inquest_proto::v1::{Attachment, Driver, GenerateWork, Job, Sanitizer, Target, TestInput, Trace};
use inquest_proto::v1::{job::Work, target::Program};
use inquest_symex_engine::Options;
use tonic::Status;

use crate::inputs::check_inputs;

const DEFAULT_BUDGET: Duration = Duration::from_secs(60);
const MAX_BUDGET: Duration = Duration::from_secs(24 * 3600);
const MAX_RUN_TIMEOUT: Duration = Duration::from_secs(60);
/// A job and its result together must fit the 4 MiB that gRPC clients accept.
const MAX_WORK_BYTES: usize = 1 << 20;
const MAX_DRIVER_BYTES: usize = 256 << 10;

pub(crate) fn job(job: &Job) -> Result<(), Status> {
    let target = job.target.as_ref().ok_or_else(|| invalid_field("job.target", "is required"))?;
    self::target(target)?;
    let work = job.work.as_ref().ok_or_else(|| invalid_field("job", "needs `generate`, `run` or `check`"))?;
    if work.encoded_len() > MAX_WORK_BYTES {
        return Err(invalid_field(
            "job",
            "its work is larger than 1 MiB; upload large or many inputs as a blob",
        ));
    }
    if job.round_count > Job::MAX_ROUNDS {
        return Err(invalid_field("job.round_count", format!("must be at most {}", Job::MAX_ROUNDS)));
    }
    let inputs = |field: &str, inputs: &[TestInput]| {
        check_inputs(inputs.iter(), fixed_arg_count(target)).map_err(|problem| invalid_field(field, problem))
    };
    match work {
        Work::Generate(generate) => {
            generation(generate)?;
            inputs("job.generate.seeds", &generate.seeds)
        }
        Work::Check(_) if !matches!(target.program, Some(Program::Snapshot(_))) => {
            Err(invalid_field("job.target", "needs a `snapshot` to check"))
        }
        Work::Check(test) => test.check().map_err(|problem| invalid_field("job.check", problem)),
        Work::Run(run) if run.inputs.is_empty() && run.suite.is_none() => {
            Err(invalid_field("job.run", "needs `inputs` or a `suite`"))
        }
        Work::Run(run) => {
            trace("job.run.expected", run.expected.as_ref())?;
            inputs("job.run.inputs", &run.inputs)
        }
    }
}

pub(crate) fn budget(work: &GenerateWork) -> Result<Duration, &'static str> {
    let given = work.budget.map_or(Some(DEFAULT_BUDGET), time::duration);
    given
        .filter(|budget| !budget.is_zero() && *budget <= MAX_BUDGET)
        .ok_or("must be above zero and at most 24 h")
}

fn generation(work: &GenerateWork) -> Result<(), Status> {
    budget(work).map_err(|problem| invalid_field("job.generate.budget", problem))?;
    trace("job.generate.reproduce", work.reproduce.as_ref())?;
    Attachment::check_all(&work.attachments).map_err(|it| invalid_field("job.generate.attachments", it))?;
    let is_possible = |given| time::duration(given).is_some_and(|it| !it.is_zero() && it <= MAX_RUN_TIMEOUT);
    if !work.run_timeout.is_none_or(is_possible) {
        return Err(invalid_field("job.generate.run_timeout", "must be above zero and at most 60 s"));
    }
    if !work.version.is_empty() {
        checked_id("a version", &work.version).map_err(|it| invalid_field("job.generate.version", it))?;
    }
    let mut options = Options::default();
    let switched = work.disabled_techniques.iter().try_for_each(|name| options.techniques.disable(name));
    switched
        .and_then(|()| options.check())
        .map_err(|it| invalid_field("job.generate.disabled_techniques", it))
}

pub(crate) fn fixed_arg_count(target: &Target) -> usize {
    let shape = target.manifest.as_ref().and_then(|manifest| manifest.input.as_ref());
    shape.map_or(0, |shape| shape.fixed_args.len())
}

pub(crate) fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

fn target(target: &Target) -> Result<(), Status> {
    if Sanitizer::try_from(target.sanitizer).is_err() {
        return Err(invalid_field("job.target.sanitizer", "is not one that this release knows"));
    }
    if let Some(Err(error)) = target.manifest.as_ref().map(inquest_manifest::check) {
        return Err(match error {
            inquest_manifest::Error::Value { key, problem } => {
                invalid_field(&format!("job.target.manifest.{key}"), problem)
            }
            other => invalid_field("job.target.manifest", other.to_string()),
        });
    }
    if !target.image.is_empty() {
        target.image.parse::<Image>().map_err(|problem| invalid_field("job.target.image", problem))?;
    }
    if let Some(Driver { origin, source }) = &target.driver {
        if !inquest_manifest::is_inside(origin) || !inquest_manifest::is_c_source(origin) {
            return Err(invalid_field(
                "job.target.driver.origin",
                "must be the relative path of a C or C++ source",
            ));
        } else if source.len() > MAX_DRIVER_BYTES {
            return Err(invalid_field("job.target.driver.source", "is larger than 256 KiB"));
        }
    }
    match target.program {
        None => Err(invalid_field("job.target", "needs a `snapshot` or a `binary`")),
        Some(_) => Ok(()),
    }
}

fn trace(field: &str, trace: Option<&Trace>) -> Result<(), Status> {
    match trace {
        Some(trace) if trace.frames.is_empty() => Err(invalid_field(field, "has no frames")),
        _ => Ok(()),
    }
}
