//! Counting the rows that a transaction has changed, since only those that are committed go in the journal.

/// The rows that have been changed and not undone.
#[derive(Default)]
pub(super) struct UncommittedRows {
    count: u64,
    /// Each open savepoint's name, with the count when it was set.
    savepoints: Vec<(String, u64)>,
}

impl UncommittedRows {
    /// Follows a statement that has succeeded. `keyword` is its first word.
    pub fn follow(&mut self, keyword: &str, sql: &str, changed: u64) {
        self.count += changed;
        let is = |word: &str| keyword.eq_ignore_ascii_case(word);
        if !(is("SAVEPOINT") || is("RELEASE") || is("ROLLBACK")) {
            return;
        }
        let mut words = sql.rsplit(|character: char| !character.is_alphanumeric() && character != '_');
        let name = words.find(|word| !word.is_empty()).unwrap_or_default();
        // PostgreSQL keeps no more of a name than this.
        let name = name[..name.floor_char_boundary(63)].to_lowercase();
        if is("SAVEPOINT") {
            self.savepoints.push((name, self.count));
        } else if let Some(place) = self.savepoints.iter().rposition(|(known, _)| *known == name) {
            if is("ROLLBACK") {
                self.count = self.savepoints[place].1;
            }
            self.savepoints.truncate(place + usize::from(is("ROLLBACK")));
        }
    }

    /// Ends the transaction, and gives its count.
    pub fn take(&mut self) -> u64 {
        std::mem::take(self).count
    }
}
