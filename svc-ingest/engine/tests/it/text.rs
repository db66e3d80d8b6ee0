//! Tests how a report's text becomes traces.

use inquest_ingest_engine::traces_of;
use inquest_stacktrace::{ParseError, ReportKind};

#[test]
fn a_message_is_the_same_however_it_was_pasted() {
    for text in ["No room\nmore", "\r\n No\u{a0} room \r\n", "\x1b[32mNo room\x1b[0m", "```\nNo\troom\n```"] {
        assert_eq!(traces_of(text, ReportKind::InstallFailure).unwrap()[0].message, "No room");
        assert_eq!(traces_of(text, ReportKind::Crash), Err(ParseError::NoTrace));
    }
}
