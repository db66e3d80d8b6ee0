//! Internal to Inquest: classifying traces into buckets.
