//! End-to-end tests of Inquest's binaries.
