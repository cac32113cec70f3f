use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::Error;

/// The server that the host's own tools form.
pub(crate) const ADMIN_SERVER: &str = "yard";

/// A plugin's name, which is safe in a tool's name, a path and a command line.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct PluginName(Arc<str>);

/// Whether `text` is 1 to 64 letters, digits, `-` and `_`, and could not be taken for a flag.
pub(crate) fn is_plain_name(text: &str) -> bool {
    (1..=64).contains(&text.len())
        && !text.starts_with('-')
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

impl PluginName {
    pub(crate) fn admin() -> Self {
        Self(ADMIN_SERVER.into())
    }

    pub(crate) fn is_admin(&self) -> bool {
        **self == *ADMIN_SERVER
    }
}

impl FromStr for PluginName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.eq_ignore_ascii_case(ADMIN_SERVER) {
            let problem = format!("the name `{text}` is reserved for the host's own tools; choose another");
            return Err(Error::invalid_value(problem));
        }
        if !is_plain_name(text) {
            let problem = format!("`{text}` cannot name a plugin; use up to 64 ASCII letters, digits, `-` and `_`");
            return Err(Error::invalid_value(problem));
        }
        Ok(Self(text.into()))
    }
}

impl TryFrom<String> for PluginName {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl Deref for PluginName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for PluginName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for PluginName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// The one of `known` that `typed` was most likely meant for.
pub(crate) fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let score = |name: &str| {
        // People leave out the plugin's name that a tool's starts with.
        let own = name
            .split_once(['-', '_'])
            .map_or(0.0, |(_, own)| strsim::jaro_winkler(&typed, own));
        strsim::jaro_winkler(&typed, name).max(if own > 0.9 { own - 0.01 } else { 0.0 })
    };
    let scored = known.into_iter().map(|name| (score(&name.to_lowercase()), name));
    let (best, name) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(name).filter(|_| best > 0.7)
}

/// ``; did you mean `x`?``, if one of `known` is close to `typed`.
pub(crate) fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(typed, known).map_or_else(String::new, |name| format!("; did you mean `{name}`?"))
}
