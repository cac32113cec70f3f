use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use toml_edit::{Document, Item};

use crate::error::Error;
use crate::name::suggestion;

/// Reads TOML as `T`, and as JSON.
pub(crate) fn parse<T: DeserializeOwned>(text: &str, file: &str) -> Result<(T, Map<String, Value>), Error> {
    let located = |span: Option<std::ops::Range<usize>>, problem| {
        let start = span.map_or(0, |span| span.start.min(text.len()));
        let line = 1 + text.as_bytes()[..start].iter().filter(|byte| **byte == b'\n').count();
        Error::Config {
            file: file.into(),
            line,
            problem,
        }
    };
    let document = Document::parse(text).map_err(|error| {
        let start = text.floor_char_boundary(error.span().map_or(0, |span| span.start));
        let line = text[text[..start].rfind('\n').map_or(0, |end| end + 1)..]
            .lines()
            .next();
        located(error.span(), explain_syntax(error.message(), line.unwrap_or_default()))
    })?;
    let written = members(document.as_table().iter());
    let typed = T::deserialize(toml_edit::de::Deserializer::from(document))
        .map_err(|error| located(error.span(), explain_shape(error.message())))?;
    Ok((typed, written))
}

fn explain_syntax(message: &str, line: &str) -> String {
    let hint = if line.contains(['“', '”', '‘', '’']) {
        "; this line has curly quotes, and TOML takes only straight quotes"
    } else if line.contains('\u{a0}') {
        "; this line has a no-break space, and TOML takes only an ordinary one"
    } else if message.contains("escape") || message.contains("unicode") {
        r"; write a Windows path in single quotes, as 'C:\notes'"
    } else {
        ""
    };
    format!("{message}{hint}")
}

/// serde lists the known keys in backticks, after the unknown one.
fn explain_shape(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    if message.starts_with("unknown field")
        && let Some(key) = quoted.next()
    {
        let nearest = suggestion(key, quoted.clone());
        let known = quoted.collect::<Vec<_>>().join(", ");
        return format!("unknown key `{key}`{nearest} (the keys here are {known})");
    }
    let plain_words = [
        ("usize", "a whole number, 0 or more"),
        ("a nonzero u16", "a whole number from 1 to 65535"),
        ("a sequence", "a list, in [ ]"),
    ];
    let mut message = password_in_url().replace_all(message, "$1***@").into_owned();
    for (jargon, plain) in plain_words {
        message = message.replace(&format!("expected {jargon}"), &format!("expected {plain}"));
    }
    message
}

fn password_in_url() -> regex::Regex {
    regex::Regex::new(r"(://[^\s:/@]*:)\S+@").expect("it is a valid pattern")
}

pub(crate) fn holds_a_password(text: &str) -> bool {
    password_in_url().is_match(text)
}

fn members<'a>(entries: impl Iterator<Item = (&'a str, &'a Item)>) -> Map<String, Value> {
    entries
        .map(|(key, item)| (key.to_owned(), item_to_json(item)))
        .collect()
}

fn item_to_json(item: &Item) -> Value {
    match item {
        Item::None => Value::Null,
        Item::Value(value) => to_json(value),
        Item::Table(table) => members(table.iter()).into(),
        Item::ArrayOfTables(tables) => tables.iter().map(|table| members(table.iter())).collect(),
    }
}

fn to_json(value: &toml_edit::Value) -> Value {
    use toml_edit::Value::*;
    match value {
        String(text) => text.value().as_str().into(),
        Integer(number) => (*number.value()).into(),
        Float(number) => (*number.value()).into(),
        Boolean(flag) => (*flag.value()).into(),
        Datetime(time) => time.value().to_string().into(),
        Array(items) => items.iter().map(to_json).collect(),
        InlineTable(table) => members(toml_edit::TableLike::iter(table)).into(),
    }
}
