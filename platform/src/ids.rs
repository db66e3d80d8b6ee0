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

/// The id for a resource that a request creates. Every retry with the same `request_id` gets the same id, so an
/// existing resource shows that the call is a retry.
pub fn for_request(parent: &str, request_id: &str) -> String {
    if request_id.is_empty() { random() } else { derived(&[parent, request_id]) }
}

/// Like [`for_request`], but with 32 digits, for resources that can number in the billions.
pub fn long_for_request(parent: &str, request_id: &str) -> String {
    if request_id.is_empty() {
        hex::encode(random_bytes::<{ 2 * ID_BYTES }>())
    } else {
        hex::encode(&digest_of(&[parent, request_id])[..2 * ID_BYTES])
    }
}

/// Hashes a user's id with a project's key. Returns 0 if there is no user.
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

/// The SHA-256 of the bytes, in hexadecimal.
pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(sha256(bytes))
}

/// SHA-1 in hex. Use it only for third-party protocols that name content by SHA-1.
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
