//! Signs webhooks as the Standard Webhooks specification says, so that its libraries can verify them.

use base64::{Engine, engine::general_purpose::STANDARD};
use ring::hmac;

use crate::ids;

const PREFIX: &str = "whsec_";
const MIN_KEY_BYTES: usize = 24;

pub struct SigningKey(hmac::Key);

impl SigningKey {
    /// Generates a random key, in its text form.
    pub fn generate() -> String {
        format!("{PREFIX}{}", STANDARD.encode(ids::random_bytes::<32>()))
    }

    /// Parses `whsec_` followed by base64. Any other text is used as the key directly. Returns `None` if the key is
    /// malformed or too short.
    pub fn parse(text: &str) -> Option<Self> {
        let bytes = match text.strip_prefix(PREFIX) {
            Some(encoded) => STANDARD.decode(encoded).ok()?,
            None => text.into(),
        };
        (bytes.len() >= MIN_KEY_BYTES).then(|| Self(hmac::Key::new(hmac::HMAC_SHA256, &bytes)))
    }

    /// The value of the header `webhook-signature`. The timestamp is in seconds since 1970.
    pub fn sign(&self, id: &str, timestamp: i64, body: &str) -> String {
        format!("v1,{}", STANDARD.encode(hmac::sign(&self.0, format!("{id}.{timestamp}.{body}").as_bytes())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_specification_s_example_has_its_signature() {
        let key = SigningKey::parse("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        assert_eq!(
            key.sign("msg_p5jXN8AQM9LWM0D4loKWxJek", 1_614_265_330, r#"{"test": 2432232314}"#),
            "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
        );
        assert!(SigningKey::parse(&SigningKey::generate()).is_some());
        assert!(
            ["short", "whsec_c2hvcnQ=", "whsec_not base64, though long enough"]
                .map(SigningKey::parse)
                .iter()
                .all(Option::is_none)
        );
    }
}
