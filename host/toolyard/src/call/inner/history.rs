//! What a call's inner calls have done, for its answer if it fails. The host keeps this, since a plugin that has
//! run out of time or memory can say nothing.

use std::collections::VecDeque;

const SHOWN_WRITES: usize = 20;
const KEPT_FAILURES: usize = 8;

#[derive(Default)]
pub(super) struct History {
    calls: usize,
    /// The last writes, in words.
    writes: VecDeque<String>,
    earlier_writes: usize,
    failed_arguments: VecDeque<String>,
}

impl History {
    pub fn count(&mut self) {
        self.calls += 1;
    }

    /// Notes that the last call has taken effect, or may have.
    pub fn note_write(&mut self, tool: &str, request_id: &str, is_certain: bool) {
        if self.writes.len() == SHOWN_WRITES {
            self.writes.pop_front();
            self.earlier_writes += 1;
        }
        let verdict = if is_certain {
            "took effect"
        } else {
            "may have taken effect"
        };
        self.writes
            .push_back(format!("call {} ({tool}, receipt {request_id}) {verdict}", self.calls));
    }

    pub fn note_failure(&mut self, arguments: &str) {
        if self.failed_arguments.len() == KEPT_FAILURES {
            self.failed_arguments.pop_front();
        }
        self.failed_arguments.push_back(arguments.into());
    }

    pub fn account(&self) -> Option<String> {
        let earlier = (self.earlier_writes > 0).then(|| format!("{} earlier writes were made", self.earlier_writes));
        let writes: Vec<&str> = earlier.iter().chain(&self.writes).map(String::as_str).collect();
        (!writes.is_empty()).then(|| format!("of its calls of other tools, {}", writes.join(", ")))
    }

    pub fn with_failed_arguments(&self, own: &str) -> String {
        let all: Vec<&str> = self.failed_arguments.iter().map(String::as_str).chain([own]).collect();
        format!("[{}]", all.join(","))
    }
}
