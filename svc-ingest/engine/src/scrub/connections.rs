//! Finds credentials in URLs, and in connection strings that identify them by position. Connection strings made of
//! pairs, such as ODBC's and libpq's, are read by `pairs`.

use std::ops::Range;

use super::{
    bytes::{span, tail},
    names::Secrecy,
    values::is_secret,
    word::Word,
};

pub(super) const TRIGGERS: [&str; 2] = ["://", "@"];
const MAX_USER_INFO_BYTES: usize = 512;

pub(super) fn read(word: Word) -> Option<Range<usize>> {
    match word.after() {
        [b':', b'/', b'/', rest @ ..] => Some(word.end + 3..word.end + 3 + user_info(rest)?),
        [b'@', host @ ..] => {
            before_host(&word.text[word.context_start..word.end], host).map(|it| word.end - it..word.end)
        }
        _ => None,
    }
}

/// Returns the length of `user:password` at the start of the text that follows a URL's scheme.
fn user_info(text: &[u8]) -> Option<usize> {
    let url = &text[..span(text, MAX_USER_INFO_BYTES, is_part)];
    let authority = |from: usize| from + span(&url[from..], usize::MAX, |byte| !b"/?#".contains(&byte));
    let first = &url[..authority(0)];
    let length = memchr::memrchr(b'@', first).or_else(|| {
        // Passwords often contain unencoded slashes. In that case the text after the colon is not a port number.
        let port = &first[memchr::memchr(b':', first).filter(|_| url[0] != b'[')? + 1..];
        let digits = span(port, 6, |byte| byte.is_ascii_digit());
        let is_port = digits > 0 && matches!(port.get(digits), None | Some(b',' | b';' | b'\'' | b')'));
        let at = memchr::memchr(b'@', url).filter(|_| !is_port)?;
        memchr::memrchr(b'@', &url[..authority(at)])
    })?;
    (&url[..length] != b"git").then_some(length)
}

/// The length of the password in Go's `user:password@tcp(host)`, Oracle's `thin:user/password@host`, and
/// `user:password@host:port`.
fn before_host(before: &[u8], host: &[u8]) -> Option<usize> {
    let is_dsn = [&b"tcp("[..], b"unix(", b"(", b"/"].iter().any(|start| host.starts_with(start));
    let name = span(host, 64, |byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
    if name == 0 && !is_dsn {
        return None;
    }
    let has_port = host[name..].strip_prefix(b":").is_some_and(|port| {
        let digits = span(port, 6, |byte| byte.is_ascii_digit());
        // Neither a browser frame's `:line:column` nor a container image's `@sha256:digest` is a port.
        digits >= 2 && !port.get(digits).is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b':')
    });
    let login = tail(before, 128, |byte| is_part(byte) && byte != b'\'');
    let after = |separator: u8| memchr::memchr(separator, login).map(|at| &login[at + 1..]);
    let password = match memchr::memmem::find(login, b"jdbc:oracle:") {
        Some(_) => after(b'/')?,
        None => after(b':')
            .filter(|it| (is_dsn || has_port) && !it.starts_with(b":") && !it.starts_with(b"//"))?,
    };
    is_secret(password, Secrecy::Certain).then_some(password.len())
}

fn is_part(byte: u8) -> bool {
    byte > b' ' && !matches!(byte, b'"' | b'<' | b'>' | b'\\')
}
