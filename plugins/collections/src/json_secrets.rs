//! Credentials inside JSON, such as the tokens in a table of social accounts.

use toolyard_sdk::sql::{self, Value as Cell};
use toolyard_sdk::{Error, Result, Value};

use crate::collection::{Collection, Column};
use crate::filter::Filter;
use crate::kind::Kind;
use crate::privacy::{SECRET_PAIRS, is_secret_column};
use crate::sample;

pub const MARKER: &str = "[withheld]";
/// Every secret name holds one of these, or one of [`SECRET_PAIRS`].
const SIGNS: [&str; 11] = [
    "token",
    "secret",
    "pass",
    "pwd",
    "salt",
    "otp",
    "mfa",
    "jwt",
    "credential",
    "authorization",
    "cookie",
];
/// How a letter from `@` to `z` starts when it is written as an escape.
const ESCAPED_LETTERS: [&str; 4] = [r"\u004", r"\u005", r"\u006", r"\u007"];
/// How many different values with a sign are looked into.
const MAX_SUSPECTS: usize = 5000;
/// JSON may hold JSON as a string.
const MAX_ENCODINGS: usize = 4;

pub fn looks_like_json(text: &str) -> bool {
    let start = text.trim_start();
    start.starts_with(['{', '[']) || start.starts_with("\"{") || start.starts_with("\"[")
}

fn is_secret_member(name: &str, value: &Value) -> bool {
    let kind = match value {
        Value::Null => return false,
        Value::Bool(_) => Kind::Boolean,
        Value::Number(_) => Kind::Real,
        _ => Kind::Text,
    };
    is_secret_column(name, kind)
        || ["authorization", "cookie"]
            .iter()
            .any(|header| name.eq_ignore_ascii_case(header))
}

/// Says whether there was anything to withhold.
fn withhold_members(value: &mut Value, encodings: usize) -> bool {
    let mut has_any = false;
    match value {
        Value::Object(members) => {
            for (name, member) in members {
                if is_secret_member(name, member) {
                    *member = MARKER.into();
                    has_any = true;
                } else {
                    has_any |= withhold_members(member, encodings);
                }
            }
        }
        Value::Array(items) => {
            for item in items {
                has_any |= withhold_members(item, encodings);
            }
        }
        Value::String(text) => {
            if let Some(without) = without_secrets(text, encodings + 1) {
                *text = without;
                has_any = true;
            }
        }
        _ => {}
    }
    has_any
}

/// The JSON with its secrets replaced, if it is JSON and has any.
fn without_secrets(json: &str, encodings: usize) -> Option<String> {
    let lower = Some(json).filter(|json| looks_like_json(json))?.to_ascii_lowercase();
    let mut signs = SIGNS
        .into_iter()
        .chain(SECRET_PAIRS.map(|(first, _)| first))
        .chain(ESCAPED_LETTERS);
    signs.find(|sign| lower.contains(sign))?;
    match serde_json::from_str::<Value>(json) {
        Ok(mut value) if encodings < MAX_ENCODINGS => {
            withhold_members(&mut value, encodings).then(|| value.to_string())
        }
        // What cannot be looked into may hold anything.
        Err(error) if !error.to_string().contains("recursion") && !error.to_string().contains("out of range") => {
            names_a_secret(json).then(|| Value::from(MARKER).to_string())
        }
        _ => Some(Value::from(MARKER).to_string()),
    }
}

/// For what is almost JSON, such as a document that was cut short, or a dictionary as Python prints it.
fn names_a_secret(text: &str) -> bool {
    let pieces: Vec<&str> = text
        .split(['"', '\''])
        .map(|piece| piece.trim_end_matches('\\'))
        .collect();
    let is_a_name = |piece: &str| !piece.contains(char::is_whitespace);
    pieces.windows(2).any(|pair| {
        pair[1].trim_start().starts_with(':') && is_a_name(pair[0]) && is_secret_member(pair[0], &pair[1].into())
    })
}

/// A cell as callers may see it.
pub fn withhold(column: &Column, mut cell: Cell) -> Cell {
    match &mut cell {
        _ if !column.may_hold_secrets => {}
        Cell::Text(json) | Cell::Json(json) => {
            if let Some(without) = without_secrets(json, 0) {
                *json = without;
            }
        }
        Cell::Blob(bytes) => {
            if let Some(without) = str::from_utf8(bytes).ok().and_then(|json| without_secrets(json, 0)) {
                *bytes = without.into();
            }
        }
        _ => {}
    }
    cell
}

/// The SQL for whether `text` could name a secret.
fn has_a_sign(collection: &Collection, text: &str) -> String {
    let pairs = SECRET_PAIRS
        .iter()
        .flat_map(|(first, second)| [format!("{first}{second}"), format!("{first}_{second}")]);
    let signs = SIGNS
        .map(String::from)
        .into_iter()
        .chain(pairs)
        .chain(ESCAPED_LETTERS.map(String::from));
    let like = if collection.is_on_postgres {
        r#"COLLATE "C" ILIKE"#
    } else {
        "LIKE"
    };
    let tests: Vec<String> = signs
        .map(|sign| format!("{text} {like} '%{sign}%' ESCAPE '!'"))
        .collect();
    format!("({})", tests.join(" OR "))
}

/// Refuses a column that holds secrets, since comparing it again and again would spell them out.
pub fn refuse_comparing(collection: &Collection, column: &Column) -> Result<()> {
    // The column that a total comes from has been looked into.
    if !column.may_hold_secrets || column.is_computed {
        return Ok(());
    } else if column.kind == Kind::Json {
        return refuse_if_secret(collection, column, "true");
    }
    let is_json = |cell: &Cell| matches!(cell, Cell::Text(text) if looks_like_json(text));
    let sample = sample::take(collection, column)?;
    // A column that is mostly null has not shown what it holds.
    if sample.values.iter().any(is_json) || sample.values.is_empty() && sample.is_partial {
        refuse_if_secret(collection, column, "true")
    } else if sample.is_partial && !is_key(collection, column) {
        refuse_if_secret(collection, column, &may_start_json(collection, column))
    } else {
        // The sample was the whole column, or it is a key, which is shown to whoever names it.
        Ok(())
    }
}

fn is_key(collection: &Collection, column: &Column) -> bool {
    collection.key_columns().any(|part| part.name == column.name)
}

/// The SQL for whether a value starts as JSON can. It is made of ranges, so that an index can answer it.
fn may_start_json(collection: &Collection, column: &Column) -> String {
    let name = collection.refer_to(&column.name);
    let value = if collection.is_on_postgres {
        format!("CAST({name} AS TEXT)")
    } else {
        name.clone()
    };
    let value = format!("{value} COLLATE {}", collection.by_bytes());
    // The first range holds white space and the quotation mark.
    let mut tests = [("\t", "#"), ("[", "]"), ("{", "|")]
        .map(|(first, end)| format!("{value} >= '{first}' AND {value} < '{end}'"))
        .to_vec();
    if !collection.is_on_postgres {
        tests.push(format!("{name} >= x''"));
    } else if column.kind == Kind::Blob {
        return "true".into();
    }
    format!("({})", tests.join(" OR "))
}

/// Looks into the caller's rows that meet `among`.
fn refuse_if_secret(collection: &Collection, column: &Column, among: &str) -> Result<()> {
    let filter = Filter::new(collection)?;
    let text = format!("CAST({} AS TEXT)", collection.refer_to(&column.name));
    let statement = format!(
        "SELECT DISTINCT json FROM (SELECT {text} AS json, {among} AS is_among FROM {}{}) AS every \
         WHERE is_among AND json IS NOT NULL AND {} LIMIT {MAX_SUSPECTS}",
        collection.in_sql,
        filter.clause(),
        has_a_sign(collection, "json")
    );
    let suspects = sql::all::<String>(&statement, filter.params.0)?;
    let why = match suspects.iter().any(|json| without_secrets(json, 0).is_some()) {
        true => "holds JSON with withheld members",
        false if suspects.len() == MAX_SUSPECTS => "holds too much JSON that may have withheld members",
        false => return Ok(()),
    };
    Err(Error::invalid(format!(
        "`{}` {why}, so it can be compared only with null; the operator can list it under `expose`",
        column.name
    )))
}

#[cfg(test)]
mod tests {
    use toolyard_sdk::json;

    use super::*;

    #[test]
    fn secrets_are_withheld_at_any_depth_and_the_rest_stays() {
        let stored = |secret: &str| {
            let inner = json!({ "apiKey": secret }).to_string();
            json!({ "refresh_token": secret, "token_count": 3, "all": [{ "Authorization": secret, "a": inner }] })
        };
        assert_eq!(
            without_secrets(&stored("hunter2").to_string(), 0),
            Some(stored(MARKER).to_string())
        );
        for almost in [r#"{"a": 1, "refresh_token": "hunt"#, "{'password': 'hunter2'}"] {
            assert_eq!(without_secrets(almost, 0), Some(json!(MARKER).to_string()));
        }
        for plain in [
            r#"{"passenger": "token"}"#,
            r#"{"password": null}"#,
            "[token] is not JSON",
        ] {
            assert_eq!(without_secrets(plain, 0), None);
        }
    }
}
