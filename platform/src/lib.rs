//! Internal to Inquest: the bus, store, blobs, access control and server start-up.
