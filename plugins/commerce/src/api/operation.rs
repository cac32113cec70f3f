use percent_encoding::percent_decode_str;
use toolyard_sdk::schemars::JsonSchema;
use toolyard_sdk::serde::Serialize;
use toolyard_sdk::serde::de::DeserializeOwned;
use toolyard_sdk::serde_json::{self, Map};
use toolyard_sdk::{Error, Result, Value, input_schema, output_schema, sql};

use crate::field::Text;
use crate::rules::{self, idempotency};

type IdempotencyKey = Option<Text<1, 254>>;

/// A rule, with its input and output as JSON.
pub trait Handler: Sync {
    fn call(&self, input: Value) -> Result<Value>;
    fn schemas(&self) -> (Value, Value);
}

pub struct Typed<I, O>(pub fn(I) -> Result<O>);

fn parse<T: DeserializeOwned>(input: Value) -> Result<T> {
    serde_path_to_error::deserialize(input).map_err(|error| match error.path().to_string() {
        path if path == "." || error.inner().to_string().starts_with("unknown field") => {
            Error::invalid(error.inner().to_string())
        }
        path => Error::invalid(format!("`{path}` {}", error.inner())),
    })
}

impl<I: DeserializeOwned + JsonSchema, O: Serialize + JsonSchema> Handler for Typed<I, O> {
    fn call(&self, input: Value) -> Result<Value> {
        Ok(serde_json::to_value((self.0)(parse(input)?)?)?)
    }

    fn schemas(&self) -> (Value, Value) {
        (input_schema::<I>(), output_schema::<O>().unwrap_or_default())
    }
}

/// One route of the API, which may also be a tool.
pub struct Operation {
    pub name: &'static str,
    pub method: &'static str,
    /// The route's path, with `{name}` for each field of the input that goes in it.
    pub path: &'static str,
    pub summary: &'static str,
    pub handler: &'static dyn Handler,
    pub is_tool: bool,
    /// It takes an `idempotency_key`.
    pub is_idempotent: bool,
    /// It makes something new.
    pub creates: bool,
    pub needs_approval: bool,
}

impl Operation {
    pub fn is_public(&self) -> bool {
        self.path.starts_with("/public/")
    }

    pub fn status(&self) -> u16 {
        if self.creates { 201 } else { 200 }
    }

    /// The input's schema and the output's.
    pub fn schemas(&self) -> (Value, Value) {
        let (mut input, output) = self.handler.schemas();
        if self.is_idempotent {
            input["properties"]["idempotency_key"] = input_schema::<IdempotencyKey>();
            input["properties"]["idempotency_key"]["description"] =
                "A repeat with the same key returns the first answer, and creates nothing.".into();
        }
        (input, output)
    }

    /// The field that a segment of the path stands for.
    pub fn variable(segment: &str) -> Option<&str> {
        segment.strip_prefix('{')?.strip_suffix('}')
    }

    /// The fields in `path`, if it is this operation's.
    pub fn match_path(&self, path: &str) -> Option<Map<String, Value>> {
        let mut fields = Map::new();
        let mut segments = path.split('/');
        for expected in self.path.split('/') {
            match (Self::variable(expected), segments.next()?) {
                (Some(name), found) => {
                    fields.insert(name.into(), percent_decode_str(found).decode_utf8_lossy().into());
                }
                (None, found) if found == expected => {}
                _ => return None,
            }
        }
        segments.next().is_none().then_some(fields)
    }

    /// Runs the rule. An operation that writes does so in one transaction.
    pub fn run(&self, input: impl FnOnce() -> Result<Map<String, Value>>) -> Result<Value> {
        if !self.is_public() {
            rules::seller()?;
        }
        let mut input = input()?;
        let key = if self.is_idempotent {
            input.shift_remove("idempotency_key").unwrap_or_default()
        } else {
            Value::Null
        };
        let write = |input| self.handler.call(input).and_then(sql::returnable);
        let answer = match parse::<IdempotencyKey>(key).map_err(|error| error.context("`idempotency_key`"))? {
            _ if self.method == "GET" => self.handler.call(input.into()),
            Some(key) => sql::transaction(|| idempotency::once(self.name, &key, input.into(), write)),
            None => sql::transaction(|| write(input.into())),
        };
        // A value that the database refuses is the caller's mistake, such as text with a NUL in it on PostgreSQL.
        answer.map_err(|error| {
            if error.code() == "SQL_BAD_VALUE" {
                toolyard_sdk::Error::invalid(format!("a value cannot be stored: {error}"))
            } else {
                error
            }
        })
    }
}
