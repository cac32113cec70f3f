//! What a guest returns, held to the limit on results.

use crate::bindings::types;
use crate::instance::{Replied, result_too_large};
use crate::{Failure, Settings};

/// How a request that did not fail ended.
#[derive(Debug)]
pub enum Reply {
    /// The result, as JSON.
    Done(String),
    /// Questions for the client, as JSON.
    Ask(String),
}

impl Settings {
    pub(crate) fn bounded(&self, text: String) -> Result<String, Failure> {
        if text.len() as u64 > self.limits.result.as_u64() {
            return Err(result_too_large(self));
        }
        Ok(text)
    }

    pub(crate) fn text(&self, (result,): (Result<String, types::Failure>,)) -> Result<String, Failure> {
        self.bounded(result.map_err(|failure| self.failure(failure))?)
    }

    pub(crate) fn reply(&self, (result,): Replied) -> Result<Reply, Failure> {
        match result.map_err(|failure| self.failure(failure))? {
            types::Reply::Done(text) => self.bounded(text).map(Reply::Done),
            types::Reply::Ask(text) => self.bounded(text).map(Reply::Ask),
        }
    }

    fn failure(&self, failure: types::Failure) -> Failure {
        let fits = (failure.code.len() + failure.message.len()) as u64 <= self.limits.result.as_u64();
        if fits { failure.into() } else { result_too_large(self) }
    }
}
