//! Request ids, which let a client retry a create call safely.

use inquest_platform::invalid_field;
use tonic::Status;

const MAX_REQUEST_ID_BYTES: usize = 256;

pub(super) fn check_request_id(id: &str) -> Result<(), Status> {
    if id.len() > MAX_REQUEST_ID_BYTES {
        return Err(invalid_field("request_id", format!("has more than {MAX_REQUEST_ID_BYTES} bytes")));
    }
    Ok(())
}

pub(super) fn is_retry(first: &str, this: &str) -> bool {
    !this.is_empty() && first == this
}
