//! An answer of bounded length.

use toolyard_sdk::{Content, ToolOutput};

const USUAL_BYTES: usize = 40_000;
/// Even if all of it needs escaping, this stays within the host's default limit on a result.
const MOST_BYTES: usize = 2 << 20;
/// A page has room for a line of a search, so that going on always gets further.
const FEWEST_BYTES: usize = 1000;

pub struct Page {
    text: String,
    size: usize,
    remarks: Vec<Content>,
}

impl Page {
    pub fn new(max_bytes: Option<usize>) -> Self {
        Self {
            text: String::new(),
            size: max_bytes.unwrap_or(USUAL_BYTES).clamp(FEWEST_BYTES, MOST_BYTES),
            remarks: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub fn room(&self) -> usize {
        self.size.saturating_sub(self.text.len())
    }

    /// Adds text if it fits, or if it is the first, and says whether it did.
    pub fn add(&mut self, text: &str) -> bool {
        let fits = self.is_empty() || text.len() <= self.room();
        if fits {
            self.text.push_str(text);
        }
        fits
    }

    /// Adds a remark, which is kept apart so that it is never taken for a part of a file.
    pub fn note(&mut self, note: &str) {
        self.remarks.push(Content::note(note));
    }

    /// Adds a remark that the text is not all that was asked for.
    pub fn caveat(&mut self, caveat: &str) {
        self.remarks.push(Content::caveat(caveat));
    }

    pub fn finish(self) -> ToolOutput {
        let text = Some(self.text).filter(|text| !text.is_empty() || self.remarks.is_empty());
        ToolOutput::blocks(text.map(Content::text).into_iter().chain(self.remarks))
    }
}
