//! Sends one HTTP request, and classifies a failure as temporary or permanent.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::{HeaderMap, request::Builder};
use url::Url;

use super::{AGENT, origin};
use crate::blocking;

const MAX_REPLY_BYTES: u64 = 16 << 20;

/// Why a message was not accepted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    pub message: String,
    pub is_retryable: bool,
    /// How long the server has asked us to wait.
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub fn permanent(message: impl Into<String>) -> Self {
        Self { message: message.into(), is_retryable: false, retry_after: None }
    }

    pub fn temporary(message: impl Into<String>) -> Self {
        Self { is_retryable: true, ..Self::permanent(message) }
    }
}

/// A server's response, with any status.
pub struct Reply {
    /// The body. It is empty if it was truncated or too long.
    pub body: Vec<u8>,
    origin: String,
    status: u16,
    headers: HeaderMap,
}

/// Sends a request with the method and headers of `head`. The caller must have checked that the URL is allowed.
pub async fn send(url: &Url, head: Builder, json: Option<String>) -> Result<Reply, Failure> {
    let (origin, head) = (origin(url), head.uri(url.as_str()));
    let answer = blocking(move || {
        let (head, mut body) = match json {
            Some(json) => AGENT.run(head.header("Content-Type", "application/json").body(json)?),
            None => AGENT.run(head.body(())?),
        }?
        .into_parts();
        Ok((head, body.with_config().limit(MAX_REPLY_BYTES).read_to_vec().unwrap_or_default()))
    });
    match answer.await {
        Ok((head, body)) => Ok(Reply { body, origin, status: head.status.as_u16(), headers: head.headers }),
        Err(
            error @ (ureq::Error::Io(_)
            | ureq::Error::Timeout(_)
            | ureq::Error::HostNotFound
            | ureq::Error::Rustls(_)),
        ) => Err(Failure::temporary(format!("{origin} cannot be reached: {error}"))),
        // The other errors may quote the URL.
        Err(_) => Err(Failure::temporary(format!("{origin} cannot be reached, or does not speak HTTP"))),
    }
}

impl Reply {
    /// The failure that the status indicates, or `None` for success.
    pub fn failure(&self) -> Option<Failure> {
        let message = format!("{} answered with status {}", self.origin, self.status);
        let retry_after = retry_after(&self.headers, SystemTime::now());
        match self.status {
            200..300 => None,
            300..400 => Some(Failure::permanent(format!("{message}, and redirects are not followed"))),
            // GitHub also answers with 403 when a rate limit is reached.
            403 if retry_after.is_some() => Some(Failure { retry_after, ..Failure::temporary(message) }),
            408 | 429 | 500.. => Some(Failure { retry_after, ..Failure::temporary(message) }),
            _ => Some(Failure::permanent(message)),
        }
    }
}

/// Reads `Retry-After`, as seconds or a date. Without that header, uses the reset time of an exhausted GitHub rate
/// limit.
fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let seconds = |text: &str| text.parse().ok().map(Duration::from_secs);
    let until = |end: SystemTime| end.duration_since(now).unwrap_or_default();
    match header("retry-after") {
        Some(text) => seconds(text).or_else(|| httpdate::parse_http_date(text).ok().map(until)),
        None if header("x-ratelimit-remaining")? == "0" => {
            UNIX_EPOCH.checked_add(seconds(header("x-ratelimit-reset")?)?).map(until)
        }
        None => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_read_from_seconds_a_date_or_a_used_up_rate_limit() {
        let wait = |headers: &[(&str, &str)]| {
            let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            retry_after(&headers.collect(), UNIX_EPOCH + Duration::from_secs(100)).map(|it| it.as_secs())
        };
        assert_eq!(wait(&[("retry-after", "30")]), Some(30));
        assert_eq!(wait(&[("retry-after", "Thu, 01 Jan 1970 00:02:00 GMT")]), Some(20));
        assert_eq!(wait(&[("retry-after", "Thu, 01 Jan 1970 00:01:00 GMT")]), Some(0));
        assert_eq!(wait(&[("retry-after", "soon")]), None);
        assert_eq!(wait(&[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "160")]), Some(60));
        assert_eq!(wait(&[("x-ratelimit-remaining", "9"), ("x-ratelimit-reset", "160")]), None);
    }
}
