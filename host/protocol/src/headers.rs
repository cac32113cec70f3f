//! The HTTP headers that mirror a request's body, from 2026-07-28 on.

use std::borrow::Cow;

use base64::prelude::*;
use serde_json::Value;

use crate::{Params, Request, Revision, RpcError};

/// A request's HTTP headers.
pub trait Headers: Sync {
    /// The value of the header with this lower-case name. One that is repeated or is not visible
    /// ASCII gives `Some(None)`.
    fn get(&self, name: &str) -> Option<Option<&str>>;
}

/// Checks the version, method and name headers against the body.
pub fn check(request: &Request, revision: Revision, headers: &dyn Headers) -> Result<(), RpcError> {
    // Older revisions need none of them, but one that disagrees could still mislead a gateway.
    let agrees = |name, matches: &dyn Fn(&str) -> bool| {
        headers
            .get(name)
            .map_or(!revision.is_stateless(), |value| value.is_some_and(matches))
    };
    if !agrees("mcp-protocol-version", &|_| true) {
        return Err(RpcError::header_mismatch(
            "MCP-Protocol-Version",
            "the request's version",
        ));
    }
    if !agrees("mcp-method", &|value| value == request.method.name()) {
        return Err(RpcError::header_mismatch("Mcp-Method", "`method`"));
    }
    let target = match &request.params {
        Ok(Params::CallTool(call)) => call.name.as_deref(),
        Ok(Params::GetPrompt(prompt)) => Some(&*prompt.name),
        Ok(Params::ReadResource(resource)) => Some(&*resource.uri),
        Ok(Params::Task(id, _)) => Some(&**id),
        _ => None,
    };
    match target {
        Some(target) if !agrees("mcp-name", &|value| unwrap_base64(value).as_deref() == Some(target)) => Err(
            RpcError::header_mismatch("Mcp-Name", "`params.name`, `params.uri` or `params.taskId`"),
        ),
        _ => Ok(()),
    }
}

/// A mirrored header's value, wrapped if it could not travel as it is.
pub fn wrap(text: &str) -> String {
    let is_visible = text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    if is_visible && text.trim() == text && !text.starts_with("=?base64?") {
        text.into()
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(text))
    }
}

fn unwrap_base64(value: &str) -> Option<Cow<'_, str>> {
    match value.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?)
            .ok()
            .map(Cow::Owned),
        None => Some(value.into()),
    }
}

fn is_http_token(text: &str) -> bool {
    !text.is_empty()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
}

/// An argument that a tool's schema marks with `x-mcp-header`.
#[derive(Debug)]
pub struct MirroredArgument {
    header: String,
    path: Vec<String>,
}

impl MirroredArgument {
    /// Finds the marked arguments, or says which mark would make HTTP clients drop the tool.
    pub fn find_all(schema: &Value) -> Result<Vec<Self>, String> {
        let mut found = Vec::new();
        Self::find(schema, &mut Vec::new(), &mut found)?;
        Ok(found)
    }

    fn find(schema: &Value, path: &mut Vec<String>, found: &mut Vec<Self>) -> Result<(), String> {
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            path.push(name.clone());
            if let Some(mark) = property.get("x-mcp-header") {
                let token = mark.as_str().filter(|text| is_http_token(text));
                let header = token.map(|token| format!("mcp-param-{}", token.to_ascii_lowercase()));
                let is_scalar = matches!(property["type"].as_str(), Some("string" | "boolean" | "integer"));
                match header {
                    Some(header) if is_scalar && found.iter().all(|other| other.header != header) => found.push(Self {
                        header,
                        path: path.clone(),
                    }),
                    _ => {
                        return Err(format!(
                            "`x-mcp-header` on `{name}` must be a unique HTTP token on a string, boolean or integer"
                        ));
                    }
                }
            }
            Self::find(property, path, found)?;
            path.pop();
        }
        Ok(())
    }

    /// The header that a client sends for this argument, and its value.
    pub fn header_for(&self, arguments: &Value) -> Option<(String, String)> {
        let value = match self.path.iter().fold(arguments, |value, key| &value[key]) {
            Value::Null => return None,
            Value::String(text) => wrap(text),
            other => other.to_string(),
        };
        Some((self.header.clone(), value))
    }

    /// Checks this argument's header against its value.
    pub fn check(&self, arguments: &Value, headers: &dyn Headers) -> Result<(), RpcError> {
        let argument = self.path.iter().fold(arguments, |value, key| &value[key]);
        let agrees = match (
            argument,
            headers.get(&self.header).map(|value| value.and_then(unwrap_base64)),
        ) {
            (Value::Null, None) => true,
            (Value::String(text), Some(Some(header))) => *text == header,
            (Value::Bool(flag), Some(Some(header))) => header.parse() == Ok(*flag),
            (Value::Number(number), Some(Some(header))) => number
                .as_f64()
                .is_some_and(|number| number.abs() < (1u64 << 53) as f64 && header.parse() == Ok(number)),
            _ => false,
        };
        if !agrees {
            return Err(RpcError::header_mismatch(
                &self.header,
                &format!("the argument `{}`", self.path.join(".")),
            ));
        }
        Ok(())
    }
}
