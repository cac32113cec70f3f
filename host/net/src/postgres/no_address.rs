//! What stands for an address in a build without the `postgres` feature.

use std::fmt;

use super::InvalidAddress;

/// No value has this type, since this build cannot reach PostgreSQL.
#[derive(Clone, Debug, PartialEq)]
pub enum Address {}

impl std::str::FromStr for Address {
    type Err = InvalidAddress;

    fn from_str(_: &str) -> Result<Self, InvalidAddress> {
        Err("this build has no PostgreSQL support; turn on the `postgres` feature".into())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, _: &mut fmt::Formatter) -> fmt::Result {
        match *self {}
    }
}
