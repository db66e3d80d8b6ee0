//! Internal to Inquest: the service that buckets reports and follows investigations.
