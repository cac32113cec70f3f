//! Rows as serde sees them.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;
use serde_json::Error;

use super::Value;

pub(super) fn read<T: DeserializeOwned>(columns: &[String], cells: &[Value]) -> crate::Result<T> {
    T::deserialize(Row { columns, cells }).map_err(|error| {
        crate::Error::new(
            "SQL_ERROR",
            format!("a row of ({}) has the wrong shape: {error}", columns.join(", ")),
        )
    })
}

/// Has each of these methods answered by `$target`.
macro_rules! delegate {
    (|$this:ident| $target:expr; $($method:ident($($argument:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, Error> {
            let $this = self;
            $target.$method($($argument,)* visitor)
        }
    )*};
}

macro_rules! as_number {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.number(visitor)
        }
    )*};
}

type Names = &'static [&'static str];

struct Row<'de> {
    columns: &'de [String],
    cells: &'de [Value],
}

impl<'de> Deserializer<'de> for Row<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(MapDeserializer::new(
            self.columns.iter().map(String::as_str).zip(self.cells.iter().map(Cell)),
        ))
    }

    delegate! { |row| SeqDeserializer::new(row.cells.iter().map(Cell));
        deserialize_tuple(length: usize) deserialize_tuple_struct(name: &'static str, length: usize)
    }
    delegate! { |row| Cell(&row.cells[0]);
        deserialize_bool() deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_u8() deserialize_u16()
        deserialize_u32() deserialize_u64() deserialize_f32() deserialize_f64() deserialize_char() deserialize_str() deserialize_string()
        deserialize_bytes() deserialize_byte_buf() deserialize_option() deserialize_seq() deserialize_newtype_struct(name: &'static str)
        deserialize_enum(name: &'static str, variants: Names)
    }
    forward_to_deserialize_any!(unit unit_struct map struct identifier ignored_any);
}

struct Cell<'de>(&'de Value);

impl<'de> Cell<'de> {
    /// An exact decimal is text, unless a number is wanted.
    fn number<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Decimal(digits) => serde_json::Deserializer::from_str(digits).deserialize_any(visitor),
            Value::Boolean(flag) => visitor.visit_u8((*flag).into()),
            _ => self.deserialize_any(visitor),
        }
    }

    /// SQLite has no JSON type, so text is JSON wherever a list or an object is wanted.
    fn structured<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Text(json) => serde_json::Deserializer::from_str(json).deserialize_any(visitor),
            _ => self.deserialize_any(visitor),
        }
    }
}

impl<'de> IntoDeserializer<'de, Error> for Cell<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Cell<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Boolean(flag) => visitor.visit_bool(*flag),
            Value::Integer(integer) => visitor.visit_i64(*integer),
            Value::Real(real) => visitor.visit_f64(*real),
            Value::Text(text) | Value::Decimal(text) => visitor.visit_borrowed_str(text),
            Value::Blob(bytes) => visitor.visit_seq(SeqDeserializer::new(bytes.iter().copied())),
            Value::Json(json) => serde_json::Deserializer::from_str(json).deserialize_any(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if let Value::Integer(integer) = self.0 {
            visitor.visit_bool(*integer != 0)
        } else {
            self.deserialize_any(visitor)
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if *self.0 == Value::Null {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &'static str, _: Names, visitor: V) -> Result<V::Value, Error> {
        if let Value::Text(name) = self.0 {
            visitor.visit_enum(name.as_str().into_deserializer())
        } else {
            self.deserialize_any(visitor)
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.structured(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.structured(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &'static str, _: Names, visitor: V) -> Result<V::Value, Error> {
        self.structured(visitor)
    }

    as_number!(deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_f32 deserialize_f64);
    forward_to_deserialize_any!(char str string bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_reads_as_a_struct_a_tuple_or_its_first_cell() {
        #[derive(Debug, PartialEq, serde::Deserialize)]
        struct Task {
            done: bool,
            tags: Vec<String>,
            note: Option<String>,
        }
        let columns = ["done", "tags", "note"].map(String::from);
        let cells = [Value::Integer(1), Value::Text(r#"["a"]"#.into()), Value::Null];
        assert_eq!(
            read(&columns, &cells),
            Ok(Task {
                done: true,
                tags: vec!["a".into()],
                note: None
            })
        );
        assert_eq!(read(&columns, &cells), Ok((1, r#"["a"]"#.to_owned(), ())));
        assert_eq!(read(&columns, &cells), Ok(1u8));
        assert!(
            read::<String>(&columns, &cells)
                .unwrap_err()
                .message()
                .contains("(done, tags, note)")
        );
    }
}
