//! Parameters go as text, so that the server reads each as the type that its place calls for.

use std::error::Error;
use std::fmt::Write;

use bytes::BytesMut;
use serde_json::value::RawValue;
use tokio_postgres::types::{Format, IsNull, Kind, ToSql, Type, to_sql_checked};

use crate::bindings::sql::Value;

type Problem = Box<dyn Error + Send + Sync>;

/// PostgreSQL's own limit.
const MAX_DIMENSIONS: usize = 6;

#[derive(Debug)]
pub(super) struct Parameter<'a>(pub &'a Value);

impl Parameter<'_> {
    /// The type that the value would have as a literal.
    pub fn hint(&self) -> Type {
        match self.0 {
            Value::Boolean(_) => Type::BOOL,
            Value::Integer(integer) if i32::try_from(*integer).is_ok() => Type::INT4,
            Value::Integer(_) => Type::INT8,
            Value::Real(_) => Type::FLOAT8,
            Value::Decimal(_) => Type::NUMERIC,
            Value::Blob(_) => Type::BYTEA,
            Value::Null | Value::Text(_) | Value::Json(_) => Type::UNKNOWN,
        }
    }

    pub fn size(&self) -> usize {
        match self.0 {
            Value::Text(text) | Value::Decimal(text) | Value::Json(text) => text.len(),
            Value::Blob(bytes) => bytes.len(),
            _ => 0,
        }
    }
}

pub(super) fn without_domain(kind: &Type) -> &Type {
    if let Kind::Domain(base) = kind.kind() {
        without_domain(base)
    } else {
        kind
    }
}

/// Writes a JSON array as an array literal. Numbers keep their digits.
fn write_array(json: &str, member: &Type, depth: usize, out: &mut BytesMut) -> Result<(), Problem> {
    let items: Vec<&RawValue> = serde_json::from_str(json).map_err(|_| "an array was expected")?;
    let holds_json = matches!(*member, Type::JSON | Type::JSONB);
    out.write_char('{')?;
    for (index, item) in items.into_iter().map(RawValue::get).enumerate() {
        if index > 0 {
            out.write_char(',')?;
        }
        match item.as_bytes()[0] {
            b'n' => out.write_str("NULL")?,
            b'[' if !holds_json && depth < MAX_DIMENSIONS => write_array(item, member, depth + 1, out)?,
            first => {
                let text = if first == b'"' && !holds_json {
                    serde_json::from_str(item)?
                } else {
                    item.to_owned()
                };
                write!(out, "\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))?;
            }
        }
    }
    Ok(out.write_char('}')?)
}

impl ToSql for Parameter<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Problem> {
        match (self.0, without_domain(kind).kind()) {
            (Value::Null, _) => return Ok(IsNull::Yes),
            (Value::Json(json), Kind::Array(member)) => write_array(json, without_domain(member), 1, out)?,
            (Value::Text(text) | Value::Decimal(text) | Value::Json(text), _) => out.write_str(text)?,
            (Value::Boolean(flag), _) => write!(out, "{flag}")?,
            (Value::Integer(integer), _) => write!(out, "{integer}")?,
            (Value::Real(real), _) => write!(out, "{real:e}")?,
            (Value::Blob(bytes), _) => out.extend_from_slice(bytes),
        }
        Ok(IsNull::No)
    }

    fn encode_format(&self, _: &Type) -> Format {
        if matches!(self.0, Value::Blob(_)) {
            Format::Binary
        } else {
            Format::Text
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
