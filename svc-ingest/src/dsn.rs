//! Parses an existing Sentry DSN. A token can take over its key, so that programs already shipped keep reporting.

use std::ops::RangeInclusive;

/// Sentry's keys have 32 hex digits. A much shorter one could be guessed.
const KEY_BYTES: RangeInclusive<usize> = 16..=128;
const MAX_PROJECT_DIGITS: usize = 20;

pub(crate) struct Dsn<'a> {
    pub(crate) key: &'a str,
    pub(crate) project: &'a str,
}

impl<'a> Dsn<'a> {
    /// Reads `SCHEME://KEY@HOST/PROJECT`. Old DSNs also have a secret after the key, which no SDK needs.
    pub(crate) fn parse(text: &'a str) -> Result<Self, String> {
        let parts = text.trim().split_once("://").and_then(|(_, rest)| rest.split_once('@'));
        let (user, address) = parts.ok_or("must have the form https://KEY@HOST/PROJECT")?;
        let key = user.split(':').next().unwrap_or(user);
        let project = address.trim_end_matches('/').rsplit_once('/').map_or("", |(_, project)| project);
        if !KEY_BYTES.contains(&key.len())
            || !key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        {
            let (least, most) = KEY_BYTES.into_inner();
            return Err(format!("must have a key of {least} to {most} letters, digits and underscores"));
        }
        if !(1..=MAX_PROJECT_DIGITS).contains(&project.len())
            || !project.bytes().all(|byte| byte.is_ascii_digit())
        {
            return Err("must end with the project's number, as in https://KEY@HOST/42".into());
        }
        Ok(Self { key, project })
    }
}
