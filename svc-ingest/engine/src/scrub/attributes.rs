//! Scrubs named values, such as attributes and HTTP headers, where the name alone can mark a value as private.

use std::{borrow::Cow, collections::BTreeMap};

use super::{
    bytes::is_one_of,
    finding::{Category, TextKind},
    names::{self, Subject},
    personal,
    replace::{in_place, text},
    values,
};

/// The names of attributes whose values are always personal data.
const PERSONAL_NAMES: [&str; 9] =
    ["email", "phone", "username", "user_name", "login", "ip", "ip_address", "ssn", "iban"];

/// Scrubs keys and values. The value of a key such as `db.password` or `email` is always hidden.
pub fn attributes(mut attributes: BTreeMap<String, String>) -> BTreeMap<String, String> {
    for (key, value) in &mut attributes {
        let subject = names::subject(key.as_bytes());
        if let Some(replacement) = replacement_for_name(key, value) {
            *value = replacement.into();
        } else if subject == Some(Subject::Host) && value.parse().is_ok_and(personal::identifies_host) {
            *value = Category::Address.replacement().into();
        } else {
            in_place(value, if subject == Some(Subject::Version) { TextKind::Code } else { TextKind::Prose });
        }
    }
    if attributes.keys().all(|key| matches!(text(key), Cow::Borrowed(_))) {
        return attributes;
    }
    attributes.into_iter().map(|(key, value)| (text(&key).into_owned(), value)).collect()
}

/// Returns the placeholder for a value whose name alone marks it as private.
pub(super) fn replacement_for_name(name: &str, value: &str) -> Option<&'static str> {
    if is_one_of(name.rsplit('.').next().unwrap_or_default().as_bytes(), &PERSONAL_NAMES) {
        return Some("[personal]");
    }
    let is_secret = names::holds_secret(name.as_bytes()) && !values::is_keyword(value.as_bytes());
    is_secret.then(|| Category::Secret.replacement())
}
