//! Seeded property tests: damaged input produces an error or a failure within the limits, and never a panic.

use fastrand::Rng;
use inquest_ingest_engine::{ParsedRequest, ReadError, encoding, limits, scrub, sentry};
use serde_json::{Value, json};

use crate::{failure, form, gzip, scrub::PRIVATE, upload};

const ROUNDS: u64 = 2000;

pub(crate) fn damaged(seed: u64, original: &[u8]) -> Vec<u8> {
    let (mut random, mut bytes) = (Rng::with_seed(seed), original.to_vec());
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..=bytes.len());
        let end = random.usize(start..=bytes.len().min(start + 24));
        let replacement = match random.u8(..4) {
            0 => Vec::new(),
            1 => bytes[start..end].repeat(3),
            2 => vec![random.u8(..)],
            _ => vec![*random.choice(b"\"\\\r\n-:=@/0{[").unwrap()],
        };
        bytes.splice(start..end, replacement);
    }
    bytes.truncate(if random.u8(..8) == 0 { random.usize(..=bytes.len()) } else { bytes.len() });
    bytes
}

#[track_caller]
fn check(original: &[u8], read: impl Fn(&[u8]) -> Result<ParsedRequest, ReadError>) {
    let mut refused = 0;
    for seed in 0..ROUNDS {
        match read(&damaged(seed, original)) {
            Ok(parsed) => {
                assert!(parsed.failure.is_none_or(|it| it.attributes.len() <= limits::ATTRIBUTES))
            }
            Err(_) => refused += 1,
        }
    }
    assert!((1..ROUNDS).contains(&refused), "the damage is too mild or too severe: {refused} were refused");
}

#[test]
fn damaged_bodies_are_read_or_refused() {
    let event = crate::sentry::hang().to_string();
    check(event.as_bytes(), sentry::read_event);
    let envelope =
        format!("{{}}\n{{\"type\":\"attachment\",\"length\":2}}\nab\n{{\"type\":\"event\"}}\n{event}");
    check(envelope.as_bytes(), sentry::read_envelope);
    check(&upload::crashpad_form("1"), |body| upload::read(upload::FORM, &[], body));
    let packed = rmp_serde::to_vec(&crate::sentry::hang()).unwrap();
    check(&form(&[("__sentry-event", &packed), ("upload_file_minidump", crate::DUMP)]), |it| {
        upload::read(upload::FORM, &[], it)
    });
    check(&gzip(event.as_bytes()), |body| sentry::read_event(&encoding::decode("gzip", body, 1 << 20)?));
}

#[test]
fn a_field_of_the_wrong_type_does_not_lose_the_event() {
    fn change(value: &mut Value, random: &mut Rng) {
        let odd = [
            json!(null),
            json!(-1),
            json!(1e300),
            json!(u64::MAX),
            json!("0xé+"),
            json!([[]]),
            json!({"values": 1}),
        ];
        match value {
            _ if random.u8(..12) == 0 => *value = random.choice(odd).unwrap(),
            Value::Array(items) => items.iter_mut().for_each(|item| change(item, random)),
            Value::Object(fields) => fields.values_mut().for_each(|field| change(field, random)),
            _ => {}
        }
    }
    for seed in 0..ROUNDS {
        let (mut event, mut random) = (crate::sentry::hang(), Rng::with_seed(seed));
        event["timestamp"] = json!("2026-01-02T03:04:05-06:00");
        event["tags"] = json!([["a", "b"]]);
        event["debug_meta"] = json!({"images": [{"image_addr": "0x10", "image_size": 5}]});
        event["stacktrace"] =
            json!({"frames": [{"instruction_addr": "0x11", "addr_mode": "abs", "lineno": 1}]});
        event.as_object_mut().unwrap().values_mut().for_each(|field| change(field, &mut random));
        event["release"] = json!("cart@1");
        assert_eq!(failure(sentry::read_event(event.to_string().as_bytes())).program, "cart", "{seed}");
    }
}

#[test]
fn a_secret_is_removed_whatever_the_previous_lines_contain() {
    for seed in 0..10 * ROUNDS {
        let pick = |salt| PRIVATE[Rng::with_seed(seed + salt).usize(..PRIVATE.len())];
        let (noise, (text, left)) = (damaged(seed, pick(0).0.as_bytes()), pick(1));
        // A file that ends in this text must be safe to scrub too.
        let alone = scrub::file([b"\0", &noise[..]].concat(), 0).unwrap();
        assert_eq!(alone.len(), noise.len() + 1);
        let noise = String::from_utf8_lossy(&noise).replace("BEGIN", "");
        assert!(scrub::text(&format!("{noise}\n{text}")).ends_with(left), "{noise:?} {text:?}");
    }
}
