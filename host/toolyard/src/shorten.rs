//! JSON as a person sees it, or as it is kept: shortened, and with every digit of its numbers.

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use toolyard_protocol::json::{Members, excerpt};

/// Each long value is shortened by itself, so that none can push another out of sight.
#[derive(Clone, Copy)]
pub(crate) struct Bounds<'a> {
    pub characters: usize,
    pub items: usize,
    pub members: usize,
    /// Rewrites each string, name and number before it is cut.
    pub mask: &'a dyn Fn(&str) -> String,
}

impl Bounds<'_> {
    pub const NONE: Self = Self {
        characters: usize::MAX,
        items: usize::MAX,
        members: usize::MAX,
        mask: &str::to_owned,
    };

    pub fn text(&self, text: &str) -> String {
        let text = (self.mask)(text);
        match text.chars().count().saturating_sub(self.characters) {
            0 => text,
            hidden => format!("{}… ({hidden} more characters)", excerpt(&text, self.characters)),
        }
    }

    pub fn members<'a>(&self, members: Members<'a>) -> Shortened<'a> {
        let hidden = members.len().saturating_sub(self.members);
        let note = (hidden > 0).then(|| ("…".into(), Shortened::Text(format!("({hidden} more members)"))));
        let kept = members.into_iter().take(self.members);
        let kept = kept.map(|(name, member)| (self.text(&name), self.value(member)));
        Shortened::Members(kept.chain(note).collect())
    }

    fn items<'a>(&self, items: Vec<&'a RawValue>) -> Shortened<'a> {
        let hidden = items.len().saturating_sub(self.items);
        let note = (hidden > 0).then(|| Shortened::Text(format!("… ({hidden} more items)")));
        let kept = items.into_iter().take(self.items).map(|item| self.value(item));
        Shortened::Items(kept.chain(note).collect())
    }

    pub fn value<'a>(&self, value: &'a RawValue) -> Shortened<'a> {
        let json = value.get();
        let shortened = match json.as_bytes()[0] {
            b'{' => serde_json::from_str(json).map(|members| self.members(members)).ok(),
            b'[' => serde_json::from_str(json).map(|items| self.items(items)).ok(),
            b'"' => serde_json::from_str(json)
                .map(|text: String| Shortened::Text(self.text(&text)))
                .ok(),
            _ => Some(Shortened::AsWritten(value)).filter(|_| self.text(json) == json),
        };
        // A string with half of a surrogate pair cannot be read, and a number can be a secret.
        shortened.unwrap_or_else(|| Shortened::Text(self.text(json)))
    }
}

pub(crate) enum Shortened<'a> {
    AsWritten(&'a RawValue),
    Text(String),
    Items(Vec<Self>),
    Members(Vec<(String, Self)>),
}

impl Serialize for Shortened<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::AsWritten(value) => value.serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            Self::Items(items) => items.serialize(serializer),
            Self::Members(members) => serializer.collect_map(members.iter().map(|(name, member)| (name, member))),
        }
    }
}

impl Shortened<'_> {
    /// Indented, and with nothing in it that reorders or hides text, or a person could approve something other than they read.
    pub fn to_show(&self) -> String {
        let text = serde_json::to_string_pretty(self).expect("it is valid JSON");
        let mut escaped = String::new();
        for character in text.chars() {
            match character {
                '\u{7f}'..='\u{9f}'
                | '\u{200b}'..='\u{200f}'
                | '\u{2028}'..='\u{202e}'
                | '\u{2060}'..='\u{2069}'
                | '\u{e0000}'..='\u{e007f}' => escaped.extend(character.escape_unicode()),
                _ => escaped.push(character),
            }
        }
        escaped
    }
}
