//! Cells, from PostgreSQL's binary forms.

use std::error::Error;
use std::fmt::Write;

use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use postgres_protocol::types as wire;
use serde_json::json;
use tokio_postgres::Column;
use tokio_postgres::fallible_iterator::FallibleIterator;
use tokio_postgres::types::{FromSql, Kind, Type};

use super::parameter::{Parameter, without_domain};
use crate::Failure;
use crate::bindings::sql::Value;

type Problem = Box<dyn Error + Send + Sync>;
type Reader = fn(&[u8]) -> Result<Value, Problem>;

const EPOCH: DateTime = date(2000, 1, 1).at(0, 0, 0, 0);

pub(super) struct Raw<'a>(pub &'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Result<Self, Problem> {
        Ok(Self(raw))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

fn text(raw: &[u8]) -> Result<Value, Problem> {
    Ok(Value::Text(String::from_utf8_lossy(raw).into_owned()))
}

/// The reader for a type, or for an array's members.
fn reader(kind: &Type) -> Option<Reader> {
    let kind = without_domain(kind);
    Some(match *kind {
        Type::BOOL => |raw| Ok(Value::Boolean(wire::bool_from_sql(raw)?)),
        Type::INT2 => |raw| Ok(Value::Integer(wire::int2_from_sql(raw)?.into())),
        Type::INT4 => |raw| Ok(Value::Integer(wire::int4_from_sql(raw)?.into())),
        Type::INT8 => |raw| Ok(Value::Integer(wire::int8_from_sql(raw)?)),
        Type::OID => |raw| Ok(Value::Integer(wire::oid_from_sql(raw)?.into())),
        // The number is widened by way of its digits, so that 0.1 stays 0.1.
        Type::FLOAT4 => |raw| Ok(Value::Real(wire::float4_from_sql(raw)?.to_string().parse()?)),
        Type::FLOAT8 => |raw| Ok(Value::Real(wire::float8_from_sql(raw)?)),
        Type::NUMERIC => |raw| numeric(raw).map(Value::Decimal),
        Type::BYTEA => |raw| Ok(Value::Blob(raw.into())),
        Type::JSON => |raw| Ok(Value::Json(str::from_utf8(raw)?.into())),
        Type::JSONB => |raw| Ok(Value::Json(str::from_utf8(raw.get(1..).unwrap_or_default())?.into())),
        Type::UUID => |raw| Ok(Value::Text(uuid::Uuid::from_slice(raw)?.to_string())),
        Type::DATE => |raw| match wire::date_from_sql(raw)? {
            i32::MAX => text(b"infinity"),
            i32::MIN => text(b"-infinity"),
            days => Ok(Value::Text(
                EPOCH
                    .checked_add(SignedDuration::from_hours(i64::from(days) * 24))?
                    .date()
                    .to_string(),
            )),
        },
        Type::TIME => |raw| match wire::time_from_sql(raw)? {
            86_400_000_000 => text(b"24:00:00"),
            micros => Ok(Value::Text(
                EPOCH
                    .checked_add(SignedDuration::from_micros(micros))?
                    .time()
                    .to_string(),
            )),
        },
        Type::TIMESTAMP => |raw| timestamp(raw, ""),
        Type::TIMESTAMPTZ => |raw| timestamp(raw, "Z"),
        Type::INTERVAL => interval,
        Type::VOID => |_| Ok(Value::Null),
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME | Type::CHAR | Type::XML | Type::UNKNOWN => text,
        _ => match kind.kind() {
            Kind::Array(member) if !matches!(without_domain(member).kind(), Kind::Array(_)) => reader(member)?,
            Kind::Enum(_) => text,
            _ if kind.name() == "citext" => text,
            _ => return None,
        },
    })
}

fn unreadable(column: &Column, why: impl std::fmt::Display) -> Failure {
    Failure::new(
        "SQL_ERROR",
        format!(
            "the column `{}` of type {} {why}; select it with `::text`",
            column.name(),
            column.type_().name()
        ),
    )
}

pub(super) fn check(column: &Column) -> Result<(), Failure> {
    reader(column.type_())
        .map(drop)
        .ok_or_else(|| unreadable(column, "has no value of its own here"))
}

/// The cell, and its size. An array is cut short once it has passed `largest`.
pub(super) fn read(column: &Column, raw: Option<Raw>, largest: u64) -> Result<(Value, usize), Failure> {
    let (Some(Raw(raw)), Some(read)) = (raw, reader(column.type_())) else {
        return Ok((Value::Null, 0));
    };
    let value = if matches!(without_domain(column.type_()).kind(), Kind::Array(_)) {
        array(raw, read, largest)
    } else {
        read(raw)
    };
    let value = match value.map_err(|error| unreadable(column, format_args!("cannot be read ({error})")))? {
        // A sum of integers is an integer on SQLite but `numeric` here, so it is converted to match.
        Value::Decimal(digits) if column.table_oid().is_none() && column.type_modifier() < 0 => {
            digits.parse().map_or(Value::Decimal(digits), Value::Integer)
        }
        value => value,
    };
    let size = Parameter(&value).size();
    Ok((value, size))
}

fn timestamp(raw: &[u8], zone: &str) -> Result<Value, Problem> {
    match wire::timestamp_from_sql(raw)? {
        i64::MAX => text(b"infinity"),
        i64::MIN => text(b"-infinity"),
        micros => Ok(Value::Text(format!(
            "{}{zone}",
            EPOCH.checked_add(SignedDuration::from_micros(micros))?
        ))),
    }
}

/// Writes an interval in ISO 8601, with the three parts that PostgreSQL keeps apart.
fn interval(raw: &[u8]) -> Result<Value, Problem> {
    let raw: &[u8; 16] = raw.try_into()?;
    let micros = wire::int8_from_sql(&raw[..8])?;
    let days = wire::int4_from_sql(&raw[8..12])?;
    let months = wire::int4_from_sql(&raw[12..])?;
    let seconds = format!(
        "{}{}.{:06}",
        if micros < 0 { "-" } else { "" },
        micros.unsigned_abs() / 1_000_000,
        micros.unsigned_abs() % 1_000_000
    );
    Ok(Value::Text(format!(
        "P{months}M{days}DT{}S",
        seconds.trim_end_matches('0').trim_end_matches('.')
    )))
}

/// Reads a `numeric`: a header of count, weight, sign and scale, and then digits in base 10,000.
fn numeric(raw: &[u8]) -> Result<String, Problem> {
    let words: Vec<u16> = raw.as_chunks().0.iter().map(|pair| u16::from_be_bytes(*pair)).collect();
    let [_, weight, sign, scale, groups @ ..] = &words[..] else {
        return Err("it is cut short".into());
    };
    let weight = i32::from(weight.cast_signed());
    let scale = usize::from(*scale);
    let group = |power: i32| {
        usize::try_from(weight - power)
            .ok()
            .and_then(|index| groups.get(index))
            .unwrap_or(&0)
    };
    let mut digits = match sign {
        0x0000 => group(weight.max(0)).to_string(),
        0x4000 => format!("-{}", group(weight.max(0))),
        0xd000 => return Ok("Infinity".into()),
        0xf000 => return Ok("-Infinity".into()),
        _ => return Ok("NaN".into()),
    };
    for power in (0..weight).rev() {
        write!(digits, "{:04}", group(power))?;
    }
    if scale > 0 {
        let end = digits.len() + 1 + scale;
        digits.push('.');
        for power in 1..=scale.div_ceil(4) as i32 {
            write!(digits, "{:04}", group(-power))?;
        }
        digits.truncate(end);
    }
    Ok(digits)
}

/// Writes an array as JSON. A member that JSON has no exact form for is a string, as PostgreSQL would read it.
fn array(raw: &[u8], read: Reader, largest: u64) -> Result<Value, Problem> {
    let array = wire::array_from_sql(raw)?;
    let mut strides: Vec<usize> = array
        .dimensions()
        .map(|dimension| Ok(usize::try_from(dimension.len)?))
        .collect()?;
    for index in (1..strides.len()).rev() {
        strides[index - 1] *= strides[index];
    }
    let mut out = String::new();
    let mut members = array.values();
    let mut count = 0usize;
    let edges = |count: usize| strides.iter().filter(|stride| count.is_multiple_of(**stride)).count();
    while let Some(member) = members.next()? {
        if count > 0 {
            out.push(',');
        }
        out.extend(std::iter::repeat_n('[', edges(count)));
        match member.map_or(Ok(Value::Null), read)? {
            Value::Null => write!(out, "null"),
            Value::Boolean(flag) => write!(out, "{flag}"),
            Value::Integer(integer) => write!(out, "{integer}"),
            Value::Real(real) if real.is_finite() => write!(out, "{}", json!(real)),
            Value::Real(real) => write!(out, "\"{real}\""),
            Value::Json(json) => write!(out, "{json}"),
            Value::Text(text) | Value::Decimal(text) => write!(out, "{}", json!(text)),
            Value::Blob(bytes) => write!(out, r#""\\x{}""#, hex::encode(bytes)),
        }?;
        count += 1;
        out.extend(std::iter::repeat_n(']', edges(count)));
        if out.len() as u64 > largest {
            break;
        }
    }
    Ok(Value::Json(if count == 0 { "[]".into() } else { out }))
}
