//! The handles whose methods refer to each other. `types.rs` and `value.rs` define those methods.

handles!(pub(crate) Context, pub(crate) Type, pub(crate) Value, pub(crate) Block, pub(crate) Metadata);
