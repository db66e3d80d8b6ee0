//! Dumps, core files and addresses, turned into named frames. This crate is internal to Inquest.
