//! Internal to Inquest: spectrum-based fault localization and TALK.
