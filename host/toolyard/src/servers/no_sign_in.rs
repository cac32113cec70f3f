//! Stands in for `sign_in` in a build without OAuth.

use std::sync::Arc;

use toolyard_client::Credentials;

use super::{Owner, SignInSettings};
use crate::config::SignInConfig;
use crate::error::Error;

pub(crate) enum SignIns {}

impl SignIns {
    pub fn new(_: SignInSettings) -> Result<Arc<Self>, Error> {
        Err(Error::MissingFeature("oauth"))
    }

    pub fn config(&self) -> &SignInConfig {
        match *self {}
    }

    pub fn credentials_of(&self, _: Option<Owner>) -> Arc<dyn Credentials> {
        match *self {}
    }

    pub async fn is_signed_in(&self, _: &Owner) -> bool {
        match *self {}
    }
}
