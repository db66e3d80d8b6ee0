//! The parties between which capacity is shared: projects, and the senders within them.

use std::{
    hash::{BuildHasher, Hash, RandomState},
    sync::LazyLock,
};

use axum::http::{Extensions, HeaderMap, header::AUTHORIZATION};
use inquest_platform::ClientAddress;

/// A project or a sender, identified by a hash of its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Owner(pub(crate) u64);

impl Owner {
    /// The project that is charged for requests whose key is unknown until their body has been read.
    pub(crate) const ANONYMOUS: Self = Self(0);

    pub(crate) fn project(id: &str) -> Self {
        Self::of(id)
    }

    pub(crate) fn sender(key: &[u8], extensions: &Extensions) -> Self {
        Self::of((key, extensions.get::<ClientAddress>()))
    }

    pub(crate) fn of_call(headers: &HeaderMap, extensions: &Extensions) -> Self {
        Self::sender(headers.get(AUTHORIZATION).map_or(&[], |value| value.as_bytes()), extensions)
    }

    fn of(name: impl Hash) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(HASHER.hash_one(name))
    }
}
