//! What stands for `[http.oauth]` in a build without the `oauth` feature.

use std::sync::Arc;

use serde_json::Value;
use tokio_util::sync::CancellationToken;
use toolyard_net::Network;

use super::{Keyring, Refusal};
use crate::caller::Caller;
use crate::config::OAuthConfig;
use crate::error::Error;
use crate::storage::Storage;

pub(crate) enum Tokens {}

impl Tokens {
    pub fn new(
        _: &OAuthConfig,
        _: Option<&str>,
        _: Option<&Storage>,
        _: Arc<Network>,
        _: CancellationToken,
    ) -> Result<Self, Error> {
        Err(Error::MissingFeature("oauth"))
    }

    pub fn issuer_metadata(&self) -> Option<Value> {
        match *self {}
    }

    pub async fn reload(&self) -> Result<(), Error> {
        match *self {}
    }

    pub async fn check_with_outside_issuer(&self, _: &str) -> Option<Result<Arc<Caller>, Refusal>> {
        match *self {}
    }

    pub async fn problem_with_issuer(&self) -> Option<String> {
        match *self {}
    }

    pub fn check_own(&self, _: &str, _: &Keyring) -> Option<Arc<Caller>> {
        match *self {}
    }
}
