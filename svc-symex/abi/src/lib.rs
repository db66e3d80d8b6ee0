//! Internal to Inquest: the formats that instrumented programs share with their runner.
