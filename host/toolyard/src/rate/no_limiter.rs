//! What stands for a limiter in a build without the `rate-limits` feature. A rate that is asked for is never ignored.

use std::net::IpAddr;
use std::time::Duration;

use super::Rate;
use crate::error::Error;

pub(crate) enum Limiter {}

impl Limiter {
    pub fn for_key(_: Rate) -> Result<Self, Error> {
        Err(Error::MissingFeature("rate-limits"))
    }

    pub fn for_user(rate: Option<Rate>) -> Result<Option<Self>, Error> {
        rate.map(Self::for_key).transpose()
    }

    pub fn for_anonymous(rate: Option<Rate>) -> Result<Option<Self>, Error> {
        rate.map(Self::for_key).transpose()
    }

    pub fn check(&self, _: Option<IpAddr>) -> Result<(), Duration> {
        match *self {}
    }
}
