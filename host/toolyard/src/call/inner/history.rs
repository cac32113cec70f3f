//! What a call's inner calls have done, for its answer if it fails. The host keeps this, since a plugin that has
//! run out of time or memory can say nothing.

use std::collections::VecDeque;

const SHOWN_WRITES: usize = 20;

#[derive(Default)]
pub(super) struct History {
    calls: usize,
    /// The last writes, in words.
    writes: VecDeque<String>,
    earlier_writes: usize,
}

impl History {
    pub fn count(&mut self) {
        self.calls += 1;
    }

    /// Notes what came of the last call, which was a write.
    pub fn note_write(&mut self, tool: &str, request_id: &str, verdict: &str) {
        if self.writes.len() == SHOWN_WRITES {
            self.writes.pop_front();
            self.earlier_writes += 1;
        }
        self.writes
            .push_back(format!("call {} ({tool}, receipt {request_id}) {verdict}", self.calls));
    }

    pub fn account(&self) -> Option<String> {
        let earlier = (self.earlier_writes > 0).then(|| format!("{} earlier writes were made", self.earlier_writes));
        let writes: Vec<&str> = earlier.iter().chain(&self.writes).map(String::as_str).collect();
        (!writes.is_empty()).then(|| format!("of its calls of other tools, {}", writes.join(", ")))
    }
}
