//! Reads the headers of HTTP and gRPC requests.

use axum::http::HeaderMap;

/// Returns a header's value, or the empty string if the header is absent or is not text.
pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().trim()
}
