//! Internal to Inquest: the service that ranks and verifies commits.
