//! Internal to Inquest: concolic test generation.
