//! How a parameter's value is written, in each of OpenAPI's styles.

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use serde_json::value::RawValue;
use toolyard_sdk::Result;

const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Even with `allowReserved`, a value may not end its parameter and start another.
const RESERVED: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'&')
    .add(b'+')
    .add(b'<')
    .add(b'>');
/// Servers do not decode cookies alike, so only what a cookie cannot hold is encoded.
const COOKIE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b',').add(b';').add(b'\\');

#[derive(Clone, Copy, PartialEq)]
pub enum Location {
    Path,
    Query,
    Header,
    Cookie,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Simple,
    Label,
    Matrix,
    /// `form`, `spaceDelimited` and `pipeDelimited`, with what stands between items.
    Form(&'static str),
    DeepObject,
}

pub struct Style {
    kind: Kind,
    explodes: bool,
    /// Whether the description names the style.
    is_stated: bool,
    /// What is percent-encoded. In a header, nothing is.
    encoded: Option<&'static AsciiSet>,
}

/// A value as text, unless it is null. What is nested too deeply for its style goes as JSON.
pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}

/// An argument, with a number kept as it was written, since a float would lose some of its digits.
pub fn parse(json: &RawValue) -> Result<Value> {
    Ok(match serde_json::from_str(json.get())? {
        Value::Number(number) if number.is_f64() => json.get().trim().into(),
        other => other,
    })
}

impl Style {
    /// Reads `style`, `explode` and `allowReserved` of a parameter, or of a form's `encoding`.
    pub fn of(described: &Value, location: Location) -> Result<Self> {
        use Location::{Cookie, Header, Path, Query};
        let kind = match (described["style"].as_str(), location) {
            (None | Some("simple"), Path | Header) => Kind::Simple,
            (Some("label"), Path) => Kind::Label,
            (Some("matrix"), Path) => Kind::Matrix,
            (None | Some("form"), Query | Cookie) => Kind::Form(","),
            (Some("spaceDelimited"), Query) => Kind::Form("%20"),
            (Some("pipeDelimited"), Query) => Kind::Form("%7C"),
            (Some("deepObject"), Query) => Kind::DeepObject,
            (other, _) => {
                return Err(format!("the style `{}` is not for such a parameter", other.unwrap_or_default()).into());
            }
        };
        Ok(Self {
            kind,
            is_stated: described["style"].is_string(),
            explodes: described["explode"].as_bool().unwrap_or(kind == Kind::Form(",")),
            encoded: match location {
                Header => None,
                Cookie => Some(COOKIE),
                Query if described["allowReserved"] == true => Some(RESERVED),
                Path | Query => Some(UNRESERVED),
            },
        })
    }

    fn encode(&self, text: &str) -> String {
        self.encoded
            .map_or_else(|| text.into(), |set| utf8_percent_encode(text, set).to_string())
    }

    /// Each part of a value, encoded, with its key if the value is an object.
    fn parts(&self, value: &Value) -> Vec<(Option<String>, String)> {
        let part = |key: Option<&String>, value| Some((key.map(|key| self.encode(key)), self.encode(&scalar(value)?)));
        match value {
            Value::Array(items) => items.iter().filter_map(|item| part(None, item)).collect(),
            Value::Object(members) => members
                .iter()
                .filter_map(|(key, member)| part(Some(key), member))
                .collect(),
            other => Vec::from_iter(part(None, other)),
        }
    }

    fn join(&self, value: &Value, separator: &str) -> String {
        let between = if self.explodes { "=" } else { separator };
        let parts = self.parts(value).into_iter().map(|(key, text)| match key {
            Some(key) => format!("{key}{between}{text}"),
            None => text,
        });
        Vec::from_iter(parts).join(separator)
    }

    /// For a path or a header.
    pub fn text(&self, name: &str, value: &Value) -> String {
        match self.kind {
            Kind::Label => format!(".{}", self.join(value, if self.explodes { "." } else { "," })),
            Kind::Matrix => {
                let pairs = self.pairs(name, value);
                pairs
                    .iter()
                    .map(|pair| format!(";{}", pair.trim_end_matches('=')))
                    .collect()
            }
            _ => self.join(value, ","),
        }
    }

    /// The lines of a header. To HTTP, a line for each item means the same as commas between them. FastAPI names no
    /// style, and reads only the first way.
    pub fn lines(&self, name: &str, value: &Value) -> Vec<String> {
        match value {
            Value::Array(items) if !self.is_stated => items.iter().filter_map(scalar).collect(),
            _ => vec![self.text(name, value)],
        }
    }

    /// Each `name=value` for a query, a form or a cookie.
    pub fn pairs(&self, name: &str, value: &Value) -> Vec<String> {
        let name = self.encode(name);
        let mut pairs = Vec::new();
        match self.kind {
            Kind::DeepObject => self.add_deep(name, value, &mut pairs),
            _ if value.is_null() => {}
            _ if self.explodes => {
                for (key, text) in self.parts(value) {
                    pairs.push(format!("{}={text}", key.as_ref().unwrap_or(&name)));
                }
            }
            Kind::Form(separator) => pairs.push(format!("{name}={}", self.join(value, separator))),
            _ => pairs.push(format!("{name}={}", self.join(value, ","))),
        }
        pairs
    }

    /// OpenAPI defines one level. Below that, this is what Rails, PHP and `qs` read.
    fn add_deep(&self, name: String, value: &Value, pairs: &mut Vec<String>) {
        let members: Vec<(String, &Value)> = match value {
            Value::Object(members) => members.iter().map(|(key, member)| (self.encode(key), member)).collect(),
            Value::Array(items) => (0..).map(|index: usize| index.to_string()).zip(items).collect(),
            other => return pairs.extend(scalar(other).map(|text| format!("{name}={}", self.encode(&text)))),
        };
        for (key, member) in members {
            self.add_deep(format!("{name}%5B{key}%5D"), member, pairs);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_style_writes_a_text_an_array_and_an_object() {
        let values = [json!("a b"), json!(["x", "y"]), json!({ "k": 1, "l": 2 })];
        for (style, explode, location, written) in [
            ("simple", false, Location::Path, ["a%20b", "x,y", "k,1,l,2"]),
            ("simple", true, Location::Header, ["a b", "x,y", "k=1,l=2"]),
            ("label", false, Location::Path, [".a%20b", ".x,y", ".k,1,l,2"]),
            ("label", true, Location::Path, [".a%20b", ".x.y", ".k=1.l=2"]),
            ("matrix", false, Location::Path, [";p=a%20b", ";p=x,y", ";p=k,1,l,2"]),
            ("matrix", true, Location::Path, [";p=a%20b", ";p=x;p=y", ";k=1;l=2"]),
            ("form", false, Location::Query, ["p=a%20b", "p=x,y", "p=k,1,l,2"]),
            ("form", true, Location::Query, ["p=a%20b", "p=x&p=y", "k=1&l=2"]),
            (
                "spaceDelimited",
                false,
                Location::Query,
                ["p=a%20b", "p=x%20y", "p=k%201%20l%202"],
            ),
            (
                "pipeDelimited",
                false,
                Location::Query,
                ["p=a%20b", "p=x%7Cy", "p=k%7C1%7Cl%7C2"],
            ),
            (
                "deepObject",
                true,
                Location::Query,
                ["p=a%20b", "p%5B0%5D=x&p%5B1%5D=y", "p%5Bk%5D=1&p%5Bl%5D=2"],
            ),
        ] {
            let style = Style::of(&json!({ "style": style, "explode": explode }), location).unwrap();
            let write = |value| match location {
                Location::Query => style.pairs("p", value).join("&"),
                _ => style.text("p", value),
            };
            assert_eq!(values.each_ref().map(write), written);
        }
    }

    #[test]
    fn no_value_starts_another_parameter() {
        let reserved = Style::of(&json!({ "allowReserved": true }), Location::Query).unwrap();
        assert_eq!(reserved.pairs("p", &json!("a/b&admin=1#")), ["p=a/b%26admin=1%23"]);
        let cookie = Style::of(&json!({}), Location::Cookie).unwrap();
        assert_eq!(cookie.pairs("p", &json!("a; admin=1")), ["p=a%3B%20admin=1"]);
    }
}
