//! Reads a Sentry envelope: a line of JSON followed by items, each of which is a line of JSON and a payload.

use serde_json::Value;

use super::{EventParts, client_report, metadata};
use crate::{ParsedRequest, ReadError, Skipped, json, limits, tree::TreeBudget};

/// Reads an envelope's event with its minidump and attachments, and skips other items. Damage after the event is not an
/// error: the rest of the envelope is skipped.
pub fn read_envelope(body: &[u8]) -> Result<ParsedRequest, ReadError> {
    let mut rest = body;
    let headers = header("the envelope's header", &mut rest)?;
    let (mut parts, mut items) = (EventParts::default(), 0);
    while !rest.trim_ascii_start().is_empty() {
        items += 1;
        let counted = limits::check_count("items in the envelope", items, limits::PARTS);
        let (item, read) = match counted.and_then(|()| header("an item's header", &mut rest)) {
            Ok(item) => {
                let read = read_item(&item, &mut rest, &mut parts);
                (item, read)
            }
            Err(error) => (Value::Null, Err(error)),
        };
        match read {
            Ok(()) => continue,
            Err(error) if !parts.has_failure() => return Err(error),
            Err(error) if item["attachment_type"] == "event.minidump" => parts.dump = Some(Err(error)),
            Err(_) => parts.add_truncated_part(item["filename"].as_str().map(Into::into)),
        }
        break;
    }
    let mut parsed = parts.assemble(&json::text(&headers["event_id"]))?;
    if let Some(failure) = &mut parsed.failure {
        failure.sent_time = metadata::time(&headers["sent_at"]);
    }
    Ok(parsed)
}

fn read_item<'a>(item: &Value, rest: &mut &'a [u8], parts: &mut EventParts<'a>) -> Result<(), ReadError> {
    let payload = payload(item, rest)?;
    match (item["type"].as_str(), item["attachment_type"].as_str()) {
        (None, _) => return Err(ReadError::malformed("an item's header", "it has no type")),
        (Some("event"), _) => parts.add_event(super::event(payload, &parts.budget)?),
        (Some("attachment"), Some("event.minidump")) => parts.dump = Some(Ok(payload)),
        (Some("attachment"), Some("event.payload")) => parts.add_msgpack_event(payload),
        (Some("attachment"), Some("event.breadcrumbs")) => parts.add_breadcrumbs(payload),
        (Some("attachment"), _) => parts.files.push((json::text(&item["filename"]), payload)),
        (Some("client_report"), _) => match super::event(payload, &parts.budget) {
            Ok(report) => client_report::add_discarded(&report, &mut parts.discarded),
            Err(_) => parts.skipped.push(Skipped::DamagedPart),
        },
        (Some(_), _) => parts.skipped.push(Skipped::OtherItem),
    }
    Ok(())
}

/// Returns the key of the DSN in an envelope's header. A tunnelled envelope is authenticated by this key.
pub fn envelope_dsn_key(mut body: &[u8]) -> Option<String> {
    let headers = header("the envelope's header", &mut body).ok()?;
    let (user_info, _) = headers["dsn"].as_str()?.split_once("://")?.1.split_once('@')?;
    user_info.split(':').next().map(str::to_owned)
}

fn header(what: &'static str, rest: &mut &[u8]) -> Result<Value, ReadError> {
    *rest = rest.trim_ascii_start();
    let line = line(rest);
    limits::check_size(what, line.len(), limits::HEADER_BYTES)?;
    json::object(what, line, &TreeBudget::default())
}

fn payload<'a>(item: &Value, rest: &mut &'a [u8]) -> Result<&'a [u8], ReadError> {
    if item["length"].is_null() {
        return Ok(line(rest));
    }
    let malformed = |problem| ReadError::malformed("an item", problem);
    let length =
        json::number(&item["length"]).ok_or_else(|| malformed("its length is not a whole number"))?;
    let split = usize::try_from(length).ok().and_then(|length| rest.split_at_checked(length));
    let (payload, after) =
        split.ok_or_else(|| malformed("the envelope ends before its length is reached"))?;
    if !matches!(after, [] | [b'\n', ..] | [b'\r', b'\n', ..]) {
        return Err(malformed(
            "it is longer than its declared length, which counts bytes and not characters",
        ));
    }
    *rest = after;
    Ok(payload)
}

fn line<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let (line, after) = rest.split_at(memchr::memchr(b'\n', rest).unwrap_or(rest.len()));
    *rest = after.get(1..).unwrap_or_default();
    line
}
