//! Limits on the size of responses.

use inquest_platform::invalid_field;
use tonic::Status;

pub(super) const DEFAULT_CURVE_SIZE: usize = 20;
pub(super) const MAX_CURVE_SIZE: usize = 1000;

/// Checks a request's `size`, where 0 means the default.
pub(super) fn size(wanted: i32, default: usize, limit: usize) -> Result<usize, Status> {
    let size = usize::try_from(wanted).map_err(|_| invalid_field("size", "must not be negative"))?;
    Ok(if size == 0 { default } else { size }.min(limit))
}
