//! Tests minidump uploads and content encodings.

use std::io::Read;

use flate2::{Compression, read::ZlibEncoder};
use inquest_ingest_engine::{
    Content, ParsedRequest, ReadError, Skipped,
    encoding::{decode, decode_start, measure},
    upload,
};
use serde_json::json;

use crate::{DUMP, failure, form, gzip};

pub(crate) const FORM: &str = "multipart/form-data; boundary=\"b0\"";

pub(crate) fn read(
    content_type: &str,
    query: &[(String, String)],
    body: &[u8],
) -> Result<ParsedRequest, ReadError> {
    upload::read(content_type, query, body.to_vec().into())
}

pub(crate) fn crashpad_form(guid: &str) -> Vec<u8> {
    form(&[
        ("\"prod\"", b"game"),
        ("\"ver\"", b"2.1"),
        ("\"guid\"", guid.as_bytes()),
        ("ptype", b"gpu"),
        ("\"empty\"", b""),
        ("\"log\"; filename=\"a;b.log\"", b"started\r\n"),
        ("\"upload_file_minidump\"; filename=\"dump\"", DUMP),
    ])
}

#[test]
fn crashpad_names_its_product_and_a_retry_has_the_same_id() {
    let upload = |guid| failure(read(FORM, &[("channel".into(), "beta".into())], &crashpad_form(guid)));
    let first = upload("machine 1");
    assert_eq!([&first.program, &first.version, &first.user], ["game", "2.1", "machine 1"]);
    assert_eq!(json!(first.attributes), json!({"channel": "beta", "ptype": "gpu"}));
    assert_eq!((&*first.files[0].name, &first.files[0].content[..]), ("a;b.log", &b"started\r\n"[..]));
    assert_eq!(first.content, Content::Dump(DUMP.into()));
    assert!(first.id == upload("machine 1").id && first.id != upload("machine 2").id);
}

#[test]
fn a_sentry_event_is_read_from_every_kind_of_form_field() {
    let event = json!({"release": "game@3", "tags": {"level": "9"}});
    let (text, packed) = (event.to_string(), rmp_serde::to_vec(&event).unwrap());
    let wrappings: [&[(&str, &[u8])]; 4] = [
        &[("sentry", text.as_bytes())],
        &[("\"sentry[release]\"", b"game@3"), ("\"sentry[tags][level]\"", b"9")],
        &[("sentry__2", &text.as_bytes()[9..]), ("sentry__1", &text.as_bytes()[..9])],
        &[("__sentry-event; filename=e", &packed)],
    ];
    for parts in wrappings {
        let body = form(&[parts, &[("upload_file_minidump", &gzip(DUMP))]].concat());
        let failure = failure(read(FORM, &[], &body));
        assert_eq!([&failure.program, &failure.version, &failure.attributes["level"]], ["game", "3", "9"]);
        assert_eq!(failure.content, Content::Dump(gzip(DUMP)));
    }
}

#[test]
fn damaged_breadcrumbs_do_not_lose_the_dump() {
    let cut_off = [&rmp_serde::to_vec(&json!({"message": "saved"})).unwrap()[..], &[0x91; 100_000]].concat();
    let parsed =
        read(FORM, &[], &form(&[("__sentry-breadcrumb1", &cut_off), ("upload_file_minidump", DUMP)]))
            .unwrap();
    assert_eq!(parsed.skipped, [Skipped::DamagedPart]);
    assert_eq!(parsed.failure.unwrap().breadcrumbs, ["saved"]);
}

#[test]
fn a_form_that_is_cut_short_keeps_its_dump_or_its_event() {
    let body = form(&[("upload_file_minidump", DUMP), ("log; filename=app.log", b"a long log")]);
    for end in body.len() - 70..body.len() - 4 {
        assert_eq!(failure(read(FORM, &[], &body[..end])).content, Content::Dump(DUMP.into()), "{end}");
    }
    let kept = failure(read(FORM, &[], &body[..body.len() - 12]));
    assert_eq!((kept.files.len(), &*kept.attributes["inquest.dropped_attachment"]), (0, "app.log"));

    let body = form(&[("sentry", br#"{"exception": [{"type": "Abort"}]}"#), ("upload_file_minidump", DUMP)]);
    assert_eq!(crate::trace(&failure(read(FORM, &[], &body[..body.len() - 20]))).kind, "Abort");
}

#[test]
fn a_bad_upload_is_refused_with_its_cause() {
    let whole = crashpad_form("1");
    for (content_type, body, cause) in [
        ("text/plain", &b"hello"[..], "neither a form nor a minidump"),
        ("multipart/form-data", &whole[..], "boundary not found"),
        (FORM, &whole[..whole.len() - 12], "cut short"),
        (FORM, &form(&[("file", DUMP)]), "no `upload_file_minidump`"),
        (FORM, &form(&[("upload_file_minidump", b"text")]), "neither a minidump nor a core file"),
    ] {
        let error = read(content_type, &[], body).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(failure(read("application/octet-stream", &[], DUMP)).content, Content::Dump(DUMP.into()));
}

#[test]
fn every_encoding_is_decompressed_up_to_the_limit() {
    let text = b"0123456789";
    let all = |encoder: &mut dyn Read| {
        let mut packed = Vec::new();
        encoder.read_to_end(&mut packed).unwrap();
        packed
    };
    // A stored block of ten bytes, and the empty last block.
    let brotli = [&[0x90, 0x00, 0x10][..], text, &[0x03]].concat();
    for (name, packed) in [
        ("GZIP", gzip(text)),
        ("deflate", all(&mut ZlibEncoder::new(&text[..], Compression::fast()))),
        ("zstd", zstd::encode_all(&text[..], 1).unwrap()),
        ("br", brotli),
    ] {
        assert_eq!(&*decode(name, &packed, 10).unwrap(), text, "{name}");
        assert_eq!(
            (measure(name, &packed, 10), decode_start(name, &packed, 4)),
            ((10, Ok(())), b"0123".into())
        );
        assert!(matches!(measure(name, &packed, 9), (9, Err(ReadError::TooLarge { .. }))), "{name}");
        assert!(matches!(decode(name, &packed, 9), Err(ReadError::TooLarge { .. })), "{name}");
        assert!(
            matches!(decode(name, &packed[..packed.len() / 2], 10), Err(ReadError::Malformed { .. })),
            "{name}"
        );
    }
    assert_eq!(decode("lzma", text, 10), Err(ReadError::UnknownEncoding("lzma".into())));
}

#[test]
fn only_the_compression_of_a_dump_is_detected_without_a_header() {
    for dump in [gzip(DUMP), zstd::encode_all(DUMP, 1).unwrap()] {
        assert_eq!(decode("", &dump, 1000).unwrap(), &dump[..]);
        assert_eq!(failure(read("", &[], &dump)).content, Content::Dump(dump.clone()));
    }
}
