//! What checking a journal, a proof or an export found.

use std::collections::BTreeSet;

use crate::Error;
use crate::damage::Finding;

/// What checking found.
#[derive(Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct Report {
    /// How many entries were checked.
    pub entries: u64,
    /// In how many streams.
    pub streams: usize,
    /// The key that they were checked against, in hex.
    pub public_key: Option<String>,
    /// What is wrong, and where: the first hundred findings. Empty if all is well.
    pub damage: Vec<String>,
    /// Damage that the operator has acknowledged, each with when and why. It may since have been pruned.
    pub acknowledged: Vec<String>,
    /// What is worth knowing and is not damage, such as the torn tail of a crash.
    pub notes: Vec<String>,
    /// All of the damage in the journal's files that has not been acknowledged.
    #[serde(skip)]
    pub(crate) findings: Vec<Finding>,
    /// The streams that hold acknowledgements.
    #[serde(skip)]
    pub(crate) acknowledging_streams: BTreeSet<String>,
}

impl Report {
    pub(crate) fn unless_damaged(self) -> Result<Self, Error> {
        match self.damage.first() {
            Some(damage) => Err(Error::Damaged(damage.clone())),
            None => Ok(self),
        }
    }
}
