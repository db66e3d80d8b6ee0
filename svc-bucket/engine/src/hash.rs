//! Hashes that are the same on every machine and in every release, since they are stored.

use sha2::{Digest, Sha256};

/// Hashes a sequence of strings and numbers.
#[derive(Clone, Default)]
pub(crate) struct Hasher(Sha256);

impl Hasher {
    pub(crate) fn text(self, text: &str) -> Hasher {
        Hasher(self.number(text.len() as u64).0.chain_update(text))
    }

    pub(crate) fn texts<'t>(self, texts: impl IntoIterator<Item = &'t str>) -> Hasher {
        texts.into_iter().fold(self, Hasher::text)
    }

    pub(crate) fn number(self, number: u64) -> Hasher {
        Hasher(self.0.chain_update(number.to_be_bytes()))
    }

    pub(crate) fn optional(self, number: Option<impl Into<u64>>) -> Hasher {
        self.number(number.map_or(u64::MAX, Into::into))
    }

    pub(crate) fn finish(self) -> u64 {
        self.0.finalize().iter().take(size_of::<u64>()).fold(0, |word, byte| word << 8 | u64::from(*byte))
    }
}

/// A short hash of a name, or `None` for an empty name. 32 bits are enough, because each name is compared with few
/// others.
pub(crate) fn hash_name(name: &str) -> Option<u32> {
    (!name.is_empty()).then(|| Hasher::default().text(name).finish() as u32)
}

/// Spreads ids evenly over 32 bits. This function is part of the stored format.
pub(crate) fn mix(id: u64) -> u32 {
    let id = (id ^ id >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let id = (id ^ id >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((id ^ id >> 31) >> 32) as u32
}
