//! Bounded reading and copy-free writing of JSON text.

mod canonical;
mod outline;

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

pub use canonical::Canonical;
use indexmap::IndexMap;
pub use outline::Outline;
use serde::Serialize;
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// The largest message accepted, on any transport.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// How deep a message may nest.
pub const MAX_DEPTH: usize = 100;
/// How many values a message may hold. Parsed, a value takes far more memory than its text.
pub const MAX_VALUES: usize = 1_000_000;

/// An object's members, unparsed, so that they pass through digit for digit.
pub type Members<'a> = IndexMap<Cow<'a, str>, &'a RawValue>;

/// Refuses text past [`MAX_DEPTH`] or [`MAX_VALUES`] before anything is built from it.
pub fn check_bounds(text: &str) -> Result<(), String> {
    let bytes = text.as_bytes();
    let few_brackets = memchr::memchr2_iter(b'[', b'{', bytes).nth(MAX_DEPTH).is_none();
    if few_brackets && bytes.len() < MAX_VALUES {
        return Ok(());
    }
    let (mut depth, mut values, mut at) = (0usize, 0, 0);
    while let Some(byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'"' => at = end_of_string(bytes, at),
            b'[' | b'{' => {
                depth += 1;
                values += 1;
            }
            b']' | b'}' => depth = depth.saturating_sub(1),
            b',' => values += 1,
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Err(format!("nests deeper than the limit of {MAX_DEPTH} levels"));
        }
        if values > MAX_VALUES {
            return Err(format!("holds more than the limit of {MAX_VALUES} values"));
        }
    }
    Ok(())
}

fn end_of_string(bytes: &[u8], mut at: usize) -> usize {
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += found + 1;
        if bytes[at - 1] == b'"' {
            return at;
        }
        at += 1;
    }
    bytes.len()
}

/// Parses JSON that has one reading only. With a repeated key, a validator could pass the value
/// that a plugin then ignores.
pub fn parse_unambiguous(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text).map(|Unambiguous(value)| value)
}

struct Unambiguous(Value);

impl<'de> Deserialize<'de> for Unambiguous {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(UnambiguousVisitor).map(Self)
    }
}

struct UnambiguousVisitor;

macro_rules! visit_scalars {
    ($($visit:ident($type:ty)),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for UnambiguousVisitor {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    visit_scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut array = Vec::new();
        while let Some(Unambiguous(item)) = items.next_element()? {
            array.push(item);
        }
        Ok(array.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some((key, Unambiguous(value))) = members.next_entry::<String, _>()? {
            match object.entry(key) {
                serde_json::map::Entry::Vacant(slot) => slot.insert(value),
                serde_json::map::Entry::Occupied(slot) => {
                    return Err(de::Error::custom(format!(
                        "`{}` is given twice",
                        excerpt(slot.key(), 64)
                    )));
                }
            };
        }
        Ok(object.into())
    }
}

/// Keeps a `null`, which serde would take for a member that was left out.
pub(crate) fn even_if_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

/// A struct that must be written as an object, where serde would take an array too.
pub(crate) struct Object<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Object(PhantomData)).map(Self)
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Object<PhantomData<T>> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<T, A::Error> {
        T::deserialize(de::value::MapAccessDeserializer::new(members))
    }
}

/// Writes a JSON object, member by member, onto the end of a buffer.
pub struct ObjectWriter<'a> {
    out: &'a mut Vec<u8>,
    empty: bool,
}

impl<'a> ObjectWriter<'a> {
    /// Opens an object. Dropping the writer closes it.
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        out.push(b'{');
        Self { out, empty: true }
    }

    /// Writes a key and returns the buffer, to which the caller must add one value.
    #[inline(always)]
    pub fn key(&mut self, key: &str) -> &mut Vec<u8> {
        if !std::mem::take(&mut self.empty) {
            self.out.push(b',');
        }
        write_text(self.out, key);
        self.out.push(b':');
        self.out
    }

    /// Adds a member.
    #[inline(always)]
    pub fn value(&mut self, key: &str, value: &(impl Serialize + ?Sized)) -> &mut Self {
        write_value(self.key(key), value);
        self
    }

    /// Adds a member that is a string or null.
    #[inline(always)]
    pub fn text<'t>(&mut self, key: &str, text: impl Into<Option<&'t str>>) -> &mut Self {
        let out = self.key(key);
        match text.into() {
            Some(text) => write_text(out, text),
            None => out.extend_from_slice(b"null"),
        }
        self
    }

    /// Adds a member if there is a value.
    pub fn optional(&mut self, key: &str, value: Option<impl Serialize>) -> &mut Self {
        match value {
            Some(value) => self.value(key, &value),
            None => self,
        }
    }

    /// Adds a member whose value is already JSON, putting it on one line.
    pub fn raw(&mut self, key: &str, json: impl AsRef<[u8]>) -> &mut Self {
        write_on_one_line(self.key(key), json.as_ref());
        self
    }
}

impl Drop for ObjectWriter<'_> {
    fn drop(&mut self) {
        self.out.push(b'}');
    }
}

/// In valid JSON a line break is never inside a string, so dropping it changes no value.
pub(crate) fn write_on_one_line(out: &mut Vec<u8>, mut json: &[u8]) {
    while let Some(at) = memchr::memchr2(b'\n', b'\r', json) {
        out.extend_from_slice(&json[..at]);
        json = &json[at + 1..];
    }
    out.extend_from_slice(json);
}

/// This is inlined so that the compiler can tell that a constant needs no escapes.
#[inline(always)]
fn write_text(out: &mut Vec<u8>, text: &str) {
    // A fold with no branch in it is vectorised, which `any` is not.
    let needs_escapes = text.bytes().fold(false, |found, byte| {
        found | (byte < 0x20) | (byte == b'"') | (byte == b'\\')
    });
    if needs_escapes {
        return write_value(out, text);
    }
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

/// Appends `value` as JSON.
pub fn write_value(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(out, value).expect("the host's own types are valid JSON");
}

/// The first `characters` of a text that a client or a plugin wrote.
pub fn excerpt(text: &str, characters: usize) -> &str {
    text.char_indices()
        .nth(characters)
        .map_or(text, |(end, _)| &text[..end])
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;
    use serde_json::json;

    use super::*;

    fn nested(rng: &mut StdRng, depth: usize) -> Value {
        let noise: String = (0..rng.random_range(0..6))
            .map(|_| *['"', '\\', '[', '{', '}', 'é'].choose(rng).unwrap())
            .collect();
        match depth {
            0 => json!(noise),
            _ if rng.random() => json!([noise, nested(rng, depth - 1), -1.5, null]),
            _ => json!({ noise: nested(rng, depth - 1), "last": u64::MAX }),
        }
    }

    #[test]
    fn depth_ignores_brackets_in_strings_and_parsing_agrees_with_serde() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..200 {
            let depth = rng.random_range(MAX_DEPTH - 3..MAX_DEPTH + 3);
            let value = nested(&mut rng, depth);
            let text = value.to_string();
            assert_eq!(check_bounds(&text).is_ok(), depth <= MAX_DEPTH, "{text}");
            assert_eq!(parse_unambiguous(&text).unwrap(), value);
        }
    }

    #[test]
    fn a_repeated_key_is_refused_however_it_is_spelled() {
        let error = parse_unambiguous(r#"{"x":{"a":1,"\u0061":2}}"#).unwrap_err();
        assert!(error.to_string().contains("`a` is given twice"));
    }
}
