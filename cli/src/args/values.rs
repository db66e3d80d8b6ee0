//! Parsers for the values of options.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    time::Duration,
};

/// Parses a count above zero, such as the value of `--top` or `--limit`.
pub(crate) fn count(text: &str) -> Result<usize, String> {
    text.trim().parse().ok().filter(|&count| count > 0).ok_or_else(|| "give a whole number above 0".into())
}

/// Parses a time such as `2026-03-01T12:00:00Z`, or a duration before now such as `2h`.
pub(crate) fn point_in_time(text: &str) -> Result<inquest_proto::Timestamp, String> {
    let ago = humantime::parse_duration(text.trim_end_matches("ago").trim()).ok();
    let time = ago.and_then(|ago| std::time::SystemTime::now().checked_sub(ago));
    let time = time.or(humantime::parse_rfc3339_weak(text.trim()).ok()).map(inquest_proto::time::timestamp);
    let time = time.or_else(|| serde_json::from_value(text.trim().into()).ok());
    time.ok_or_else(|| "give a time such as 2026-03-01T12:00:00Z, or how long ago it was, such as 2h".into())
}

/// Parses `KEY=VALUE`.
pub(crate) fn attribute(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.trim().is_empty()).ok_or("give KEY=VALUE")?;
    Ok((key.trim().into(), value.trim().into()))
}

/// Parses a duration of up to a day, such as `90s` or `5m`.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(1)..=Duration::from_secs(24 * 3600);
    let duration = humantime::parse_duration(text).ok().filter(|it| allowed.contains(it));
    duration.ok_or_else(|| "give a time above zero and up to 24h, with its unit, such as 90s or 5m".into())
}

/// Parses an address to listen on. If a host name has several addresses, IPv4 is preferred.
pub(crate) fn address(text: &str) -> Result<SocketAddr, String> {
    let found = text.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| "give HOST:PORT, such as 127.0.0.1:7420".into())
}

/// Parses a duration of up to a year, such as `90s` or `1h 30m`. A bare number means seconds.
pub(crate) fn long_duration(text: &str) -> Result<Duration, String> {
    const MAX: Duration = Duration::from_secs(365 * 24 * 3600);
    let time = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    let time = time.map_err(|error| error.to_string())?;
    if time.is_zero() || time > MAX {
        Err("it must be above zero and at most a year".into())
    } else {
        Ok(time)
    }
}
