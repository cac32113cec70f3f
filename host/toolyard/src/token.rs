//! Secrets that the host makes, and names that give nothing away.

use base64::prelude::*;

/// 256 random bits, safe in a URL.
pub(crate) fn random_text() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())
}

/// The first `digits` of a SHA-256 in hex, to name something without showing it.
pub(crate) fn short_digest(bytes: impl AsRef<[u8]>, digits: usize) -> String {
    toolyard_sandbox::digest(bytes.as_ref())["sha256:".len()..][..digits].into()
}
