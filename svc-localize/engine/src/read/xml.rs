//! Walks an XML file without holding it in memory. Only the predefined entities are expanded.

use std::borrow::Cow;
use std::io::{BufReader, Read};

use quick_xml::errors::Error;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use super::{ReadError, TextFile};

/// The largest tag or run of text.
const MAX_NODE_BYTES: u64 = 64 << 20;
const MAX_DEPTH: usize = 128;

pub(super) enum Node<'a> {
    Open(&'a str, Attributes<'a>),
    Close(&'a str),
    Text(Cow<'a, str>),
}

pub(super) struct Attributes<'a>(&'a BytesStart<'a>);

/// Calls `visit` for each node, and returns whether the file was complete.
pub(super) fn walk(
    text: TextFile,
    mut visit: impl FnMut(Node<'_>) -> Result<(), ReadError>,
) -> Result<bool, ReadError> {
    let path = text.path.clone();
    let damaged = |problem: String| Err(ReadError::Damaged { path: path.clone(), problem });
    // Bytes that are not UTF-8, as in a test's captured output, become U+FFFD.
    let decoded = inquest_text::decode_stream(text.into_reader());
    let mut reader = quick_xml::Reader::from_reader(BufReader::new(decoded).take(0));
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().allow_dangling_amp = true;
    let (mut buffer, mut depth) = (Vec::new(), 0);
    loop {
        buffer.clear();
        reader.get_mut().set_limit(MAX_NODE_BYTES);
        let event = reader.read_event_into(&mut buffer);
        if reader.get_mut().limit() == 0 {
            return damaged(format!("a tag or a text exceeds the limit of {} MiB", MAX_NODE_BYTES >> 20));
        }
        match event {
            Ok(Event::Start(_)) if depth == MAX_DEPTH => {
                return damaged(format!("its elements are nested past the limit of {MAX_DEPTH}"));
            }
            Ok(Event::Start(tag)) => {
                depth += 1;
                visit(Node::Open(tag.local_name().into_inner(), Attributes(&tag)))?;
            }
            Ok(Event::End(tag)) => {
                depth -= 1;
                visit(Node::Close(tag.local_name().into_inner()))?;
            }
            Ok(Event::Text(text)) => visit(Node::Text(text.into_inner()))?,
            Ok(Event::CData(text)) => visit(Node::Text(text.into_inner()))?,
            Ok(Event::GeneralRef(name)) => visit(Node::Text(plain(&format!("&{};", &*name)).into()))?,
            Ok(Event::Eof) => return Ok(depth == 0),
            Ok(_) => {}
            // A syntax error at the very end of the input means that the file is truncated.
            Err(Error::Syntax(_))
                if depth > 0 && reader.get_mut().read(&mut [0]).is_ok_and(|count| count == 0) =>
            {
                return Ok(false);
            }
            Err(error) => return damaged(format!("at byte {}: {error}", reader.error_position())),
        }
    }
}

impl Attributes<'_> {
    /// Returns an attribute's value, or the empty string if it is absent.
    pub(super) fn text(&self, name: &str) -> String {
        self.find(name).map(|value| plain(&value)).unwrap_or_default()
    }

    pub(super) fn number(&self, name: &str) -> Option<f64> {
        self.find(name)?.trim().parse().ok()
    }

    fn find(&self, name: &str) -> Option<Cow<'_, str>> {
        let mut all = self.0.attributes();
        all.with_checks(false).map_while(Result::ok).find(|it| it.key.into_inner() == name).map(|it| it.value)
    }
}

fn plain(escaped: &str) -> String {
    unescape(escaped).map_or_else(|_| escaped.to_owned(), Cow::into_owned)
}
