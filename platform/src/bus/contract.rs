//! The promises of a log, checked on both buses.
