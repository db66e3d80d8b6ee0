//! Splits a `multipart/form-data` body that is already in memory.

use memchr::memmem;

use crate::{ReadError, limits};

pub struct Part<'a> {
    pub name: String,
    pub file_name: Option<String>,
    pub content: &'a [u8],
    /// Whether the body ends within this part, which is then the last part.
    pub is_truncated: bool,
}

/// The boundary is the body's first line, where the content type does not name one.
pub fn parts<'a>(content_type: &str, body: &'a [u8]) -> Result<Vec<Part<'a>>, ReadError> {
    let malformed = |problem| ReadError::malformed("the form", problem);
    let first_line = || {
        let start = body.strip_prefix(b"--")?;
        let line = start[..start.len().min(limits::HEADER_BYTES)].split(|byte| *byte == b'\r').next()?;
        Some(String::from_utf8_lossy(line).into_owned())
    };
    let boundary = parameter(content_type, "boundary").or_else(first_line).filter(|it| !it.is_empty());
    let delimiter = format!("\r\n--{}", boundary.ok_or_else(|| malformed("it has no boundary"))?);
    let opening = &delimiter.as_bytes()[2..];
    let start = memmem::find(body, opening).ok_or_else(|| malformed("its boundary does not occur in it"))?;

    let (mut parts, mut rest) = (Vec::new(), &body[start + opening.len()..]);
    while !rest.starts_with(b"--") {
        if parts.len() == limits::PARTS {
            return Err(ReadError::TooMany { what: "parts in the form", limit: limits::PARTS });
        }
        let end = memmem::find(rest, delimiter.as_bytes());
        let length = end.unwrap_or(rest.len());
        // The line break of an empty part's blank line is also that of the delimiter.
        let headers =
            memmem::find(&rest[..(length + 2).min(limits::HEADER_BYTES).min(rest.len())], b"\r\n\r\n");
        let headers =
            headers.or(end.is_none().then_some(0)).ok_or_else(|| malformed("a part's headers do not end"))?;
        let text = String::from_utf8_lossy(&rest[..headers]);
        let disposition =
            text.lines().find(|line| line.to_ascii_lowercase().starts_with("content-disposition:"));
        let disposition = disposition.unwrap_or_default();
        parts.push(Part {
            name: parameter(disposition, "name").unwrap_or_default(),
            file_name: parameter(disposition, "filename"),
            content: &rest[length.min(headers + 4)..length],
            is_truncated: end.is_none(),
        });
        if end.is_none() {
            break;
        }
        rest = &rest[length + delimiter.len()..];
    }
    Ok(parts)
}

/// The value of `; name=value` or `; name="value"` in a header.
fn parameter(header: &str, name: &str) -> Option<String> {
    let mut in_quotes = false;
    let is_separator = |character| {
        in_quotes ^= character == '"';
        character == ';' && !in_quotes
    };
    let mut pairs = header.split(is_separator).filter_map(|pair| pair.split_once('='));
    let (_, value) = pairs.find(|(key, _)| key.trim().eq_ignore_ascii_case(name))?;
    Some(value.trim().trim_matches('"').to_owned())
}
