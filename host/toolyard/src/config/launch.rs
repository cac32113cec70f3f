//! How a plugin is run: its runtime, its arguments and its variables.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use crate::name::is_plain_name;

/// What runs a plugin, and so what holds it back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RuntimeKind {
    /// A WebAssembly component, in wasmtime.
    Component,
    /// A native server, in Linux's namespaces.
    Process,
    /// A server at a URL.
    Remote,
    /// Rust functions of the application.
    #[serde(skip_deserializing)]
    Native,
}

impl RuntimeKind {
    /// Its name in the config and in receipts.
    pub fn name(self) -> &'static str {
        match self {
            Self::Component => "component",
            Self::Process => "process",
            Self::Remote => "remote",
            Self::Native => "native",
        }
    }
}

impl std::fmt::Display for RuntimeKind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(self.name())
    }
}

impl FromStr for RuntimeKind {
    type Err = de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(text.to_lowercase().into_deserializer())
    }
}

/// An argument, or the value of a variable.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) enum Text {
    Plain(String),
    /// The placeholder of the secret with this name, or its value if the operator hands it over.
    Secret(String),
}

impl TryFrom<Value> for Text {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let secret = value
            .as_object()
            .filter(|table| table.len() == 1)
            .and_then(|table| table.get("secret")?.as_str());
        match (&value, secret) {
            (Value::String(text), _) if text.contains('\0') => Err("an argument or a variable cannot hold a zero byte"),
            (Value::String(text), _) => Ok(Self::Plain(text.clone())),
            (Value::Bool(_), _) => Ok(Self::Plain(value.to_string())),
            // A fraction would lose its trailing zeros, as in the version 3.10.
            (Value::Number(number), _) if !number.is_f64() => Ok(Self::Plain(number.to_string())),
            (_, Some(name)) if is_plain_name(name) => Ok(Self::Secret(name.into())),
            _ => Err(r#"write this in quotes, or as { secret = "<name>" }"#),
        }
    }
}

pub(super) fn variables<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, Text>, D::Error> {
    let variables = BTreeMap::<String, Text>::deserialize(deserializer)?;
    if variables
        .keys()
        .any(|name| name.is_empty() || name.contains(['=', '\0']))
    {
        return Err(de::Error::custom("a variable's name cannot be empty, or hold `=`"));
    }
    Ok(variables)
}
