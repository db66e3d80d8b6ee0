//! Encrypts the secrets that a service stores, with a key that is not in any backup.

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use crate::{Error, Registry, Result, ids};

/// The registry key of the encryption key that the installation has generated.
pub(crate) const KEY_RECORD: &str = "sealing-key";

/// Authenticated encryption of secrets with ChaCha20-Poly1305.
pub struct SecretCipher {
    /// The first key encrypts. All keys are tried for decryption.
    keys: Vec<LessSafeKey>,
}

impl SecretCipher {
    /// Loads the installation's key, creating it if needed. An operator's key, which can be shared with another
    /// installation, takes precedence for encryption.
    pub async fn load(registry: &Registry, operator_key: Option<&str>) -> Result<Self> {
        registry.create(KEY_RECORD, &hex::encode(ids::random_bytes::<32>())).await?;
        let own: Option<String> = registry.get(KEY_RECORD).await?;
        let own = own.ok_or_else(|| Error::Corrupt("the registry has lost its key".into()))?;
        Ok(Self::with_keys(operator_key.into_iter().chain([own.as_str()])))
    }

    /// Encrypts a secret. It can be decrypted only with the same `owner`, such as a program's name.
    pub fn seal(&self, owner: &str, secret: &str) -> Vec<u8> {
        let (nonce, mut sealed) = (ids::random_bytes::<NONCE_LEN>(), secret.as_bytes().to_vec());
        self.keys[0]
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(owner), &mut sealed)
            .expect("a secret is far shorter than the cipher's limit");
        [&nonce[..], &sealed].concat()
    }

    /// Decrypts a secret. Returns `None` if it was encrypted with a key that this installation does not have.
    pub fn open(&self, owner: &str, sealed: &[u8]) -> Option<String> {
        self.keys.iter().find_map(|key| open_with(key, owner, sealed))
    }

    /// Whether a secret was encrypted with the key that is now used for encryption.
    pub fn is_current(&self, owner: &str, sealed: &[u8]) -> bool {
        open_with(&self.keys[0], owner, sealed).is_some()
    }

    /// Derives the cipher's keys. The texts are long and random, so a plain hash is enough.
    fn with_keys<'k>(texts: impl IntoIterator<Item = &'k str>) -> Self {
        let key = |text: &str| UnboundKey::new(&CHACHA20_POLY1305, &ids::sha256(text.as_bytes()));
        Self {
            keys: texts
                .into_iter()
                .map(|text| LessSafeKey::new(key(text).expect("it has 32 bytes")))
                .collect(),
        }
    }
}

fn open_with(key: &LessSafeKey, owner: &str, sealed: &[u8]) -> Option<String> {
    let (nonce, sealed) = sealed.split_first_chunk()?;
    let mut buffer = sealed.to_vec();
    let secret =
        key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(owner), &mut buffer).ok()?;
    String::from_utf8(secret.to_vec()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_opens_only_with_its_key_and_for_its_owner() {
        let sealed = SecretCipher::with_keys(["old"]).seal("shop", "sesame");
        let later = SecretCipher::with_keys(["new", "old"]);
        assert_eq!(later.open("shop", &sealed).as_deref(), Some("sesame"));
        assert!(
            !later.is_current("shop", &sealed) && later.is_current("shop", &later.seal("shop", "sesame"))
        );
        assert_eq!(
            (later.open("bank", &sealed), SecretCipher::with_keys(["new"]).open("shop", &sealed)),
            (None, None)
        );
    }
}
