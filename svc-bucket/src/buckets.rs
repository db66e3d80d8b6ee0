//! A stored bucket as its users see it.

use inquest_platform::Result;
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{Bucket, Sample, Trace, VersionCount};

use crate::builds;
use crate::records::{self, BucketRecord, Read};

/// The project that the command line works in unless it is told another.
const DEFAULT_PROJECT: &str = "default";

/// The bucket without its trace.
pub(crate) fn describe(store: &impl Read, record: &BucketRecord) -> Result<Bucket> {
    let program = ProgramName::of(&record.bucket.name)?;
    let mut bucket = record.bucket.clone();
    for sighting in record.sightings.iter().filter(|sighting| sighting.count > 0) {
        match bucket.versions.iter_mut().find(|known| known.version == sighting.version) {
            Some(known) => known.count += sighting.count,
            None => bucket
                .versions
                .push(VersionCount { version: sighting.version.clone(), count: sighting.count }),
        }
    }
    if builds::latest_match(store, &program, &record.sightings)?.is_none() {
        bucket.match_command = match_command(&program, record);
    }
    Ok(bucket)
}

pub(crate) fn first_trace(store: &impl Read, program: &ProgramName, bucket: &str) -> Result<Option<Trace>> {
    let sample: Option<Sample> = store.read(&records::samples(program, bucket).number(0))?;
    Ok(sample.and_then(|sample| sample.trace))
}

/// The command that gives the bucket a build. Words in capitals are for the user to fill in.
pub(crate) fn match_command(program: &ProgramName, record: &BucketRecord) -> String {
    let version = record.sightings.iter().map(|it| &it.version).find(|version| !version.is_empty());
    let build_id = record.sightings.iter().map(|it| &it.build_id).find(|build_id| !build_id.is_empty());
    let mut place = option("program", program.id());
    if program.project().id() != DEFAULT_PROJECT {
        place = format!("{place} {}", option("project", program.project().id()));
    }
    match (version, build_id) {
        (Some(version), _) => {
            format!("inquest builds register {place} {} --commit REV", option("version", version))
        }
        (None, Some(id)) => format!(
            "inquest builds register {place} --version VERSION --commit REV {}",
            option("build-id", id)
        ),
        // No build can match reports that name none, so the user must choose.
        (None, None) => format!("inquest investigations open {} {place} --version VERSION", record.bucket.id),
    }
}

/// An option whose value stays text in a shell, and is not taken for another option.
fn option(name: &str, value: &str) -> String {
    let joint = if value.starts_with('-') { '=' } else { ' ' };
    if value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+/:@".contains(c)) {
        format!("--{name}{joint}{value}")
    } else {
        format!("--{name}{joint}'{}'", value.replace('\'', r"'\''"))
    }
}
