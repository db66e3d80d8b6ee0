//! Ids for resources, messages and secrets.

use sha2::{Digest, Sha256};

const ID_BYTES: usize = 8;

/// 16 random hex digits.
pub fn random() -> String {
    hex::encode(random_bytes::<ID_BYTES>())
}

/// 16 hex digits that depend on these parts alone.
pub fn derived(parts: &[&str]) -> String {
    hex::encode(&digest_of(parts)[..ID_BYTES])
}

/// The id for a resource that a request creates. It is the same for every retry with a
/// `request_id`, so finding the resource already there tells a retry from a first call.
pub fn for_request(parent: &str, request_id: &str) -> String {
    if request_id.is_empty() { random() } else { derived(&[parent, request_id]) }
}

/// As [`for_request`], but 32 digits long, for things that come by the billion.
pub fn long_for_request(parent: &str, request_id: &str) -> String {
    if request_id.is_empty() {
        hex::encode(random_bytes::<{ 2 * ID_BYTES }>())
    } else {
        hex::encode(&digest_of(&[parent, request_id])[..2 * ID_BYTES])
    }
}

/// Stands for a user under a project's key. It is 0 for no user.
pub fn user_hash(key: &str, user: &str) -> u64 {
    if user.trim().is_empty() {
        return 0;
    }
    let digest = Sha256::new().chain_update(key).chain_update(user.trim()).finalize();
    u64::from_be_bytes(std::array::from_fn(|at| digest[at])).max(1)
}

pub(crate) fn sha256(bytes: &[u8]) -> [u8; 32] {
    Sha256::digest(bytes).into()
}

pub(crate) fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(sha256(bytes))
}

/// Only for protocols of others that name content by it.
pub fn sha1_hex(bytes: &[u8]) -> String {
    hex::encode(sha1::Sha1::digest(bytes))
}

pub(crate) fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system gives random numbers");
    bytes
}

pub(crate) fn digest_of(parts: &[&str]) -> [u8; 32] {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().into()
}
