//! Secrets that the host makes.

use base64::prelude::*;

/// 256 random bits, safe in a URL.
pub(crate) fn random_text() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())
}
