//! The encryption that protect applies and commerce undoes.
//!
//! Modules are encrypted with AES-256-GCM under a fresh *content key*. That key is *sealed* to a
//! product's X25519 public key: encrypted under HKDF-SHA256 of an ephemeral key agreement.

use aes_gcm::aead::{Aead, Payload};
use aes_gcm::{Aes256Gcm, KeyInit};
use base64::prelude::*;
use hkdf::Hkdf;
use sha2::Sha256;
use x25519_dalek::{PublicKey, SharedSecret, StaticSecret};

pub type Key = [u8; 32];

const NONCE_BYTES: usize = 12;

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the host gives randomness");
    bytes
}

pub fn encode(bytes: &[u8]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text.trim()).ok()
}

/// The public half of a product's key, as text.
pub fn public_key(private: Key) -> String {
    encode(PublicKey::from(&StaticSecret::from(private)).as_bytes())
}

/// The nonce, the ciphertext and the tag. `label` is authenticated, and not included.
pub fn encrypt(key: &Key, label: &str, plain: &[u8]) -> Vec<u8> {
    let nonce = random::<NONCE_BYTES>();
    let sealed = Aes256Gcm::new(key.into()).encrypt(
        &nonce.into(),
        Payload {
            msg: plain,
            aad: label.as_bytes(),
        },
    );
    [&nonce[..], &sealed.expect("it is far below GCM's limit of 64 GiB")].concat()
}

fn decrypt(key: &Key, label: &str, sealed: &[u8]) -> Option<Vec<u8>> {
    let (nonce, msg) = sealed.split_first_chunk::<NONCE_BYTES>()?;
    Aes256Gcm::new(key.into())
        .decrypt(
            nonce.into(),
            Payload {
                msg,
                aad: label.as_bytes(),
            },
        )
        .ok()
}

fn wrapping_key(shared: &SharedSecret, ephemeral: &PublicKey, product: &PublicKey) -> Option<Key> {
    let mut key = Key::default();
    let salt = [*ephemeral.as_bytes(), *product.as_bytes()].concat();
    Hkdf::<Sha256>::new(Some(&salt), shared.as_bytes())
        .expand(b"toolyard sealed key 1", &mut key)
        .ok()?;
    // With a low-order public key, anyone could work out the shared secret.
    shared.was_contributory().then_some(key)
}

/// Seals a content key. Returns `None` if `public_key` is not a valid key.
pub fn seal(content_key: &Key, public_key: &str) -> Option<String> {
    let product = PublicKey::from(Key::try_from(decode(public_key)?).ok()?);
    let secret = StaticSecret::from(random::<32>());
    let ephemeral = PublicKey::from(&secret);
    let key = wrapping_key(&secret.diffie_hellman(&product), &ephemeral, &product)?;
    Some(encode(
        &[&ephemeral.as_bytes()[..], &encrypt(&key, "", content_key)].concat(),
    ))
}

/// The content key, if it was sealed to this private key's public half.
pub fn unseal(sealed: &str, private: Key) -> Option<Key> {
    let sealed = decode(sealed)?;
    let secret = StaticSecret::from(private);
    let (ephemeral, encrypted) = sealed.split_first_chunk::<32>()?;
    let ephemeral = PublicKey::from(*ephemeral);
    let key = wrapping_key(
        &secret.diffie_hellman(&ephemeral),
        &ephemeral,
        &PublicKey::from(&secret),
    )?;
    decrypt(&key, "", encrypted)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_right_private_key_unseals_and_only_what_is_unaltered() {
        let private = [1; 32];
        let content_key = [2; 32];
        let sealed = seal(&content_key, &public_key(private)).unwrap();
        assert_eq!(unseal(&sealed, private), Some(content_key));
        assert_eq!(unseal(&sealed, [3; 32]), None);
        for index in 0..decode(&sealed).unwrap().len() {
            let mut altered = decode(&sealed).unwrap();
            altered[index] ^= 1;
            assert_eq!(unseal(&encode(&altered), private), None);
        }
        assert_eq!(seal(&content_key, &encode(&[0; 32])), None);
    }
}
