//! Usage errors, and the wording of errors for users.

use std::error::Error;

use inquest_platform::WRONG_PROJECT;
use tonic::{Code, Status};
use tonic_types::StatusExt;

/// The start of the message with which tonic describes an HTTP response that is not gRPC. tonic has no typed error
/// for that case.
const NOT_GRPC: &str = "grpc-status header missing";

/// An error in the arguments of a command, which fails regardless of any file or server. The exit status is 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

/// Formats an error and its causes as one message. For a failed gRPC call, it adds what the user can do.
pub fn explain(error: &anyhow::Error) -> String {
    let mut causes: Vec<String> = Vec::new();
    for cause in error.chain() {
        if let Some(status) = cause.downcast_ref::<Status>() {
            causes.push(explain_status(status));
            break;
        }
        let text = cause.to_string();
        // Many errors include their cause in their own message, and also return it as their source.
        if !causes.last().is_some_and(|outer| outer.contains(&text)) {
            causes.push(text);
        }
    }
    causes.join(": ")
}

fn explain_status(status: &Status) -> String {
    let message = status.message();
    match status.code() {
        _ if let Some(cause) = std::iter::successors(status.source(), |it| (*it).source()).last() => format!(
            "cannot reach the server ({cause}); start one with `inquest up`, or name one with --server or INQUEST_SERVER. \
             If it uses TLS, see --tls-ca and --tls-cert"
        ),
        _ if message.contains(NOT_GRPC) => {
            "that address does not serve gRPC; give the address that `inquest up` prints as gRPC, and not the HTTP address".into()
        }
        Code::Unauthenticated => format!("{message}; give a valid one with --token or INQUEST_TOKEN"),
        Code::PermissionDenied if status.get_details_error_info().is_some_and(|info| info.reason == WRONG_PROJECT) => {
            format!("{message}; name its project with --project or INQUEST_PROJECT")
        }
        code if message.is_empty() => code.description().to_owned(),
        _ => message.to_owned(),
    }
}
