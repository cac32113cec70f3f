//! A column's type, and its values between JSON and SQL.

use base64::prelude::*;
use toolyard_sdk::serde::{self, Deserialize};
use toolyard_sdk::sql::Value as Cell;
use toolyard_sdk::{Value, json};

use crate::decimal::Decimal;
use crate::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(crate = "serde", rename_all = "lowercase")]
pub enum Kind {
    Text,
    Integer,
    Real,
    Boolean,
    Json,
    Enum,
    Date,
    Uuid,
    Decimal,
    #[serde(alias = "created_at")]
    Created,
    #[serde(alias = "updated_at")]
    Updated,
    #[serde(skip)]
    Blob,
    /// SQLite lets a column hold text and numbers alike.
    #[serde(skip)]
    Any,
    /// A decimal that SQLite keeps as an integer or a floating-point number.
    #[serde(skip)]
    Numeric,
    /// A time that SQLite keeps as text or as a count, as the application chose.
    #[serde(skip)]
    StoredTime,
    /// Like `StoredTime`, but declared as a date.
    #[serde(skip)]
    StoredDay,
    #[serde(skip)]
    TimeOfDay,
    /// This and the rest are PostgreSQL's.
    #[serde(skip)]
    Day,
    #[serde(skip)]
    Instant,
    /// A date and time with no zone.
    #[serde(skip)]
    LocalTime,
    #[serde(skip)]
    Array,
}

/// JavaScript rounds integers past this, so longer ones may also come as strings.
pub const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

/// Whether JSON text may hold a number that parsing would round.
pub fn has_long_number(json: &str) -> bool {
    json.as_bytes()
        .split(|byte| !byte.is_ascii_digit() && *byte != b'.')
        .any(|digits| digits.len() > 15)
}

/// A cell as JSON. One with long numbers stays as it was written.
#[derive(serde::Serialize)]
#[serde(crate = "serde", untagged)]
pub enum Shown {
    Parsed(Value),
    Exact(Box<serde_json::value::RawValue>),
}

fn is_infinite(text: &str) -> bool {
    ["infinity", "-infinity", "nan"].contains(&&*text.to_lowercase())
}

pub fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}

/// A date stays as it is, and a time is put in UTC, so that both sort as text.
fn normal_date(text: &str) -> Option<String> {
    let date = || {
        text.parse::<jiff::civil::Date>()
            .ok()
            .filter(|_| text.len() == 10)
            .map(|date| date.to_string())
    };
    date().or_else(|| text.parse::<jiff::Timestamp>().ok().map(|time| format!("{time:.3}")))
}

impl Kind {
    /// The kind of a declared type, by SQLite's rules of affinity and the type names that frameworks use.
    pub fn of_declared(declared: &str) -> Self {
        let has = |parts: &[&str]| parts.iter().any(|part| declared.to_uppercase().contains(part));
        match () {
            () if has(&["BOOL"]) => Self::Boolean,
            () if has(&["JSON"]) => Self::Json,
            () if has(&["INT"]) && !has(&["POINT", "INTERVAL"]) => Self::Integer,
            () if has(&["CHAR", "CLOB", "TEXT"]) => Self::Text,
            () if has(&["BLOB", "BINARY"]) => Self::Blob,
            () if has(&["REAL", "FLOA", "DOUB"]) => Self::Real,
            () if has(&["DATETIME", "TIMESTAMP"]) => Self::StoredTime,
            () if has(&["DATE"]) => Self::StoredDay,
            () if has(&["TIME"]) => Self::TimeOfDay,
            () if has(&["DECIMAL", "NUMERIC", "MONEY"]) => Self::Numeric,
            () => Self::Any,
        }
    }

    pub fn is_stored_time(self) -> bool {
        matches!(self, Self::StoredTime | Self::StoredDay)
    }

    /// The type's name as a model is told it, which is the same on both engines.
    pub fn plain_name(self) -> String {
        match self {
            Self::Numeric => Self::Decimal.name(),
            Self::StoredTime | Self::Instant | Self::LocalTime | Self::Created | Self::Updated => "time".into(),
            Self::StoredDay | Self::Day => Self::Date.name(),
            Self::TimeOfDay => Self::Text.name(),
            _ => self.name(),
        }
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn sql_type(self, is_on_postgres: bool) -> &'static str {
        match self {
            Self::Integer => "BIGINT",
            Self::Real => "DOUBLE PRECISION",
            Self::Boolean => "BOOLEAN",
            Self::Decimal if is_on_postgres => "NUMERIC",
            // Sorted by bytes, as on SQLite.
            _ if is_on_postgres => r#"TEXT COLLATE "C""#,
            _ => "TEXT",
        }
    }

    pub fn schema(self) -> Value {
        match self {
            Self::Text | Self::Enum => json!({ "type": ["string"] }),
            Self::Integer => json!({ "type": ["integer", "string"] }),
            Self::Real => json!({ "type": ["number"] }),
            Self::Boolean => json!({ "type": ["boolean"] }),
            Self::Json => json!({ "description": "Any JSON." }),
            Self::Decimal => {
                json!({ "type": ["string", "number"], "description": "An exact decimal, returned as a string." })
            }
            Self::Array => json!({ "type": ["array"], "items": {} }),
            Self::Day => json!({ "type": ["string"], "format": "date" }),
            Self::LocalTime => {
                json!({ "type": ["string"], "description": "Such as 2027-01-31T09:00:00. One with an offset is stored in UTC." })
            }
            Self::Date | Self::Created | Self::Updated | Self::Instant => {
                json!({ "type": ["string"], "description": "Such as 2027-01-31 or 2027-01-31T09:00:00Z." })
            }
            Self::Uuid => json!({ "type": ["string"], "format": "uuid" }),
            Self::Blob => json!({ "type": ["string"], "description": "Bytes, in base64." }),
            Self::Any => json!({ "type": ["string", "number"] }),
            Self::Numeric => json!({ "type": ["number", "string"], "description": "A decimal, such as 19.90." }),
            Self::StoredTime => json!({ "type": ["string", "number"], "description": "Such as 2027-01-31T09:00:00Z." }),
            Self::StoredDay => json!({ "type": ["string", "number"], "description": "Such as 2027-01-31." }),
            Self::TimeOfDay => json!({ "type": ["string"], "description": "Such as 09:00:00." }),
        }
    }

    pub fn expectation(self) -> &'static str {
        match self {
            Self::Text | Self::Enum | Self::Json => "a string",
            Self::Integer => "a whole number that fits in 64 bits",
            Self::Real => "a number",
            Self::Boolean => "true or false",
            Self::Decimal => "a decimal number, as a string if it has more than 15 digits",
            Self::Array => "an array",
            Self::Numeric => "a decimal number such as 19.90",
            Self::Day | Self::StoredDay => "a date such as 2027-01-31",
            Self::StoredTime | Self::Instant => "a date and time such as 2027-01-31T09:00:00Z",
            Self::TimeOfDay => "a time of day such as 09:00:00",
            Self::LocalTime => "a date and time such as 2027-01-31T09:00:00",
            Self::Date | Self::Created | Self::Updated => {
                "a date such as 2027-01-31, or a time with its offset such as 2027-01-31T09:00:00Z"
            }
            Self::Uuid => "a UUID",
            Self::Blob => "bytes in base64",
            Self::Any => "a string or a number",
        }
    }

    pub fn to_cell(self, value: &Value) -> Option<Cell> {
        let whole = |number: &serde_json::Number| {
            number.as_i64().or_else(|| {
                number
                    .as_f64()
                    .filter(|real| real.fract() == 0.0 && real.abs() <= MAX_SAFE_INTEGER as f64)
                    .map(|real| real as i64)
            })
        };
        Some(match (self, value) {
            (_, Value::Null) => Cell::Null,
            (Self::Json, _) | (Self::Array, Value::Array(_)) => Cell::Json(value.to_string()),
            (Self::Decimal, Value::Number(number)) if !number.is_f64() || !has_long_number(&number.to_string()) => {
                Cell::Decimal(Decimal::parse(&number.to_string())?.to_string())
            }
            (Self::Decimal, Value::String(text)) if is_infinite(text.trim()) => Cell::Decimal(text.trim().into()),
            (Self::Decimal, Value::String(digits)) => Cell::Decimal(Decimal::parse(digits)?.to_string()),
            (Self::Numeric, Value::String(digits)) => {
                let digits = Decimal::parse(digits)?.without_trailing_zeros().to_string();
                digits.parse().map_or(
                    Cell::Real(digits.parse().ok().filter(|real: &f64| real.is_finite())?),
                    Cell::Integer,
                )
            }
            (Self::StoredTime | Self::StoredDay, Value::String(text)) => {
                Time::parse(text).map(|_| Cell::Text(text.clone()))?
            }
            (Self::Day | Self::Instant | Self::LocalTime, Value::String(text)) if is_infinite(text) => {
                Cell::Text(text.clone())
            }
            (Self::Day, Value::String(text)) => Cell::Text(normal_date(text).filter(|_| text.len() == 10)?),
            (Self::Instant | Self::LocalTime, Value::String(text)) => Cell::Text(Time::parse(text)?.in_utc()),
            (Self::Text | Self::Enum | Self::Any, Value::String(text)) => Cell::Text(text.clone()),
            (Self::Integer, Value::Number(number)) => Cell::Integer(whole(number)?),
            (Self::Integer, Value::String(digits)) => Cell::Integer(digits.parse().ok()?),
            (Self::Real, Value::Number(number)) => Cell::Real(number.as_f64()?),
            (Self::Any | Self::Numeric | Self::StoredTime | Self::StoredDay, Value::Number(number)) => {
                number.as_i64().map_or(Cell::Real(number.as_f64()?), Cell::Integer)
            }
            (Self::Boolean, Value::Bool(flag)) => Cell::Boolean(*flag),
            (Self::Date | Self::Created | Self::Updated, Value::String(text)) => Cell::Text(normal_date(text)?),
            (Self::Uuid, Value::String(text)) => Cell::Text(uuid::Uuid::try_parse(text).ok()?.to_string()),
            (Self::Blob, Value::String(text)) => Cell::Blob(BASE64_STANDARD.decode(text).ok()?),
            _ => return None,
        })
    }

    /// What is stored is shown even where it is not of the column's type, as SQLite allows.
    pub fn show(self, cell: Cell) -> Shown {
        Shown::Parsed(match cell {
            Cell::Null => Value::Null,
            Cell::Boolean(flag) => flag.into(),
            Cell::Integer(flag @ (0 | 1)) if self == Self::Boolean => (flag == 1).into(),
            Cell::Integer(integer) if self == Self::Decimal => integer.to_string().into(),
            Cell::Integer(integer) => integer.into(),
            Cell::Real(real) if real.is_finite() => real.into(),
            Cell::Real(real) => real.to_string().into(),
            Cell::Text(text) | Cell::Json(text) if matches!(self, Self::Json | Self::Array) => {
                match has_long_number(&text).then(|| serde_json::from_str(&text)) {
                    Some(Ok(exact)) => return Shown::Exact(exact),
                    _ => serde_json::from_str(&text).unwrap_or(text.into()),
                }
            }
            Cell::Text(text) | Cell::Json(text) | Cell::Decimal(text) => text.into(),
            Cell::Blob(bytes) => BASE64_STANDARD.encode(bytes).into(),
        })
    }
}
