//! Telling when a tag has been moved back. A signature vouches for an artifact and not for its tag, so whoever runs a
//! registry could otherwise bring back an older version, with the faults that have been fixed since.

use std::cmp::Ordering;

use jiff::Timestamp;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::Artifact;

const MAX_EARLIER: usize = 100;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Lineage {
    /// When the artifact was made, which its digest covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    created: Option<Timestamp>,
    /// The digests that this home has updated from, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    earlier: Vec<String>,
}

impl Lineage {
    pub fn new(created: Option<Timestamp>) -> Self {
        Self {
            created,
            earlier: Vec::new(),
        }
    }
}

fn parse(version: Option<&str>) -> Option<Version> {
    version?.trim_start_matches('v').parse().ok()
}

impl Artifact {
    /// Whether this is from before `pinned`. Each comes with the version that its component gives for itself.
    pub fn is_older_than(&self, version: Option<&str>, pinned: &Self, pinned_version: Option<&str>) -> bool {
        // A file or a document has no tag, and is the operator's own to put back.
        if self.manifest.is_none() {
            return false;
        }
        let versions = parse(version).zip(parse(pinned_version));
        match versions.map(|(own, pinned)| own.cmp_precedence(&pinned)) {
            Some(Ordering::Less) => true,
            Some(Ordering::Greater) => false,
            Some(Ordering::Equal) | None => {
                let times = self.lineage.created.zip(pinned.lineage.created);
                pinned.lineage.earlier.contains(&self.digest) || times.is_some_and(|(own, pinned)| own < pinned)
            }
        }
    }

    /// Records that this takes the place of `pinned`. Going back forgets the versions in between.
    pub fn follow(&mut self, pinned: Self) {
        let all = pinned.lineage.earlier.into_iter().chain([pinned.digest]);
        let mut earlier: Vec<_> = all.take_while(|digest| *digest != self.digest).collect();
        earlier.drain(..earlier.len().saturating_sub(MAX_EARLIER));
        self.lineage.earlier = earlier;
    }
}
