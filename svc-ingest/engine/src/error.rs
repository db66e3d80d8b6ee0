//! The errors of reading a request body.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error("{what} is malformed: {problem}")]
    Malformed { what: &'static str, problem: String },
    #[error("{what} is larger than the limit of {}", size(*limit))]
    TooLarge { what: &'static str, limit: usize },
    #[error("there are more {what} than the limit of {limit}")]
    TooMany { what: &'static str, limit: usize },
    #[error("the encoding {0:?} is not supported; use gzip, deflate, br or zstd")]
    UnknownEncoding(String),
}

impl ReadError {
    pub fn malformed(what: &'static str, problem: impl ToString) -> Self {
        Self::Malformed { what, problem: problem.to_string() }
    }
}

fn size(bytes: usize) -> String {
    if bytes >= 1 << 20 { format!("{} MiB", bytes >> 20) } else { format!("{} KiB", bytes >> 10) }
}
