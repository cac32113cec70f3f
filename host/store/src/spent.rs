//! Tickets that are good once, as one process remembers them.

use std::collections::BTreeSet;

use jiff::Timestamp;
use parking_lot::Mutex;

/// A ticket is remembered for this long after it expires, in case the clock is set back.
const MARGIN_SECONDS: i64 = 600;

/// The tickets that have been used. Memory is enough where a ticket is good in only one process.
#[derive(Debug, Default)]
pub struct SpentTickets(Mutex<BTreeSet<(i64, String)>>);

impl SpentTickets {
    /// Uses up a ticket, and says whether this was its first use.
    pub fn spend(&self, ticket: &str, expires: i64) -> bool {
        let mut spent = self.0.lock();
        *spent = spent.split_off(&(Timestamp::now().as_second() - MARGIN_SECONDS, String::new()));
        spent.insert((expires, ticket.into()))
    }
}
