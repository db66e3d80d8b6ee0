//! Requests to third-party servers. A URL may be a secret, so messages show only its origin.

mod agent;
mod hosts;
mod request;
mod signature;
pub mod slack;

pub use agent::AGENT;
pub use hosts::Host;
pub use request::{Failure, Reply, send};
pub use signature::SigningKey;
use tonic::Status;
use url::Url;

use crate::{failed_precondition, invalid_field};

const MAX_URL_BYTES: usize = 4096;

/// Reads the HTTP URL in a request's field.
pub fn parse_url(field: &str, text: &str) -> Result<Url, Status> {
    Url::parse(text.trim())
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()) && text.len() <= MAX_URL_BYTES)
        .ok_or_else(|| invalid_field(field, "must be an http:// or https:// URL of at most 4096 bytes"))
}

/// Refuses a URL that `--webhook-hosts` does not allow.
pub fn check_listed(hosts: &[Host], url: &Url) -> Result<(), Status> {
    if hosts.iter().any(|host| host.allows(url)) {
        return Ok(());
    }
    let problem = format!(
        "the server may not post to that URL of {}; its operator lists hosts with --webhook-hosts",
        origin(url)
    );
    Err(failed_precondition("WEBHOOK_NOT_LISTED", problem))
}

/// The part of a URL that may be shown: its scheme, host and port.
pub fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}
