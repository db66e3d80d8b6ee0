//! Tests the readers of Sentry's envelopes and events.

use std::time::{Duration, UNIX_EPOCH};

use inquest_ingest_engine::{
    Content, Discarded, Failure, Skipped, limits,
    sentry::{envelope_dsn_key, header_key, read_envelope, read_event},
};
use inquest_stacktrace::{Format, ReportKind};
use serde_json::{Value, json};

use crate::{DUMP, failure, trace};

fn read(event: &Value) -> Failure {
    failure(read_event(event.to_string().as_bytes()))
}

fn stack(functions: &[&str]) -> Value {
    json!({ "frames": functions.iter().map(|name| json!({ "function": name })).collect::<Vec<_>>() })
}

pub(crate) fn hang() -> Value {
    let frame = json!({"module": "shop.Cart", "function": "total", "filename": "Cart.java", "lineno": 7});
    json!({
        "platform": "java",
        "exception": [{"type": "NotResponding", "module": "shop", "thread_id": 1, "mechanism": {"type": "ANR"}}],
        "threads": {"values": [
            {"id": 2, "held_locks": {"0xa": {"type": 1}}, "stacktrace": stack(&["save"])},
            {"id": 1, "held_locks": {"0xa": {"type": 8, "thread_id": 2}}, "stacktrace": {"frames": [frame]}},
        ]},
    })
}

#[test]
fn an_envelope_gives_its_event_and_attachments_and_skips_the_rest() {
    let envelope = "{\"event_id\":\"9EC79C33-EC99-42AB-8353-589FCB2E04DC\",\"dsn\":\"https://k3y:@host/42\"}\n\
                    {\"type\":\"attachment\",\"length\":5,\"filename\":\"a.txt\"}\né\r\n!\n\n\
                    {\"type\":\"from_the_future\"}\nanything\n\
                    {\"type\":\"event\"}\n{\"event_id\":\"1\",\"message\":\"hello\"}\r\n\
                    {\"type\":\"attachment\",\"length\":0}";
    let parsed = read_envelope(envelope.as_bytes()).unwrap();
    assert_eq!(parsed.skipped, [Skipped::OtherItem]);
    let failure = parsed.failure.unwrap();
    assert_eq!(failure.id, "9ec79c33ec9942ab8353589fcb2e04dc");
    assert_eq!((&*trace(&failure).message, trace(&failure).report_kind), ("hello", ReportKind::Custom));
    assert_eq!(
        Vec::from_iter(failure.files.iter().map(|file| &file.content[..])),
        ["é\r\n!".as_bytes(), b""]
    );
    assert_eq!(envelope_dsn_key(envelope.as_bytes()).unwrap(), "k3y");
    assert_eq!(header_key("Sentry sentry_version=7,sentry_key=k3y, sentry_client=a/1"), Some("k3y"));

    let lone = read_envelope(b"{}\n{\"type\":\"attachment\"}\nx").unwrap();
    assert_eq!((lone.failure, lone.skipped), (None, vec![Skipped::LoneAttachment]));
}

#[test]
fn a_minidump_in_an_envelope_takes_the_place_of_the_stack() {
    let start = format!(
        "{{}}\n{{\"type\":\"event\"}}\n{{\"release\":\"game@2\"}}\n\
         {{\"type\":\"attachment\",\"attachment_type\":\"event.minidump\",\"length\":{}}}\n",
        DUMP.len()
    );
    let failure = failure(read_envelope(&[start.as_bytes(), DUMP].concat()));
    assert_eq!((&*failure.program, failure.content), ("game", Content::Dump(DUMP.into())));
}

#[test]
fn an_oversized_attachment_does_not_lose_the_event() {
    let large = "x".repeat(limits::ATTACHMENT_BYTES + 1);
    let envelope = format!(
        "{{}}\n{{\"type\":\"event\"}}\n{{}}\n{{\"type\":\"attachment\",\"filename\":\"big\"}}\n{large}"
    );
    let parsed = read_envelope(envelope.as_bytes()).unwrap();
    assert_eq!(parsed.skipped, [Skipped::AttachmentPastLimit]);
    assert_eq!(parsed.failure.unwrap().attributes["inquest.dropped_attachment"], "big");
}

#[test]
fn an_envelope_that_is_cut_after_its_event_keeps_the_event() {
    let event = "{}\n{\"type\":\"event\"}\n{\"exception\":[{\"type\":\"Abort\"}]}\n";
    for kind in ["event.attachment", "event.minidump"] {
        let item =
            json!({"type": "attachment", "attachment_type": kind, "filename": "a", "length": DUMP.len()});
        let envelope = [format!("{event}{item}\n").as_bytes(), DUMP].concat();
        for end in event.len() + 1..envelope.len() {
            let parsed = read_envelope(&envelope[..end]).unwrap();
            assert_eq!(parsed.skipped, [Skipped::DamagedPart], "{kind} {end}");
            let failure = parsed.failure.unwrap();
            assert_eq!((&*trace(&failure).kind, failure.files.len()), ("Abort", 0));
        }
    }
}

#[test]
fn a_client_report_gives_the_errors_that_the_sdk_has_discarded() {
    let entry =
        |reason, category, quantity| json!({"reason": reason, "category": category, "quantity": quantity});
    let report = json!({"discarded_events": [
        entry("queue_overflow", "error", 23_u64),
        entry("queue_overflow", "default", 2),
        entry("queue_overflow", "transaction", 1321),
        entry("made up", "error", u64::MAX),
    ]});
    let parsed = read_envelope(format!("{{}}\n{{\"type\":\"client_report\"}}\n{report}").as_bytes()).unwrap();
    let expected =
        [("queue_overflow", 25), ("other", 1_000_000)].map(|(reason, count)| Discarded { reason, count });
    assert_eq!((parsed.failure, parsed.skipped, parsed.discarded), (None, vec![], expected.into()));
}

#[test]
fn a_bad_envelope_is_refused_with_its_cause() {
    let event = |payload: String| format!("{{}}\n{{\"type\":\"event\"}}\n{payload}");
    for (envelope, cause) in [
        (String::new(), "the envelope's header is malformed"),
        ("{}\n{}\nx".into(), "no type"),
        ("{}\n{\"type\":\"event\",\"length\":99}\n{}".into(), "ends before"),
        ("{}\n{\"type\":\"event\",\"length\":1}\n{}".into(), "counts bytes"),
        ("{}\n{\"type\":\"event\",\"length\":-1}\n{}".into(), "not a whole number"),
        (event("[]".into()), "not a JSON object"),
        (event(format!("{{\"a\":{}", "[".repeat(100_000))), "nesting than the limit of 128"),
        (event(format!("{{\"a\":[{}0]}}", "{\"\":0},".repeat(100_000))), "parsed event is larger"),
        (event("x".repeat(limits::EVENT_BYTES + 1)), "limit of 1 MiB"),
        (format!("{{}}{}", "\n{\"type\":\"a\"}\nx".repeat(limits::PARTS + 1)), "limit of 1000"),
    ] {
        let error = read_envelope(envelope.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn json_that_is_not_quite_valid_is_read() {
    let event = b"\xef\xbb\xbf{\"message\":\"NaN \\\"\xff \\ud83d \\ud83d\\ude00 \\\\ud83d\",\"extra\":{\"a\":-Infinity}}";
    assert_eq!(trace(&failure(read_event(event))).message, "NaN \"\u{fffd} \u{fffd} 😀 \\ud83d");
}

#[test]
fn the_exception_that_started_a_chain_or_a_group_gives_the_stack() {
    let raised = |name: &str, ids: Value| json!({"type": name, "stacktrace": stack(&["main", name]), "mechanism": ids});
    let chain = json!([{"type": "NoStack"}, raised("Cause", json!({})), raised("Wrapper", json!({}))]);
    let group = json!([
        raised("Second", json!({"exception_id": 2, "parent_id": 0})),
        raised("Cause", json!({"exception_id": 1, "parent_id": 0})),
        raised("Wrapper", json!({"exception_id": 0})),
    ]);
    for values in [chain, group] {
        let failure = read(&json!({"exception": {"values": values}}));
        let trace = trace(&failure);
        assert_eq!(
            [&trace.kind, &trace.frames[0].function, &trace.related[0].title],
            ["Cause", "Cause", "Wrapper"]
        );
    }
}

#[test]
fn a_hang_keeps_its_threads_and_locks() {
    let failure = read(&hang());
    let trace = trace(&failure);
    assert_eq!(
        (trace.format, trace.report_kind, &*trace.kind),
        (Format::Java, ReportKind::Hang, "shop.NotResponding")
    );
    assert_eq!(trace.frames[0].to_string(), "shop.Cart.total (Cart.java:7)");
    assert_eq!(trace.threads[trace.wait_chain().holders[0]].frames[0].function, "save");
}

#[test]
fn addresses_are_resolved_to_their_images() {
    let frames = json!([
        {"instruction_addr": "0x9000"},
        {"instruction_addr": "0x20", "addr_mode": "rel:1"},
        {"instruction_addr": "0x5010"},
    ]);
    let failure = read(&json!({
        "platform": "native",
        "exception": {"values": [{"type": "SIGSEGV", "stacktrace": {"frames": frames}}]},
        "debug_meta": {"images": [
            {"code_file": "/opt/game", "code_id": "AB12", "image_addr": "0x5000", "image_size": 4096},
            {"code_file": "libc.so.6", "image_addr": "0x1000", "image_size": 4096},
        ]},
    }));
    let places: Vec<_> = trace(&failure).frames.iter().map(ToString::to_string).collect();
    assert_eq!(places, ["?? (/opt/game+0x10)", "?? (libc.so.6+0x20)", "??"]);
    assert_eq!(failure.build_id, "ab12");
}

#[test]
fn an_event_names_its_program_user_and_circumstances() {
    for (release, program, version) in
        [("cart@1.0+7", "cart", "1.0+7"), ("@shop/web@2", "@shop/web", "2"), ("3f2a9c", "app.shop", "3f2a9c")]
    {
        let failure = read(&json!({"release": release, "contexts": {"app": {"app_identifier": "app.shop"}}}));
        assert_eq!((&*failure.program, &*failure.version), (program, version));
    }
    for time in [json!(86400), json!("1970-01-02T00:00:00"), json!("1970-01-02T01:30:00.0+01:30")] {
        assert_eq!(read(&json!({ "timestamp": time })).time, Some(UNIX_EPOCH + Duration::from_hours(24)));
    }
    let failure = read(&json!({
        "user": {"id": 7, "email": "a@b.org"},
        "fingerprint": ["{{ default }}", 404],
        "tags": [["gpu", "r9"], ["inquest.kind", "ui_delay"]],
        "contexts": {"os": {"type": "os", "name": "Linux", "boot_time": "x"}},
    }));
    assert_eq!((&*failure.user, failure.kind), ("7", Some(ReportKind::UiDelay)));
    assert_eq!(failure.fingerprint, ["{{ default }}", "404"]);
    assert_eq!(json!(failure.attributes), json!({"gpu": "r9", "os.name": "Linux"}));
}

#[test]
fn an_exception_that_was_only_handled_or_suppressed_is_no_cause() {
    let kinds = |platform: &str, values: Value| {
        let failure = read(&json!({"platform": platform, "exception": values}));
        let related = trace(&failure).related.iter().map(|it| format!("{:?} {}", it.role, it.title));
        [trace(&failure).kind.clone()].into_iter().chain(related).collect::<Vec<_>>()
    };
    let raised = |kind: &str, mechanism: Value| json!({"type": kind, "mechanism": mechanism, "stacktrace": stack(&["f"])});
    let last = || raised("Last", json!({"exception_id": 0}));
    let linked = |source| {
        json!([raised("First", json!({"exception_id": 1, "parent_id": 0, "source": source})), last()])
    };
    assert_eq!(kinds("python", linked("__context__")), ["Last", "Other First"]);
    assert_eq!(kinds("python", linked("__cause__")), ["First", "Wrapper Last"]);

    let unmarked = |line: &str| {
        let frame = json!({"function": "f", "context_line": line, "post_context": ["  key", ") from error"]});
        json!([raised("First", json!({})), {"type": "Last", "stacktrace": {"frames": [frame]}}])
    };
    for line in ["  raise Last(key) from error", "raise Last("] {
        assert_eq!(kinds("python", unmarked(line))[0], "First", "{line}");
    }
    for line in ["return 1 / key", "raise Last('no word from them')"] {
        assert_eq!(kinds("python", unmarked(line))[0], "Last", "{line}");
    }

    let closing = raised("Closing", json!({"exception_id": 1, "parent_id": 0, "type": "suppressed"}));
    let cause = raised("First", json!({"exception_id": 2, "parent_id": 0, "type": "chained"}));
    assert_eq!(kinds("java", json!([closing, last()])), ["Last"]);
    assert_eq!(kinds("java", json!([cause, closing, last()])), ["First", "Wrapper Last"]);
}

#[test]
fn a_messages_template_groups_it_under_either_key() {
    for key in ["logentry", "message"] {
        let event =
            json!({key: {"message": "no cart for %s", "params": ["ann"], "formatted": "no cart for ann"}});
        assert_eq!(read(&event).fingerprint, ["no cart for %s"]);
    }
}

#[test]
fn androids_record_of_an_earlier_hang_is_a_hang() {
    let mut event = hang();
    event["exception"][0]["mechanism"]["type"] = "HistoricalAppExitInfo".into();
    assert_eq!(trace(&read(&event)).report_kind, ReportKind::Hang);
}

#[test]
fn a_time_may_have_any_offset_and_an_invalid_time_is_ignored() {
    for time in [
        "1970-01-02T00:00:00Z",
        "1970-01-02 00:00:00",
        "1970-01-01T18:00:00-06:00",
        "1970-01-02T01:30:00+0130",
    ] {
        assert_eq!(
            read(&json!({ "timestamp": time })).time,
            Some(UNIX_EPOCH + Duration::from_hours(24)),
            "{time}"
        );
    }
    for time in ["0001-01-01T00:00:00Z", "2026-01-02", "2026-01-02T03:04:05+99:99", "soon"] {
        assert_eq!(read(&json!({ "timestamp": time })).time, None, "{time}");
    }
}
