//! One operation as a tool: its definition, and the request that a call makes.

use std::rc::Rc;

use serde_json::{Value, json};
use toolyard_sdk::http::{self, Outgoing, Url};
use toolyard_sdk::{Error, Result};

use crate::api::{Api, Operation};
use crate::body::Body;
use crate::input::{Arguments, Input};
use crate::style::{self, Location, Style};
use crate::{path, schema, security};

const MAX_DESCRIPTION_BYTES: usize = 1500;
/// OpenAPI says to pass over parameters for the first three. The rest belong to the connection.
const OWN_HEADERS: [&str; 7] = [
    "accept",
    "content-type",
    "authorization",
    "host",
    "content-length",
    "connection",
    "transfer-encoding",
];
/// Where two parameters have one name, the first location here keeps it.
const LOCATIONS: [(&str, Location); 4] = [
    ("path", Location::Path),
    ("query", Location::Query),
    ("header", Location::Header),
    ("cookie", Location::Cookie),
];

struct Parameter {
    argument: String,
    name: String,
    location: Location,
    style: Style,
    /// It has `content` in place of a style, and goes as one piece of JSON.
    is_json: bool,
}

pub struct Tool {
    method: String,
    /// A missing address stops a call, and not the list.
    base_url: Result<Url>,
    path: String,
    parameters: Vec<Parameter>,
    body: Option<Body>,
    input: Input,
}

/// An operation's parameters, and those of its path that it does not replace.
fn described_parameters(api: &Api, operation: &Operation) -> Result<Vec<Rc<Value>>> {
    let mut parameters: Vec<Rc<Value>> = Vec::new();
    for place in [&*operation.shared, &operation.own] {
        let listed: Option<Vec<Value>> =
            serde_json::from_value(place.get("parameters")).map_err(|_| "its `parameters` are not a list")?;
        for parameter in listed.unwrap_or_default() {
            let parameter = api.document.follow(parameter)?;
            if !parameter["name"].is_string() || LOCATIONS.iter().all(|(location, _)| parameter["in"] != *location) {
                return Err("a parameter lacks a `name`, or is not `in` a path, query, header or cookie".into());
            }
            parameters.retain(|other| (&other["name"], &other["in"]) != (&parameter["name"], &parameter["in"]));
            parameters.push(parameter);
        }
    }
    // Descriptions do forget to declare a part of a path, and do declare parts that are not there.
    let in_path: Vec<&str> = operation
        .path
        .split('{')
        .skip(1)
        .filter_map(|rest| Some(rest.split_once('}')?.0))
        .collect();
    parameters.retain(|parameter| parameter["in"] != "path" || in_path.iter().any(|name| parameter["name"] == *name));
    for name in in_path {
        if !parameters
            .iter()
            .any(|parameter| parameter["in"] == "path" && parameter["name"] == name)
        {
            parameters.push(Rc::new(
                json!({ "name": name, "in": "path", "schema": { "type": "string" } }),
            ));
        }
    }
    Ok(parameters)
}

impl Tool {
    pub fn new(api: &Api, operation: &Operation) -> Result<Self> {
        let described = described_parameters(api, operation)?;
        let credentials = security::of_operation(api, operation);
        let mut input = Input::default();
        let mut parameters = Vec::new();
        for (place, location) in LOCATIONS {
            for parameter in described.iter().filter(|parameter| parameter["in"] == place) {
                let name = parameter["name"].as_str().unwrap_or_default();
                let is_a_credential = credentials
                    .iter()
                    .any(|credential| credential.location == place && credential.parameter.eq_ignore_ascii_case(name));
                if is_a_credential || location == Location::Header && OWN_HEADERS.contains(&&*name.to_lowercase()) {
                    continue;
                }
                let content = parameter["content"]
                    .as_object()
                    .and_then(|content| content.iter().next());
                let mut schema = schema::convert(
                    &api.document,
                    &content.map_or(&**parameter, |(_, media)| media)["schema"],
                );
                if let Some(description) = parameter["description"].as_str() {
                    schema["description"] = schema::shorten(description, MAX_DESCRIPTION_BYTES).into();
                }
                let is_required = location == Location::Path || parameter["required"] == true;
                parameters.push(Parameter {
                    argument: input.add(name, place, schema, is_required),
                    name: name.into(),
                    style: Style::of(parameter, location)?,
                    is_json: content.is_some_and(|(media_type, _)| media_type.contains("json")),
                    location,
                });
            }
        }
        let body = api.document.follow(operation.own.get("requestBody"))?;
        let has_body = body["content"].as_object().is_some_and(|content| !content.is_empty());
        Ok(Self {
            method: operation.method.clone(),
            base_url: api.base_url(operation),
            // Some descriptions tell two operations at one path apart by a fragment.
            path: operation.path.split('#').next().unwrap_or_default().into(),
            body: has_body
                .then(|| Body::new(&api.document, &body, &mut input))
                .transpose()?,
            parameters,
            input,
        })
    }

    pub fn definition(&self, name: &str, operation: &Operation) -> Value {
        let mut words = ["summary", "description"].map(|key| operation.own.text(key)).to_vec();
        words.dedup();
        words.retain(|text| !text.is_empty());
        let mut description = schema::shorten(&words.join("\n\n"), MAX_DESCRIPTION_BYTES);
        let note = if operation.own.get("deprecated") == true {
            ", deprecated"
        } else {
            ""
        };
        description += &format!("\n({operation}{note})");
        let mut tool = json!({ "name": name, "description": description.trim(), "inputSchema": self.input.schema() });
        tool["annotations"] = match &*self.method {
            "GET" | "HEAD" | "OPTIONS" => json!({ "readOnlyHint": true }),
            "PUT" => json!({ "idempotentHint": true }),
            "DELETE" => json!({ "idempotentHint": true, "destructiveHint": true }),
            _ => json!({ "readOnlyHint": false }),
        };
        if self.method == "DELETE" {
            tool["_meta"]["toolyard/approval"] = true.into();
        }
        // A rule that denies the operation by its whole name then holds too.
        if operation.full_name != name {
            tool["_meta"]["toolyard/covers"] = json!([operation.full_name]);
        }
        tool
    }

    pub fn request(&self, api: &Api, arguments: &Arguments) -> Result<Outgoing> {
        let base = self.base_url.as_ref().map_err(Error::clone)?;
        let (path, fixed_query) = self.path.split_once('?').unwrap_or((&self.path, ""));
        let mut path = path.to_owned();
        let mut query = vec![base.query().unwrap_or_default().to_owned(), fixed_query.into()];
        let mut cookies = Vec::new();
        let mut headers = vec![("accept", "application/json, */*;q=0.5".to_owned())];
        for Parameter {
            argument,
            name,
            location,
            style,
            is_json,
        } in &self.parameters
        {
            let value = match arguments.get(argument).filter(|json| json.get() != "null") {
                Some(json) if *is_json => json.get().into(),
                Some(json) => style::parse(json)?,
                None if *location == Location::Path => {
                    return Err(Error::invalid(format!("`{argument}` needs a value")));
                }
                None => continue,
            };
            match location {
                Location::Path => {
                    let text = style.text(name, &value);
                    // An empty value at the end asks for the top of a tree, such as a repository's files.
                    let is_the_top = text.is_empty() && self.method == "GET" && path.ends_with(&format!("/{{{name}}}"));
                    if !is_the_top {
                        path::check_value(argument, &text)?;
                    }
                    path = path.replace(&format!("{{{name}}}"), &text);
                }
                Location::Query => query.extend(style.pairs(name, &value)),
                Location::Header => headers.extend(style.lines(name, &value).into_iter().map(|line| (&**name, line))),
                Location::Cookie => cookies.extend(style.pairs(name, &value)),
            }
        }
        if self.path.contains('{') {
            let others = api.routes.iter().filter(|(method, _)| *method == self.method);
            path::check_route(&path, &self.path, others.map(|(_, path)| &**path))?;
        }
        query.retain(|pair| !pair.is_empty());
        let mut url = base.clone();
        url.set_path(&format!("{}{path}", base.path().trim_end_matches('/')));
        url.set_query(Some(&*query.join("&")).filter(|query| !query.is_empty()));
        let mut request = http::request(&self.method, url.as_str());
        if !cookies.is_empty() {
            headers.push(("cookie", cookies.join("; ")));
        }
        if let Some(body) = &self.body
            && let Some((kind, bytes)) = body.encode(arguments, &self.input)?
        {
            headers.push(("content-type", kind));
            request = request.body(bytes);
        }
        Ok(headers
            .iter()
            .fold(request, |request, (name, value)| request.header(name, value)))
    }
}
