//! Converts stored records into the API's messages.

use std::fmt::Display;

use inquest_bucket_engine::stats::{
    self, Breakdown, Build, Comparison, DAY_SECONDS, Fix, HOUR_SECONDS, Scope, Spike, day_of,
};
use inquest_bucket_engine::{BucketId, VariantId};
use inquest_platform::Result;
use inquest_proto::Timestamp;
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{self, Correlation, Replay, Resolution, Trace, VersionCount};

use crate::records::{self, Bucket, Read, Variant};
use crate::{Config, builds};

/// The command line's default project.
const DEFAULT_PROJECT: &str = "default";
const RECENT_DAYS: u32 = 14;
const FRAMES_IN_EVENTS: usize = 5;
const MERGED_IDS_SHOWN: usize = 1000;

/// Describes a bucket, without its trace.
pub(crate) fn bucket(
    store: &impl Read,
    program: &ProgramName,
    bucket: &Bucket,
    config: &Config,
) -> Result<v1::Bucket> {
    let (name, now) = (records::bucket_name(program, bucket.id), config.clock.now());
    let (record, tally) = (&bucket.record, &bucket.counts.tally);
    let breakdown = &tally.details.breakdown;
    let mut versions = breakdown.versions(Scope::default(), now);
    // Several versions may have been hit in the same second. The order of the builds shows which was last.
    versions.sort_by_key(|(version, _)| {
        tally.builds.iter().position(|it| it.version == *version).unwrap_or(usize::MAX)
    });
    let versions = versions
        .into_iter()
        .map(|(version, count)| VersionCount { version: version.to_owned(), count })
        .collect();
    let is_matched = builds::latest_match(store, program, &tally.builds)?.is_some();
    Ok(v1::Bucket {
        console_uri: config.page(&name),
        name,
        id: bucket.id.to_string(),
        program: program.id().to_owned(),
        signature: record.title.signature.clone(),
        explanation: record.title.explanation.clone(),
        kind: record.title.kind,
        count: tally.count,
        generated_count: tally.generated,
        label_count: tally.by_crash_key,
        uncertain_count: tally.uncertain,
        selected_count: tally.count,
        user_count: tally.users.count(),
        variant_count: bucket.variants.len() as u32,
        daily_counts: daily_counts(breakdown, Scope::default(), now),
        selected_user_count: tally.users.count(),
        environments: breakdown.environments(),
        owners: record.owners.clone(),
        replay: record.replays.last().map(|it| replay(program, bucket, it)),
        assignee: record.assignee.clone(),
        first_seen_time: tally.seen.and_then(|(first, _)| time(first)),
        last_seen_time: tally.seen.and_then(|(_, last)| time(last)),
        last_version: first_named(&tally.builds, |build| &build.version).unwrap_or_default().to_owned(),
        versions,
        state: record.state,
        resolution: bucket.fix.as_ref().map(resolution),
        ignore_expire_time: record.ignore_end_time.and_then(time),
        tickets: record.tickets.clone(),
        data_request: record.data_request.clone(),
        solution: record.solution.clone(),
        spike: bucket.spike.filter(|spike| !spike.is_over(now)).map(spike),
        merged_ids: bucket.merged_ids.iter().take(MERGED_IDS_SHOWN).map(ToString::to_string).collect(),
        investigation: record.investigation.clone(),
        match_command: if is_matched {
            String::new()
        } else {
            match_command(program, bucket.id, &tally.builds)
        },
        ..v1::Bucket::default()
    })
}

/// Describes a bucket for a list, counting only the hits that the filter selects.
pub(crate) fn listed_bucket(
    store: &impl Read,
    program: &ProgramName,
    stored: &Bucket,
    scope: Scope<'_>,
    config: &Config,
) -> Result<v1::Bucket> {
    let whole = bucket(store, program, stored, config)?;
    if scope == Scope::default() {
        return Ok(whole);
    }
    let (tally, now) = (&stored.counts.tally, config.clock.now());
    let breakdown = &tally.details.breakdown;
    let last_version = breakdown.versions(scope, now).into_iter().map(|it| it.0).find(|it| !it.is_empty());
    let match_command = match last_version.map(Build::of_version) {
        Some(_) if whole.match_command.is_empty() && scope.version.is_none() => String::new(),
        Some(build) if builds::matching(store, program, &build)?.is_some() => String::new(),
        Some(build) => match_command(program, stored.id, &[build]),
        None => whole.match_command.clone(),
    };
    let selected_count = breakdown.count(scope, now);
    Ok(v1::Bucket {
        selected_count,
        // The bucket's total user count is more accurate, and includes users from format 1.
        selected_user_count: if selected_count == whole.count {
            whole.user_count
        } else {
            breakdown.users(scope)
        },
        daily_counts: daily_counts(breakdown, scope, now),
        last_seen_time: breakdown.last_seen(scope).and_then(time),
        last_version: last_version.unwrap_or_default().to_owned(),
        match_command,
        ..whole
    })
}

fn daily_counts(breakdown: &Breakdown, scope: Scope<'_>, now: u64) -> Vec<u64> {
    let tomorrow = day_of(now) + 1;
    breakdown.series(scope, DAY_SECONDS, tomorrow - RECENT_DAYS..tomorrow, now)
}

/// Describes a variant, without its trace.
pub(crate) fn variant(id: VariantId, variant: &Variant, bucket: &Bucket) -> v1::Variant {
    let Variant { record, counts, former_buckets, .. } = variant;
    let tally = &counts.as_ref().unwrap_or(&bucket.counts).tally;
    v1::Variant {
        id: id.to_string(),
        signature: record.title.signature.clone(),
        explanation: record.title.explanation.clone(),
        reason: if record.reason.is_empty() {
            "It started the bucket.".into()
        } else {
            record.reason.clone()
        },
        likeness: record.likeness,
        pinned: record.is_pinned,
        merged_from: former_buckets.last().map(ToString::to_string).unwrap_or_default(),
        count: tally.count,
        user_count: tally.users.count(),
        first_seen_time: tally.seen.and_then(|(first, _)| time(first)),
        last_seen_time: tally.seen.and_then(|(_, last)| time(last)),
        trace: None,
    }
}

/// The first few frames of a trace, which are enough for a ticket.
pub(crate) fn head(trace: &Trace) -> Trace {
    Trace {
        format: trace.format.clone(),
        kind: trace.kind.clone(),
        message: trace.message.clone(),
        report_kind: trace.report_kind,
        frames: trace.frames.iter().take(FRAMES_IN_EVENTS).cloned().collect(),
        ..Trace::default()
    }
}

pub(crate) fn correlation(finding: &stats::Correlation, comparison: &Comparison) -> Correlation {
    let stronger = finding.explained_by.map(|position| &comparison.findings[position]);
    Correlation {
        key: finding.key.clone(),
        value: finding.value.clone(),
        share: finding.share,
        baseline_share: finding.baseline_share,
        p_value: finding.p_value,
        explained_by: stronger.map(|it| format!("{}={}", it.key, it.value)).unwrap_or_default(),
    }
}

pub(crate) fn time(seconds: u64) -> Option<Timestamp> {
    Some(Timestamp { seconds: seconds as i64, nanos: 0 })
}

pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn resolution(fix: &Fix) -> Resolution {
    Resolution {
        versions: fix.versions.clone(),
        after_version: fix.after.clone(),
        resolve_time: time(fix.time),
        failing_versions: Vec::new(),
    }
}

fn spike(spike: Spike) -> v1::Spike {
    let start_time = time(u64::from(spike.first_hour) * HOUR_SECONDS);
    v1::Spike { start_time, machine_count: spike.machines, usual_count: spike.expected }
}

fn first_named(builds: &[Build], name: fn(&Build) -> &String) -> Option<&str> {
    builds.iter().map(|build| name(build).as_str()).find(|name| !name.is_empty())
}

/// The command that registers a build matching these reported builds. Words in capitals are for the user to fill in.
pub(crate) fn match_command(program: &ProgramName, bucket: BucketId, builds: &[Build]) -> String {
    let program_options = program_options(program);
    match (first_named(builds, |build| &build.version), first_named(builds, |build| &build.build_id)) {
        (Some(version), _) => {
            format!("inquest builds register {program_options} {} --commit REV", option("version", version))
        }
        (None, Some(id)) => format!(
            "inquest builds register {program_options} --version VERSION --commit REV {}",
            option("build-id", id)
        ),
        // No build can match reports that do not name one, so the user must open an investigation, which uses the
        // latest build.
        (None, None) => format!(
            "inquest builds register {program_options} --version VERSION --commit REV && {}",
            open_command(program, bucket)
        ),
    }
}

pub(crate) fn open_command(program: &ProgramName, bucket: BucketId) -> String {
    format!("inquest investigations open {bucket} {}", program_options(program))
}

/// The command that merges another bucket into a bucket, or splits a variant from it.
pub(crate) fn bucket_command(
    program: &ProgramName,
    verb: &str,
    bucket: BucketId,
    other: impl Display,
) -> String {
    format!("inquest buckets {verb} {bucket} {other} {}", program_options(program))
}

/// The options that name a program.
fn program_options(program: &ProgramName) -> String {
    match program.project().id() {
        DEFAULT_PROJECT => option("program", program.id()),
        project => format!("{} {}", option("program", program.id()), option("project", project)),
    }
}

/// Formats a command-line option. The value is quoted for a shell, and cannot be mistaken for another option.
fn option(name: &str, value: &str) -> String {
    let separator = if value.starts_with('-') { '=' } else { ' ' };
    let quoted = shlex::Quoter::new().allow_nul(true).quote(value).unwrap_or_default();
    format!("--{name}{separator}{quoted}")
}

/// Builds the curve for buckets with these hit counts. `points` are the buckets with the most hits.
pub(crate) fn curve(mut points: Vec<v1::curve::Point>, mut counts: Vec<u64>) -> v1::Curve {
    counts.sort_unstable_by(|a, b| b.cmp(a));
    let curve = stats::Curve::new(counts.iter().copied());
    points.iter_mut().enumerate().for_each(|(rank, point)| point.cumulative_share = curve.share(rank));
    let tier = |same: &[u64]| v1::curve::Tier { count: same[0], bucket_count: same.len() as u64 };
    v1::Curve {
        points,
        total_count: curve.total(),
        bucket_count: counts.len() as u64,
        buckets_for_half: curve.buckets_for(50) as u64,
        buckets_for_nine_tenths: curve.buckets_for(90) as u64,
        tiers: counts.chunk_by(PartialEq::eq).map(tier).collect(),
    }
}

/// A stored replay result, completed with its bucket's name and signature.
pub(crate) fn replay(program: &ProgramName, bucket: &Bucket, replay: &Replay) -> Replay {
    let name = records::bucket_name(program, bucket.id);
    Replay { bucket: name, signature: bucket.record.title.signature.clone(), ..replay.clone() }
}
