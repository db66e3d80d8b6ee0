//! Internal to Inquest: the service that ranks lines.
