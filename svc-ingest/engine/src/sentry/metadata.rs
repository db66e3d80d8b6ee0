//! Reads an event's metadata: its release, time, user, fingerprint, attributes and breadcrumbs.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::{fmt::temporal::Pieces, tz::Offset};
use serde_json::Value;

use crate::{
    Content, Failure,
    json::{self, entries, first_text, items, text},
    limits,
    scrub::truncate,
};

const ATTRIBUTE_FIELDS: [&str; 6] = ["dist", "level", "logger", "platform", "server_name", "transaction"];
/// Context fields whose names contain one of these differ in every event, and would crowd out useful attributes.
const VOLATILE_FIELDS: [&str; 6] = ["_time", "free_", "app_memory", "battery_", "span_id", "device_unique"];
/// RFC 3339 has no year past 9999.
const LATEST_TIME: Duration = Duration::from_secs(253_402_300_800);

pub(super) fn failure(event: &Value, event_id: &str, content: Content) -> Failure {
    let id = if event_id.is_empty() { &text(&event["event_id"]) } else { event_id };
    let (program, version) = release(event);
    let mut fingerprint: Vec<_> = items(&event["fingerprint"]).iter().map(text).collect();
    let mut build_id = String::new();
    if let Content::Trace(trace) = &content {
        // SDKs list the executable first.
        build_id = trace.modules.first().map(|module| module.build_id.clone()).unwrap_or_default();
        let entry = if event["logentry"].is_object() { &event["logentry"] } else { &event["message"] };
        let template = text(&entry["message"]);
        let has_parameters = !template.is_empty() && !entries(&entry["params"]).is_empty();
        if fingerprint.is_empty() && trace.frames.is_empty() && event["exception"].is_null() && has_parameters
        {
            fingerprint = vec![template];
        }
    }
    fingerprint.truncate(limits::FINGERPRINT_PARTS);
    let mut failure = Failure {
        id: id.replace('-', "").to_ascii_lowercase(),
        program,
        version,
        build_id,
        content,
        time: time(&event["timestamp"]),
        user: first_text(&event["user"], &["id", "email", "username", "ip_address"]).replace("{{auto}}", ""),
        fingerprint: fingerprint.iter().map(|part| truncate(part, limits::FINGERPRINT_PART_BYTES)).collect(),
        breadcrumbs: items(&event["breadcrumbs"]).iter().filter_map(breadcrumb).collect(),
        ..Failure::default()
    };
    add_attributes(&mut failure, event);
    failure
}

/// Returns the program and the version. A release is `PROGRAM@VERSION`, or only a version. The name of an npm package
/// may itself start with `@`.
fn release(event: &Value) -> (String, String) {
    let (release, app) = (text(&event["release"]), &event["contexts"]["app"]);
    match release.rsplit_once('@') {
        Some((program, version)) if !program.is_empty() => (program.into(), version.into()),
        _ if release.is_empty() => {
            (first_text(app, &["app_identifier", "app_name"]), text(&app["app_version"]))
        }
        _ => (first_text(app, &["app_identifier", "app_name"]), release),
    }
}

/// Adds an event's attributes. Their number is limited, so the most useful are added first.
fn add_attributes(failure: &mut Failure, event: &Value) {
    failure.add_attribute("environment", &text(&event["environment"]));
    entries(&event["tags"]).into_iter().for_each(|(key, value)| failure.add_attribute(&key, &text(value)));
    ATTRIBUTE_FIELDS.iter().for_each(|key| failure.add_attribute(key, &text(&event[key])));
    failure.add_attribute("sdk.name", &text(&event["sdk"]["name"]));
    failure.add_attribute("sdk.version", &text(&event["sdk"]["version"]));
    if let Some(outermost) = items(&event["exception"]).last() {
        failure.add_attribute("handled", &text(&outermost["mechanism"]["handled"]));
    }
    failure.add_attribute("request.method", &text(&event["request"]["method"]));
    failure.add_attribute(
        "request.url",
        text(&event["request"]["url"]).split(['?', '#']).next().unwrap_or_default(),
    );

    let mut contexts = entries(&event["contexts"]);
    contexts.sort_by_key(|(name, _)| !["os", "runtime", "browser", "device", "gpu"].contains(&name.as_str()));
    contexts.push(("extra".into(), &event["extra"]));
    for (context, fields) in contexts {
        let is_useful = |key: &str| key != "type" && !VOLATILE_FIELDS.iter().any(|part| key.contains(part));
        for (key, value) in fields.as_object().into_iter().flatten().filter(|(key, _)| is_useful(key)) {
            failure.add_attribute(
                &format!("{}.{key}", truncate(&context, limits::ATTRIBUTE_KEY_BYTES)),
                &text(value),
            );
        }
    }
}

fn breadcrumb(breadcrumb: &Value) -> Option<String> {
    let data = &breadcrumb["data"];
    let words = [
        text(&breadcrumb["message"]),
        first_text(data, &["method", "http.method"]),
        first_text(data, &["url", "to"]),
        first_text(data, &["status_code", "http.response.status_code"]),
    ];
    let words: Vec<_> = words.into_iter().filter(|word| !word.is_empty()).collect();
    let words = [first_text(breadcrumb, &["category", "type"]), words.join(" ")];
    let words: Vec<_> = words.into_iter().filter(|part| !part.is_empty()).collect();
    let is_printable = |time: &SystemTime| (UNIX_EPOCH..UNIX_EPOCH + LATEST_TIME).contains(time);
    let time = time(&breadcrumb["timestamp"]).filter(is_printable);
    let time = time.map_or(String::new(), |time| format!("{} ", humantime::format_rfc3339_millis(time)));
    let level = Some(text(&breadcrumb["level"])).filter(|level| !level.is_empty());
    let level = level.map_or(String::new(), |level| format!("[{level}] "));
    (!words.is_empty()).then(|| format!("{time}{level}{}", words.join(": ")))
}

/// Parses seconds since 1970, or an RFC 3339 time. A missing offset means UTC.
pub(super) fn time(value: &Value) -> Option<SystemTime> {
    if let Some(seconds) = value.as_f64() {
        return UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?);
    }
    let text = json::text(value);
    let pieces = Pieces::parse(&text).ok()?;
    let offset = pieces.to_numeric_offset().unwrap_or(Offset::UTC);
    let timestamp = offset.to_timestamp(pieces.date().to_datetime(pieces.time()?)).ok()?;
    // An earlier time is a placeholder, such as Go's zero time in the year 1.
    SystemTime::try_from(timestamp).ok().filter(|time| *time >= UNIX_EPOCH)
}
