//! Internal to Inquest: running instrumented programs in the sandbox.
