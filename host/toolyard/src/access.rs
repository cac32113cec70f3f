//! Who is calling, and what they may call.

mod caller;
mod door;
mod expiry;
mod issuer;
mod keyring;
mod keys;
mod oauth;
mod rate;

use base64::prelude::*;
pub use caller::Caller;
pub(crate) use door::{Door, Refusal};
pub(crate) use issuer::{Client, Denied, Issuer, Presented, SignIn, denied};
pub(crate) use keyring::Keyring;
pub use keys::{Key, NewKey};
pub use rate::Rate;

/// 256 random bits, safe in a URL.
pub(crate) fn random_text() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())
}
