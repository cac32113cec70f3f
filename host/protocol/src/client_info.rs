//! What a client calls itself.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::json::excerpt;

const NAME_CHARACTERS: usize = 64;
const VERSION_CHARACTERS: usize = 32;

/// A client's own word for what it is, cut to a bound.
#[derive(Clone, Debug, PartialEq)]
pub struct ClientInfo {
    /// Its name.
    pub name: Box<str>,
    /// Its version.
    pub version: Option<Box<str>>,
}

impl ClientInfo {
    /// Cuts both to their bounds.
    pub fn new(name: &str, version: Option<&str>) -> Self {
        Self {
            name: excerpt(name, NAME_CHARACTERS).into(),
            version: version.map(|version| excerpt(version, VERSION_CHARACTERS).into()),
        }
    }

    /// Reads a `clientInfo`. One that cannot be read is no reason to refuse a request.
    pub fn read(json: &RawValue) -> Option<Self> {
        #[derive(Deserialize)]
        struct Sent<'a> {
            #[serde(borrow)]
            name: Cow<'a, str>,
            #[serde(borrow)]
            version: Option<&'a RawValue>,
        }
        // serde would take an array for the members in their order.
        let object = Some(json.get()).filter(|json| json.starts_with('{'))?;
        let Sent { name, version } = serde_json::from_str(object).ok()?;
        let version: Option<&str> = version.and_then(|version| serde_json::from_str(version.get()).ok());
        Some(Self::new(&name, version))
    }

    /// Reads the first product of a `User-Agent`, such as `curl/8.5.0`.
    pub fn of_user_agent(header: &str) -> Option<Self> {
        let mut parts = header.split_whitespace().next()?.splitn(2, '/');
        Some(Self::new(parts.next()?, parts.next()))
    }
}
