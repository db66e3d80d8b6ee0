//! Internal to Inquest: the service that builds programs, runs them and generates tests.
