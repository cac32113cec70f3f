//! In a cluster, a client's answer or cancellation may reach another host than the one that waits for it.

use serde::{Deserialize, Serialize};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};
use toolyard_protocol::Id;
use toolyard_store::Notice;

use super::{Answer, Session, Sessions};

/// A notice holds 7,000 bytes, and escaping can double a piece.
const PIECE_BYTES: usize = 3000;
const MAX_ANSWER_BYTES: usize = 512 << 10;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Event {
    Answer {
        question: Id,
        place: usize,
        count: usize,
        piece: String,
    },
    Cancelled(Id),
    Deleted,
}

fn in_pieces(question: &Id, answer: &Answer) -> Vec<Event> {
    let mut text = serde_json::to_string(answer).expect("an answer is JSON");
    if text.len() > MAX_ANSWER_BYTES {
        let message =
            format!("the answer went to another host, and passes the limit of {MAX_ANSWER_BYTES} bytes for that");
        let error = to_raw_value(&json!({ "code": -32603, "message": message })).expect("this is JSON");
        return in_pieces(question, &Err(error));
    }
    let mut pieces = Vec::new();
    while !text.is_empty() {
        pieces.push(text.split_off(text.floor_char_boundary(text.len().saturating_sub(PIECE_BYTES))));
    }
    let count = pieces.len();
    let event = |(place, piece)| Event::Answer {
        question: question.clone(),
        place,
        count,
        piece,
    };
    pieces.into_iter().rev().enumerate().map(event).collect()
}

impl Sessions {
    pub fn cancel(&self, session: &Session, request: Id) {
        if !session.cancel(&request) {
            self.relay(session, [Event::Cancelled(request)]);
        }
    }

    pub fn answer(&self, session: &Session, question: Id, answer: Answer) {
        match session.take_question(&question) {
            Some(asked) => _ = asked.waiting.send(answer),
            None if self.cluster.is_some() => self.relay(session, in_pieces(&question, &answer)),
            None => {}
        }
    }

    pub(super) fn relay(&self, session: &Session, events: impl IntoIterator<Item = Event>) {
        let Some((store, key)) = self.cluster.as_ref().zip(session.key.as_ref()) else {
            return;
        };
        for event in events {
            store.publish(Notice::Session(key.clone(), json!(event)));
        }
    }

    /// Acts on what another host has passed on. That host has checked that it came from the session's owner.
    pub fn act_on(&self, key: &str, event: Value) {
        let Some((session, event)) = self.get(key).zip(serde_json::from_value(event).ok()) else {
            return;
        };
        match event {
            Event::Cancelled(request) => _ = session.cancel(&request),
            Event::Deleted => self.delete_here(&session),
            Event::Answer {
                question,
                place,
                count,
                piece,
            } => {
                if let Some(answer) = session.add_piece(&question, place, count, piece)
                    && let Some(asked) = session.take_question(&question)
                {
                    _ = asked.waiting.send(answer);
                }
            }
        }
    }
}

impl Session {
    /// Returns the answer once all of its pieces have come, which they may in any order.
    fn add_piece(&self, question: &Id, place: usize, count: usize, piece: String) -> Option<Answer> {
        let mut state = self.state();
        let pieces = &mut state.questions.get_mut(question)?.pieces;
        pieces.insert(place, piece);
        if pieces.len() < count {
            return None;
        }
        serde_json::from_str(&std::mem::take(pieces).into_values().collect::<String>()).ok()
    }
}
