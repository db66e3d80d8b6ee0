//! The names of the request fields that errors refer to.

pub(super) const URI_FIELD: &str = "notification.uri";
pub(super) const SECRET_FIELD: &str = "notification.secret";
pub(super) const RECIPIENTS_FIELD: &str = "notification.recipients";
