use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::{Deserialize, Serialize};

use crate::error::Error;

/// Glob patterns, compiled. In a path, `*` stays within one segment and `**` spans several.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Globs {
    patterns: Vec<String>,
    set: GlobSet,
}

impl Globs {
    /// Compiles these patterns.
    pub fn new(patterns: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, Error> {
        patterns.into_iter().map(Into::into).collect::<Vec<String>>().try_into()
    }

    /// Whether any pattern matches all of `text`.
    pub fn matches(&self, text: &str) -> bool {
        !self.patterns.is_empty() && self.set.is_match(text)
    }

    /// Like [`Self::matches`] for a name, in which `/` means nothing.
    pub fn matches_name(&self, name: &str) -> bool {
        if name.contains('/') {
            self.matches(&name.replace('/', "\u{2215}")) || self.matches(name)
        } else {
            self.matches(name)
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// Whether these have every pattern of `other`, or one that matches every name.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        let has = |pattern: &str| self.patterns.iter().any(|own| own == pattern);
        has("*") || other.patterns.iter().all(|pattern| has(pattern))
    }

    /// The patterns that match none of these names.
    pub(crate) fn unmatched<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = &String> {
        let mut is_used = vec![false; self.patterns.len()];
        for name in names.into_iter().filter(|_| !self.is_empty()) {
            for index in self
                .set
                .matches(name)
                .into_iter()
                .chain(self.set.matches(name.replace('/', "\u{2215}")))
            {
                is_used[index] = true;
            }
        }
        self.patterns
            .iter()
            .zip(is_used)
            .filter(|(_, is_used)| !is_used)
            .map(|(pattern, _)| pattern)
    }

    pub(crate) fn set(&self) -> GlobSet {
        self.set.clone()
    }
}

impl TryFrom<Vec<String>> for Globs {
    type Error = Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, Error> {
        let mut set = GlobSetBuilder::new();
        for pattern in &patterns {
            set.add(
                GlobBuilder::new(pattern)
                    .literal_separator(true)
                    .build()
                    .map_err(Error::invalid_value)?,
            );
        }
        Ok(Self {
            set: set.build().map_err(Error::invalid_value)?,
            patterns,
        })
    }
}

impl From<Globs> for Vec<String> {
    fn from(globs: Globs) -> Self {
        globs.patterns
    }
}

impl PartialEq for Globs {
    fn eq(&self, other: &Self) -> bool {
        self.patterns == other.patterns
    }
}
