use serde::{Deserialize, Serialize};

/// A request id or progress token.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Id {
    /// An integer.
    Number(serde_json::Number),
    /// A string.
    Text(String),
}

impl Id {
    /// Reads an id from JSON text, unless that is neither a string nor an integer.
    pub(crate) fn parse(json: &str) -> Option<Self> {
        if json.starts_with('"') {
            return serde_json::from_str(json).ok().map(Self::Text);
        }
        let number: serde_json::Number = json.parse().ok()?;
        if number.is_f64() {
            None
        } else {
            Some(Self::Number(number))
        }
    }
}
