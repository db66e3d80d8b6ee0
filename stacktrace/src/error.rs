//! The error that parsing returns.

use crate::MAX_TRACES;

/// The reason why a text could not be parsed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("the report is empty")]
    Empty,
    #[error("the report has {bytes} bytes; the limit is 16 MiB")]
    TooLarge { bytes: usize },
    #[error("the report holds more than {MAX_TRACES} traces; split it")]
    TooManyTraces,
    #[error(
        "no stack trace found; paste the error with the frames below or above it. Inquest reads the traces of C, C++, \
         Rust, Go, Python, the JVM, JavaScript, .NET, Ruby, PHP, Erlang and Elixir, and those of debuggers, \
         sanitizers, Apple's and Android's crash reports and the Linux kernel"
    )]
    NoTrace,
}
