use base64::prelude::*;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

use crate::__private::bindings::exports::toolyard::plugin::resources::{Failure, Guest, Reply};
use crate::exports::{Complete, Defines, Exports};
use crate::{Error, Result};

#[doc(hidden)]
pub enum Contents {
    Text(String),
    Bytes(Vec<u8>),
}

macro_rules! contents_from {
    ($($type:ty => $variant:ident),*) => {$(
        impl From<$type> for Contents {
            fn from(contents: $type) -> Self {
                Self::$variant(contents.into())
            }
        }
    )*};
}
contents_from!(String => Text, &str => Text, Vec<u8> => Bytes, &[u8] => Bytes);

impl Contents {
    pub(crate) fn to_json(&self, uri: &str, mime_type: Option<&str>) -> Value {
        match self {
            Self::Text(text) => json!({ "uri": uri, "mimeType": mime_type.unwrap_or("text/plain"), "text": text }),
            Self::Bytes(bytes) => {
                json!({
                    "uri": uri,
                    "mimeType": mime_type.unwrap_or("application/octet-stream"),
                    "blob": BASE64_STANDARD.encode(bytes),
                })
            }
        }
    }
}

#[doc(hidden)]
pub struct Resource {
    pub name: &'static str,
    pub uri: &'static str,
    pub mime_type: Option<&'static str>,
    pub describe: fn() -> Value,
    pub meta: Option<fn() -> Value>,
    pub complete: Option<Complete>,
    pub read: fn(&str) -> Result<Contents>,
}

/// The values of a template's `{name}`, `{+path}` and `{?query}` variables in `uri`.
fn variables(template: &str, uri: &str) -> Option<Map<String, Value>> {
    let mut found = Map::new();
    let mut template = template;
    let mut uri = uri;
    if let Some((before, _)) = template.split_once("{?") {
        let (path, query) = uri.split_once('?').unwrap_or((uri, ""));
        found.extend(url::form_urlencoded::parse(query.as_bytes()).map(|(name, value)| (name.into(), value.into())));
        template = before;
        uri = path;
    }
    while let Some((literal, rest)) = template.split_once('{') {
        let (name, rest) = rest.split_once('}')?;
        uri = uri.strip_prefix(literal)?;
        let end = match rest.split_once('{') {
            Some((next_literal, _)) => uri.find(next_literal)?,
            None => uri.strip_suffix(rest)?.len(),
        };
        found.insert(
            name.trim_start_matches('+').into(),
            percent_decode_str(&uri[..end]).decode_utf8().ok()?.into(),
        );
        template = rest;
        uri = &uri[end..];
    }
    (template == uri).then_some(found)
}

impl<P: Defines> Guest for Exports<P> {
    fn list_resources() -> Result<String, Failure> {
        let mut resources = Vec::new();
        let mut templates = Vec::new();
        for resource in &Self::plugin().resources {
            let (list, key) = if resource.uri.contains('{') {
                (&mut templates, "uriTemplate")
            } else {
                (&mut resources, "uri")
            };
            let mut definition = (resource.describe)();
            definition[key] = resource.uri.into();
            definition["mimeType"] = resource.mime_type.into();
            list.push(definition);
        }
        Ok(json!({ "resources": resources, "resourceTemplates": templates }).to_string())
    }

    fn read_resource(name: String, uri: String) -> Result<Reply, Failure> {
        let read = || {
            let resource = Self::plugin().resources.iter().find(|resource| resource.name == name);
            let (resource, arguments) = resource
                .and_then(|resource| Some((resource, variables(resource.uri, &uri)?)))
                .ok_or_else(|| Error::not_found(&*uri))?;
            let contents = (resource.read)(&Value::Object(arguments).to_string())?;
            let mut contents = contents.to_json(&uri, resource.mime_type);
            if let Some(meta) = resource.meta {
                contents["_meta"] = meta();
            }
            Ok(Reply::Done(json!({ "contents": [contents] }).to_string()))
        };
        read().or_else(Error::into_reply)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_cut_out_and_decoded() {
        for (template, uri, expected) in [
            (
                "t://{a}/x/{b}.md",
                "t://one%20two/x/v1.md.md",
                json!({ "a": "one two", "b": "v1.md" }),
            ),
            ("t://{+path}", "t://a/b", json!({ "path": "a/b" })),
            ("t://{a}{?q}", "t://1?q=x+y&a=2", json!({ "a": "1", "q": "x y" })),
            ("t://{a}/x", "t://1/y", Value::Null),
        ] {
            assert_eq!(json!(variables(template, uri)), expected);
        }
    }
}
