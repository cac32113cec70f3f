//! The canonical form of JSON text (RFC 8785), for hashing.
//!
//! Nearly every string and number of a message is canonical as it stands, so those are borrowed. Only the others go
//! through the library, which would parse and copy them all.

use std::borrow::Cow;

use memchr::memmem;
use serde_json::Value;

use super::MAX_DEPTH;
use super::outline::end_of_valid_string;

/// An integer of up to this many digits is exact as a double, and so is written as it came.
const EXACT_DIGITS: usize = 15;

/// A JSON value that is ready to be written in its canonical form.
pub struct Canonical<'a>(Node<'a>);

enum Node<'a> {
    Scalar(Cow<'a, str>),
    Array(Vec<Node<'a>>),
    /// The members are in the order of their names.
    Object(Vec<Member<'a>>),
}

struct Member<'a> {
    name: Cow<'a, str>,
    quoted_name: Cow<'a, str>,
    value: Node<'a>,
}

impl<'a> Canonical<'a> {
    /// Reads text that is known to be JSON. It has no canonical form if a number is too large for a double, a string has
    /// half of a surrogate pair, or it nests far too deep.
    pub fn read(json: &'a str) -> Option<Self> {
        Reader { rest: json }.value(0).map(Self)
    }

    /// The object with these members, whose names need no escapes.
    pub fn object(members: impl IntoIterator<Item = (&'static str, Self)>) -> Self {
        let member = |(name, Self(value)): (&'static str, Self)| Member {
            name: name.into(),
            quoted_name: format!("\"{name}\"").into(),
            value,
        };
        Self(Node::object(members.into_iter().map(member).collect()))
    }

    /// The array of these items.
    pub fn array(items: impl IntoIterator<Item = Self>) -> Self {
        Self(Node::Array(items.into_iter().map(|Self(item)| item).collect()))
    }

    /// Gives the canonical text to `write`, piece by piece.
    pub fn write(&self, write: &mut impl FnMut(&str)) {
        self.0.write(write);
    }
}

impl<'a> Node<'a> {
    /// Of members with the same name, the last counts.
    fn object(mut members: Vec<Member<'a>>) -> Self {
        members.reverse();
        members.sort_by(|one, other| one.name.encode_utf16().cmp(other.name.encode_utf16()));
        members.dedup_by(|one, other| one.name == other.name);
        Self::Object(members)
    }

    fn write(&self, write: &mut impl FnMut(&str)) {
        match self {
            Self::Scalar(text) => write(text),
            Self::Array(items) => {
                write("[");
                for (index, item) in items.iter().enumerate() {
                    if index > 0 {
                        write(",");
                    }
                    item.write(write);
                }
                write("]");
            }
            Self::Object(members) => {
                write("{");
                for (index, member) in members.iter().enumerate() {
                    if index > 0 {
                        write(",");
                    }
                    write(&member.quoted_name);
                    write(":");
                    member.value.write(write);
                }
                write("}");
            }
        }
    }
}

struct Reader<'a> {
    rest: &'a str,
}

impl<'a> Reader<'a> {
    /// The next byte that means something. In valid JSON, commas and colons do not.
    fn peek(&mut self) -> Option<u8> {
        let is_filler = |byte: &u8| byte.is_ascii_whitespace() || matches!(byte, b',' | b':');
        self.take(self.rest.bytes().take_while(is_filler).count());
        self.rest.bytes().next()
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn value(&mut self, depth: usize) -> Option<Node<'a>> {
        if depth > 2 * MAX_DEPTH {
            return None;
        }
        match self.peek()? {
            b'[' => {
                self.take(1);
                let mut items = Vec::new();
                while self.peek()? != b']' {
                    items.push(self.value(depth + 1)?);
                }
                self.take(1);
                Some(Node::Array(items))
            }
            b'{' => {
                self.take(1);
                let mut members = Vec::new();
                while self.peek()? != b'}' {
                    members.push(self.member(depth)?);
                }
                self.take(1);
                Some(Node::object(members))
            }
            b'"' => Some(Node::Scalar(canonical_string(self.string()?)?)),
            _ => Some(Node::Scalar(self.number_or_word()?)),
        }
    }

    fn member(&mut self, depth: usize) -> Option<Member<'a>> {
        let quoted = self.string()?;
        let (name, quoted_name) = if quoted.contains('\\') {
            (Cow::Owned(serde_json::from_str(quoted).ok()?), rewritten(quoted)?)
        } else {
            (quoted[1..quoted.len() - 1].into(), quoted.into())
        };
        Some(Member {
            name,
            quoted_name,
            value: self.value(depth + 1)?,
        })
    }

    /// A string as it is written, with its quotes.
    fn string(&mut self) -> Option<&'a str> {
        self.rest.strip_prefix('"')?;
        let end = end_of_valid_string(self.rest.as_bytes(), 1)?;
        Some(self.take(end + 1))
    }

    fn number_or_word(&mut self) -> Option<Cow<'a, str>> {
        let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'+' | b'.');
        let text = self.take(self.rest.bytes().take_while(is_part).count());
        let digits = text.strip_prefix('-').unwrap_or(text);
        let is_plain_integer = (1..=EXACT_DIGITS).contains(&digits.len())
            && digits.bytes().all(|byte| byte.is_ascii_digit())
            && text != "-0";
        if is_plain_integer || matches!(text, "true" | "false" | "null") {
            Some(text.into())
        } else {
            rewritten(text)
        }
    }
}

/// Every escape but `\u` and `\/` is the canonical one for its character.
fn canonical_string(quoted: &str) -> Option<Cow<'_, str>> {
    let bytes = quoted.as_bytes();
    let has = |escape: &[u8]| memmem::find(bytes, escape).is_some();
    if memchr::memchr(b'\\', bytes).is_some() && (has(br"\u") || has(br"\/")) {
        rewritten(quoted)
    } else {
        Some(quoted.into())
    }
}

fn rewritten(scalar: &str) -> Option<Cow<'static, str>> {
    let value: Value = serde_json::from_str(scalar).ok()?;
    serde_json_canonicalizer::to_string(&value).ok().map(Cow::Owned)
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    const PIECES: [&str; 14] = [
        "a",
        "b",
        "é",
        "😀",
        "\u{ff5e}",
        "\u{7f}",
        r"\u0061",
        r"\u001F",
        r"\n",
        r"\/",
        r"\\u",
        r#"\""#,
        "],:",
        r"\ud83d\ude00",
    ];
    const OTHERS: [&str; 14] = [
        "0",
        "-0",
        "7",
        "-12",
        "1.50",
        "1e2",
        "1E-7",
        "1e21",
        "999999999999999",
        "9007199254740993",
        "1e999",
        "true",
        "null",
        r#""\ud83d""#,
    ];

    fn string(rng: &mut StdRng) -> String {
        let length = *[0, 1, 1, 2, 2, 60].choose(rng).unwrap();
        let inside: String = (0..length).map(|_| *PIECES.choose(rng).unwrap()).collect();
        format!("\"{inside}\"")
    }

    fn json(rng: &mut StdRng, depth: usize) -> String {
        let count = rng.random_range(0..5);
        match rng.random_range(0..if depth < 3 { 4 } else { 2 }) {
            0 => string(rng),
            1 => OTHERS.choose(rng).unwrap().to_string(),
            2 => {
                let items: Vec<String> = (0..count).map(|_| json(rng, depth + 1)).collect();
                format!("[{}\n]", items.join(" ,"))
            }
            _ => {
                let member = |_| format!("{} :\t{}", string(rng), json(rng, depth + 1));
                format!("{{ {}}}", (0..count).map(member).collect::<Vec<_>>().join(","))
            }
        }
    }

    #[test]
    fn the_form_is_the_librarys() {
        let mut rng = StdRng::seed_from_u64(26);
        for _ in 0..20_000 {
            let text = json(&mut rng, 0);
            let ours = Canonical::read(&text).map(|canonical| {
                let mut out = String::new();
                canonical.write(&mut |piece| out.push_str(piece));
                out
            });
            assert_eq!(ours, rewritten(&text).map(String::from), "{text}");
        }
    }
}
