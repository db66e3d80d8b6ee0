//! Internal to Inquest: ranking commits and bisecting them.
