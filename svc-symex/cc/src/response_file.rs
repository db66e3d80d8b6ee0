//! Response files: an argument `@FILE` stands for the words in that file.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use crate::error::Error;

const MAX_DEPTH: usize = 16;

pub(crate) fn expand(words: impl Iterator<Item = OsString>) -> Result<Vec<OsString>, Error> {
    let mut expanded = Vec::new();
    for word in words {
        expand_word(word, 0, &mut expanded)?;
    }
    Ok(expanded)
}

fn expand_word(word: OsString, depth: usize, expanded: &mut Vec<OsString>) -> Result<(), Error> {
    let path = word.as_bytes().strip_prefix(b"@").map(OsStr::from_bytes);
    // Like other compilers, leave the word unchanged if it does not name a readable file.
    let Some((path, Ok(text))) = path.map(|path| (path, read(path))) else {
        expanded.push(word);
        return Ok(());
    };
    if depth == MAX_DEPTH {
        return Err(Error::ResponseFileDepth(path.into()));
    }
    split(&text).into_iter().try_for_each(|word| expand_word(word, depth + 1, expanded))
}

fn read(path: &OsStr) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    inquest_text::decode_stream_losslessly(File::open(path)?).read_to_end(&mut text)?;
    Ok(text)
}

fn split(text: &[u8]) -> Vec<OsString> {
    let mut words = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    let mut quote = None;
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => word.get_or_insert_default().extend(bytes.next()),
            _ if quote == Some(byte) => quote = None,
            b'"' | b'\'' if quote.is_none() => {
                quote = Some(byte);
                word.get_or_insert_default();
            }
            _ if quote.is_none() && byte.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.into_iter().chain(word).map(OsString::from_vec).collect()
}

/// The contents of a response file that holds these words.
pub(crate) fn join(words: &[OsString]) -> Vec<u8> {
    let mut text = Vec::new();
    for word in words {
        text.push(b'"');
        for &byte in word.as_bytes() {
            if matches!(byte, b'"' | b'\\') {
                text.push(b'\\');
            }
            text.push(byte);
        }
        text.extend(b"\"\n");
    }
    text
}
