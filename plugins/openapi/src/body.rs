//! A request's body: JSON, a form, a multipart form, or anything else as it is.

use base64::prelude::*;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use toolyard_sdk::{Error, Result};

use crate::document::Document;
use crate::input::{Arguments, Input};
use crate::schema::{self, has_type};
use crate::style::{self, Location, Style};

const BYTES: &str = "application/octet-stream";

/// In order of preference, where an operation takes several.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Format {
    Json,
    Form,
    Multipart,
    Other,
}

impl Format {
    fn of(media_type: &str) -> Self {
        match &*media_type.split(';').next().unwrap_or_default().trim().to_lowercase() {
            "application/x-www-form-urlencoded" => Self::Form,
            "multipart/form-data" => Self::Multipart,
            other if other == "*/*" || other.ends_with("/json") || other.ends_with("+json") => Self::Json,
            _ => Self::Other,
        }
    }
}

/// Which arguments make up the body.
enum Shape {
    Whole(String),
    /// Each member's argument, and its name in the body.
    Members(Vec<(String, String)>),
}

pub struct Body {
    format: Format,
    media_type: String,
    /// How each member of a form is written.
    encoding: Value,
    /// The members of a multipart form that are files.
    files: Vec<String>,
    shape: Shape,
    is_required: bool,
}

/// If a schema is that of a file, or of an array of them, makes it say how a model can give one.
fn as_file(schema: &mut Value) -> bool {
    if has_type(schema, "array") {
        return as_file(&mut schema["items"]);
    }
    if schema["format"] != "binary" {
        return false;
    }
    let text = json!({ "type": "string" });
    let description = format!(
        "{} A file: give its `text` or its `base64`.",
        schema["description"].as_str().unwrap_or_default()
    );
    *schema = json!({
        "type": "object",
        "description": description.trim(),
        "properties": { "filename": text, "content_type": text, "text": text, "base64": text },
    });
    true
}

fn contents_of(file: &Value) -> Result<Vec<u8>> {
    match (file["text"].as_str(), file["base64"].as_str()) {
        (Some(text), None) => Ok(text.into()),
        (None, Some(encoded)) => BASE64_STANDARD
            .decode(encoded.split_whitespace().collect::<String>())
            .map_err(|error| Error::invalid(format!("a file's `base64` is not valid: {error}"))),
        _ => Err(Error::invalid("a file needs either `text` or `base64`")),
    }
}

impl Body {
    /// Adds the body's arguments to `input`, which has the parameters' already.
    pub fn new(document: &Document, described: &Value, input: &mut Input) -> Result<Self> {
        let offered = described["content"].as_object().into_iter().flatten();
        let (media_type, media) = offered
            .min_by_key(|(media_type, _)| Format::of(media_type))
            .ok_or("its body has no `content`")?;
        let mut schema = schema::convert(document, &media["schema"]);
        let format = if schema["format"] == "binary" {
            Format::Other
        } else {
            Format::of(media_type)
        };
        let mut files = Vec::new();
        match format {
            Format::Other if media_type.starts_with("text/") || !as_file(&mut schema) => {
                schema = json!({ "type": "string", "description": format!("The body, as {media_type}.") });
            }
            Format::Multipart => {
                for (name, property) in schema
                    .get_mut("properties")
                    .and_then(Value::as_object_mut)
                    .into_iter()
                    .flatten()
                {
                    files.extend(as_file(property).then(|| name.clone()));
                }
            }
            _ => {}
        }
        let is_required = described["required"] == true;
        let members = schema["properties"].as_object().filter(|members| {
            let can_stand_alone = format != Format::Other && schema["anyOf"].is_null();
            can_stand_alone && !members.is_empty() && !members.keys().any(|name| input.has(name))
        });
        let shape = match members {
            Some(members) => {
                input.is_open = schema["additionalProperties"].is_object();
                let required = schema["required"].as_array().filter(|_| is_required);
                let add = |(name, member): (&String, &Value)| {
                    let is_required = required.is_some_and(|names| names.contains(&json!(name)));
                    (input.add(name, "body", member.clone(), is_required), name.clone())
                };
                Shape::Members(members.iter().map(add).collect())
            }
            None => Shape::Whole(input.add("body", "body", schema, is_required)),
        };
        Ok(Self {
            media_type: match (media_type.contains('*'), format) {
                (false, _) => media_type.clone(),
                (true, Format::Json) => "application/json".into(),
                (true, _) => BYTES.into(),
            },
            encoding: media["encoding"].clone(),
            format,
            files,
            shape,
            is_required,
        })
    }

    /// The body as JSON, with each value as the caller wrote it. There is none if an optional one was left out.
    fn gather(&self, arguments: &Arguments, input: &Input) -> Result<Option<String>> {
        let members = match &self.shape {
            Shape::Whole(argument) => return Ok(arguments.get(argument).map(|json| json.get().to_owned())),
            Shape::Members(members) => members,
        };
        let named = members
            .iter()
            .filter_map(|(argument, name)| Some((name.clone(), *arguments.get(argument)?)));
        let others = arguments
            .iter()
            .filter(|(name, _)| !input.has(name))
            .map(|(name, json)| (name.clone(), *json));
        let body: Arguments = named.chain(others).collect();
        Ok(Some(serde_json::to_string(&body)?).filter(|_| self.is_required || !body.is_empty()))
    }

    /// The content type and the bytes, if there is a body.
    pub fn encode(&self, arguments: &Arguments, input: &Input) -> Result<Option<(String, Vec<u8>)>> {
        let Some(json) = self
            .gather(arguments, input)?
            .filter(|json| self.is_required || json != "null")
        else {
            return Ok(None);
        };
        let members =
            || serde_json::from_str::<Arguments>(&json).map_err(|_| Error::invalid("the body must be an object"));
        Ok(Some(match self.format {
            Format::Json => (self.media_type.clone(), json.into_bytes()),
            Format::Form => (self.media_type.clone(), self.form(&members()?)?.into_bytes()),
            Format::Multipart => self.multipart(&members()?)?,
            Format::Other => match serde_json::from_str(&json)? {
                Value::String(text) => (self.media_type.clone(), text.into_bytes()),
                file => (
                    file["content_type"].as_str().unwrap_or(&self.media_type).into(),
                    contents_of(&file)?,
                ),
            },
        }))
    }

    fn form(&self, members: &Arguments) -> Result<String> {
        let mut pairs = Vec::new();
        for (name, json) in members {
            let encoding = &self.encoding[name];
            let mut value = style::parse(json)?;
            // Unless a style is named, OpenAPI sends an object in a form as JSON.
            if value.is_object() && encoding["style"].is_null() && encoding["explode"].is_null() {
                value = json.get().into();
            }
            pairs.extend(Style::of(encoding, Location::Query)?.pairs(name, &value));
        }
        Ok(pairs.join("&"))
    }

    fn multipart(&self, members: &Arguments) -> Result<(String, Vec<u8>)> {
        // The caller cannot know this id beforehand, so no part holds the boundary.
        let boundary = format!("toolyard-{}", toolyard_sdk::request_id());
        let mut body = Vec::new();
        for (name, json) in members {
            let items: Vec<&RawValue> = serde_json::from_str(json.get()).unwrap_or_else(|_| vec![*json]);
            for item in items {
                if let Some((headers, bytes)) = self.part(name, item)? {
                    body.extend(
                        format!("--{boundary}\r\n{headers}\r\n\r\n")
                            .bytes()
                            .chain(bytes)
                            .chain(*b"\r\n"),
                    );
                }
            }
        }
        body.extend(format!("--{boundary}--\r\n").bytes());
        Ok((format!("multipart/form-data; boundary={boundary}"), body))
    }

    /// A part's headers and bytes.
    fn part(&self, name: &str, json: &RawValue) -> Result<Option<(String, Vec<u8>)>> {
        let quoted = |text: &str| {
            text.replace('\\', "%5C")
                .replace('"', "%22")
                .replace('\r', "%0D")
                .replace('\n', "%0A")
        };
        let value = style::parse(json)?;
        let Some(text) = style::scalar(&value) else {
            return Ok(None);
        };
        let stated = self.encoding[name]["contentType"]
            .as_str()
            .filter(|kind| !kind.contains([',', '*']));
        let mut headers = format!("Content-Disposition: form-data; name=\"{}\"", quoted(name));
        let (kind, bytes) = if self.files.iter().any(|file| file == name) {
            headers += &format!("; filename=\"{}\"", quoted(value["filename"].as_str().unwrap_or(name)));
            (
                value["content_type"].as_str().or(stated).or(Some(BYTES)),
                contents_of(&value)?,
            )
        } else if value.is_object() {
            (stated.or(Some("application/json")), json.get().into())
        } else {
            (stated, text.into_bytes())
        };
        if let Some(kind) = kind {
            headers += &format!("\r\nContent-Type: {}", kind.replace(char::is_control, " "));
        }
        Ok(Some((headers, bytes)))
    }
}
