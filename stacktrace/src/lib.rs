//! Internal to Inquest: stack traces as text turned into frames.
