//! Formats buckets, and their variants, samples, comments and history.

use std::fmt::Write;

use console::style;
use inquest_client::json::enum_word;
use inquest_proto::{
    names,
    v1::{
        Bucket, BucketChange, Comment, DataRequest, Sample, Solution, Suggestion, Trace, Variant,
        attachment::Data, bucket::State,
    },
};

use crate::output::{self, Table, plain, plain_lines, sparkline};

const FRAMES_PER_BUCKET: usize = 20;
const FRAMES_PER_VARIANT: usize = 8;

pub(super) fn buckets(buckets: &[Bucket]) -> String {
    let mut table = Table::new([
        "bucket",
        "count",
        "users",
        "14 days",
        "state",
        "program",
        "version",
        "last seen",
        "signature",
    ]);
    for bucket in buckets {
        let state =
            if bucket.spike.is_some() { "spiking".into() } else { enum_word(bucket.state().as_str_name()) };
        table.row([
            &bucket.id,
            &bucket.selected_count,
            &bucket.selected_user_count,
            &sparkline(&bucket.daily_counts),
            &state,
            &bucket.program,
            &or_dash(&bucket.last_version),
            &output::time(bucket.last_seen_time),
            &bucket.signature,
        ]);
    }
    match buckets.iter().filter(|bucket| !bucket.match_command.is_empty()).count() {
        0 => table.to_string(),
        unmatched => format!(
            "{table}\nNo registered build matches {unmatched} of these; `inquest buckets show BUCKET` says what to do."
        ),
    }
}

pub(super) fn bucket(bucket: &Bucket) -> String {
    let versions: Vec<_> =
        bucket.versions.iter().map(|it| format!("{} ({})", or_dash(&it.version), it.count)).collect();
    let spike = bucket.spike.map(|it| {
        let start = output::time(it.start_time);
        format!(
            "since {start}, with up to {} machines an hour where {:.1} were usual",
            it.machine_count, it.usual_count
        )
    });
    let variants =
        format!("{}; `inquest buckets variants {}` says why each is here", bucket.variant_count, bucket.id);
    let facts = [
        ("Bucket", bucket.id.clone()),
        ("Program", bucket.program.clone()),
        ("Kind", inquest_stacktrace::ReportKind::from(bucket.kind()).name().to_owned()),
        ("State", state(bucket)),
        ("Spike", spike.unwrap_or_default()),
        ("Reports", reports(bucket)),
        ("Users", if bucket.user_count > 0 { bucket.user_count.to_string() } else { String::new() }),
        ("14 days", sparkline(&bucket.daily_counts)),
        ("Versions", versions.join(", ")),
        ("Environments", bucket.environments.join(", ")),
        ("Owners", bucket.owners.join(", ")),
        ("Assignee", assignee(bucket)),
        ("Replay", bucket.replay.as_ref().map(|replay| replay.summary.clone()).unwrap_or_default()),
        ("First seen", output::time(bucket.first_seen_time)),
        ("Last seen", output::time(bucket.last_seen_time)),
        ("Variants", if bucket.variant_count > 1 { variants } else { String::new() }),
        ("Merged", bucket.merged_ids.join(", ")),
        ("Tickets", bucket.tickets.join(", ")),
        ("Asks for", bucket.data_request.as_ref().map(request).unwrap_or_default()),
        ("Solution", bucket.solution.as_ref().map(solution).unwrap_or_default()),
        ("Message", bucket.trace.as_ref().map(|trace| trace.message.clone()).unwrap_or_default()),
        ("Investigation", names::id_of(&bucket.investigation)),
        ("Console", bucket.console_uri.clone()),
    ];
    let mut text = format!("{}\n{}\n\n", style(plain(&bucket.signature)).bold(), plain(&bucket.explanation));
    for (title, fact) in facts.iter().filter(|(_, fact)| !fact.is_empty()) {
        let _ = writeln!(text, "{} {}", style(format!("{title:14}")).dim(), plain(fact));
    }
    let _ = write!(text, "\n{}", frames(bucket.trace.as_ref(), FRAMES_PER_BUCKET));
    if let Some(fix) = bucket.resolution.as_ref().filter(|it| !it.failing_versions.is_empty()) {
        let versions = fix.failing_versions.join(", ");
        let _ = writeln!(text, "\nIt has hits in {}, which should have the fix.", plain(&versions));
    }
    for Suggestion { evidence, command, .. } in &bucket.suggestions {
        let _ = write!(text, "\n{} If you agree, run:\n  {}\n", plain(evidence), plain(command));
    }
    if !bucket.match_command.is_empty() {
        let _ = write!(
            text,
            "\nNo registered build matches its reports. To investigate it, run:\n  {}",
            plain(&bucket.match_command)
        );
    }
    text
}

fn actor(token: &str, description: &str) -> String {
    if description.is_empty() { names::id_of(token) } else { description.to_owned() }
}

fn assignee(bucket: &Bucket) -> String {
    match bucket.suggested_assignee.as_str() {
        "" => bucket.assignee.clone(),
        author => format!("nobody; {author} wrote the verified commit"),
    }
}

pub(super) fn comments(comments: &[Comment]) -> String {
    let describe = |comment: &Comment| {
        let author = if comment.author.is_empty() {
            actor(&comment.actor, &comment.actor_description)
        } else {
            comment.author.clone()
        };
        let heading = format!("{}, {}", or_dash(&author), output::time(comment.create_time));
        format!("{}\n{}\n", style(plain(&heading)).bold(), plain_lines(&comment.text, "  "))
    };
    if comments.is_empty() {
        "It has no comments.".into()
    } else {
        comments.iter().map(describe).collect::<Vec<_>>().join("\n")
    }
}

pub(super) fn variants(variants: &[Variant]) -> String {
    let describe = |variant: &Variant| {
        let pin = if variant.pinned { ", pinned by a person" } else { "" };
        let heading =
            format!("{}  {}  ({}{pin})", variant.id, variant.signature, counted(variant.count, "hit"));
        let frames = frames(variant.trace.as_ref(), FRAMES_PER_VARIANT);
        format!("{}\n{}\n{frames}", style(plain(&heading)).bold(), plain(&variant.reason))
    };
    variants.iter().map(describe).collect::<Vec<_>>().join("\n")
}

pub(super) fn history(changes: &[BucketChange]) -> Table {
    let mut table = Table::new(["time", "event", "by", "what"]);
    for change in changes {
        let what = if change.note.is_empty() {
            change.summary.clone()
        } else {
            format!("{} ({})", change.summary, change.note)
        };
        table.row([
            &output::time(change.time),
            &change.event,
            &or_dash(&actor(&change.actor, &change.actor_description)),
            &what,
        ]);
    }
    table
}

pub(super) fn samples(samples: &[Sample]) -> String {
    if samples.is_empty() {
        return "Its samples have expired. Its next reports will be kept.".to_owned();
    }
    samples.iter().map(sample).collect::<Vec<_>>().join("\n")
}

fn sample(sample: &Sample) -> String {
    let report = sample.report.clone().unwrap_or_default();
    let (id, time) = (names::id_of(&sample.name), output::time(report.event_time));
    let heading = format!("Report {id}, version {}, {time}", or_dash(&report.version));
    let mut text = format!("{}\n", style(plain(&heading)).bold());
    for (key, value) in &report.attributes {
        let _ = writeln!(text, "  {} {}", style(format!("{}:", plain(key))).dim(), plain(value));
    }
    for line in &report.breadcrumbs {
        let _ = writeln!(text, "  {} {}", style("before:").dim(), plain(line));
    }
    let _ = match (report.text(), &sample.trace) {
        ([], Some(trace)) => {
            write!(
                text,
                "  {} {}\n{}",
                plain(&trace.kind),
                plain(&trace.message),
                frames(Some(trace), usize::MAX)
            )
        }
        (body, _) => writeln!(text, "{}", plain_lines(&inquest_text::decode(body), "  ")),
    };
    let attached = report.attachments.iter().filter_map(|attachment| match &attachment.data {
        Some(Data::Blob(blob)) => Some((format!("Attached: {}, as", attachment.name), blob)),
        _ => None,
    });
    let own = [("The whole text is", sample.full_text.as_ref()), ("The dump is", report.dump_blob())];
    for (what, blob) in
        own.into_iter().filter_map(|(what, blob)| Some((what.to_owned(), blob?))).chain(attached)
    {
        let _ = writeln!(text, "  {} the blob {}.", plain(&what), plain(&blob.name));
    }
    text
}

pub(super) fn state(bucket: &Bucket) -> String {
    let fix = bucket.resolution.as_ref().map_or(String::new(), |it| {
        match (&it.versions[..], it.after_version.as_str()) {
            ([], "") => String::new(),
            ([], after) => format!(" in the version after {after}"),
            (versions, _) => format!(" in {}", versions.join(" and ")),
        }
    });
    match (bucket.state(), bucket.ignore_expire_time) {
        (State::Resolved, _) => format!("resolved{fix}"),
        (State::Regressed, _) => format!("regressed, after it was resolved{fix}"),
        (State::Ignored, end @ Some(_)) => format!("ignored until {}", output::time(end)),
        (state, _) => enum_word(state.as_str_name()),
    }
}

pub(super) fn request(request: &DataRequest) -> String {
    let wanted = request.wanted_data.clone().unwrap_or_default();
    let parts: Vec<_> =
        wanted.full_dump.then(|| "a full dump".to_owned()).into_iter().chain(wanted.files).collect();
    let (reports, end) =
        (counted(request.remaining_count.into(), "more report"), output::time(request.expire_time));
    format!("{} with {reports}, until {end}", parts.join(", "))
}

pub(super) fn solution(solution: &Solution) -> String {
    format!("{} {}", solution.text, solution.uri).trim().to_owned()
}

pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn reports(bucket: &Bucket) -> String {
    let mut text = format!("{} from the field", bucket.count);
    let parts = [
        (bucket.label_count, "of them counted by a crash key"),
        (bucket.uncertain_count, "by a key that another bucket shares"),
        (bucket.generated_count, "generated"),
    ];
    for (count, what) in parts.into_iter().filter(|(count, _)| *count > 0) {
        let _ = write!(text, ", {count} {what}");
    }
    text
}

fn frames(trace: Option<&Trace>, limit: usize) -> String {
    let (frames, mut text) = (trace.map_or(&[][..], |trace| &trace.frames), String::new());
    for (depth, frame) in frames.iter().take(limit).enumerate() {
        let _ =
            writeln!(text, "  #{depth:<2} {}", plain(&inquest_stacktrace::Frame::from(frame).to_string()));
    }
    if frames.len() > limit {
        let _ = writeln!(text, "  and {} more frames", frames.len() - limit);
    }
    text
}

fn or_dash(text: &str) -> &str {
    if text.is_empty() { "-" } else { text }
}
