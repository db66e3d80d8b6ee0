//! Internal to Inquest: the sandbox for builds and runs of users' code.
