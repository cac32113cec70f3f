//! Letting the operator go on with a damaged journal.

use crate::checker::MAX_SHOWN;
use crate::damage::KIND;
use crate::{Error, Journal, Writer};

const MAX_REASON_CHARACTERS: usize = 1000;

impl Journal {
    /// Records that the operator knows of all the damage that there is now, and returns what that is.
    pub async fn acknowledge(&self, reason: &str) -> Result<Vec<String>, Error> {
        if !(1..=MAX_REASON_CHARACTERS).contains(&reason.trim().chars().count()) {
            return Err(Error::InvalidReason(MAX_REASON_CHARACTERS));
        }
        let _lock = self.hold_off_pruning().await?;
        let findings = self.verify_as_it_stands(None, None).await?.findings;
        if findings.is_empty() {
            return Err(Error::NoDamage);
        }
        // The entry may be handed to others, and must stay true when the home moves.
        let folder = self.files().place_of("").display().to_string();
        let damage: Vec<String> = findings
            .iter()
            .take(MAX_SHOWN)
            .map(|finding| finding.text.trim_start_matches(&folder).into())
            .collect();
        let fingerprints: Vec<&str> = findings.iter().map(|finding| &*finding.fingerprint).collect();
        let writer = Writer::start(self.clone())?;
        writer.append(KIND, |entry| {
            entry.value("reason", reason.trim()).value("count", &findings.len());
            entry.value("damage", &damage).value("fingerprints", &fingerprints);
            entry.optional("by", self.author.as_deref());
        });
        // On a full disk, pruning is the way out, and this entry is what pruning waits for.
        let written = self.with_reserve(|| writer.sync()).await;
        writer.close().await;
        written.map(|()| damage)
    }
}
