//! The kinds of overload, and the refusal that a client receives for each.

use inquest_proto::v1::refusal::Reason;

use crate::refusal::Refusal;

/// The resource that is exhausted.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Overload {
    Requests,
    Memory,
    Backlog,
}

impl From<Overload> for Refusal {
    fn from(overload: Overload) -> Self {
        match overload {
            Overload::Requests => {
                Self::new(Reason::TooManyRequests, "too many requests are under way; retry later")
            }
            Overload::Memory => Self::new(Reason::TooManyBytes, "too many bytes are under way; retry later"),
            Overload::Backlog => inquest_platform::Error::Full.into(),
        }
    }
}
