//! Requests that wait in a server while their clients have gone off with a question.
//!
//! From 2026-07-28 on, a question ends the client's request. An older server asks in the middle of its own, which must
//! be kept open so that it is not run twice.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio_util::sync::DropGuard;
use toolyard_client::OpenQuestion;

use super::{Exchange, Party, Proxy};
use crate::seals::LIFETIME_SECONDS;
use crate::token::random_text;

/// Past these, the oldest request of the credential, or of all, is cancelled.
const MAX_FOR_A_CREDENTIAL: usize = 64;
const MAX_IN_ALL: usize = 1024;

struct Waiting {
    identity: Arc<str>,
    exchange: Exchange,
    question: OpenQuestion,
    _timer: DropGuard,
}

/// The requests by their tickets, oldest first.
#[derive(Default)]
pub(super) struct Parked(Mutex<IndexMap<String, Waiting>>);

impl Proxy {
    /// Keeps an exchange for as long as its sealed state is good, and gives the ticket that gets it back.
    pub fn park(&self, party: &Party, mut exchange: Exchange, question: OpenQuestion) -> String {
        exchange.give_up_turn();
        let ticket = random_text();
        let is_over = self.pool.retired.child_token();
        let waiting = Waiting {
            identity: party.caller.identity.clone(),
            exchange,
            question,
            _timer: is_over.clone().drop_guard(),
        };
        let parked = self.pool.parked.clone();
        {
            let mut all = parked.0.lock();
            let is_theirs = |other: &Waiting| other.identity == waiting.identity;
            if all.values().filter(|other| is_theirs(other)).count() >= MAX_FOR_A_CREDENTIAL {
                let oldest = all.values().position(is_theirs).unwrap_or_default();
                all.shift_remove_index(oldest);
            } else if all.len() >= MAX_IN_ALL {
                all.shift_remove_index(0);
            }
            all.insert(ticket.clone(), waiting);
        }
        let revoked = party.caller.revoked.clone();
        let expired = ticket.clone();
        tokio::spawn(async move {
            tokio::select! {
                () = tokio::time::sleep(Duration::from_secs(LIFETIME_SECONDS.unsigned_abs())) => {}
                () = revoked.cancelled() => {}
                () = is_over.cancelled() => {}
            }
            parked.0.lock().shift_remove(&expired);
        });
        ticket
    }

    pub fn unpark(&self, ticket: &str) -> Option<(Exchange, OpenQuestion)> {
        let waiting = self.pool.parked.0.lock().shift_remove(ticket)?;
        Some((waiting.exchange, waiting.question))
    }
}
