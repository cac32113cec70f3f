//! Who is calling, and what they may call.

mod caller;
mod door;
mod issuer;
mod keyring;
mod keys;
mod oauth;
mod rate;
mod scope;

pub use caller::Caller;
pub(crate) use door::{Door, Refusal};
pub(crate) use issuer::{Client, Denied, Issuer, Presented, SignIn, denied};
pub(crate) use keyring::Keyring;
pub use keys::{Key, NewKey};
pub use rate::Rate;
pub use scope::{Scope, ToolFilter};
