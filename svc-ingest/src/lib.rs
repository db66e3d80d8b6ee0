//! Internal to Inquest: the service that accepts reports.
