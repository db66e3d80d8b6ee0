//! The gRPC services and events of Inquest.
