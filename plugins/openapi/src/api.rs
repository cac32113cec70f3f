//! The operations of a description that the operator has chosen, and where they are served.

use std::fmt;
use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;
use toolyard_sdk::http::Url;
use toolyard_sdk::{Error, Result};

use crate::config::Config;
use crate::document::{Document, Object, invalid};
use crate::names;

/// The host sends no TRACE.
const METHODS: [&str; 7] = ["get", "head", "options", "post", "put", "patch", "delete"];
/// The host serves no more than this for one plugin.
const MAX_OPERATIONS: usize = 10_000;

pub struct Operation {
    /// In capitals.
    pub method: String,
    pub path: String,
    pub id: String,
    /// Its name before that was shortened.
    pub full_name: String,
    pub own: Object,
    /// What it shares with the other operations of its path.
    pub shared: Rc<Object>,
}

impl Operation {
    pub fn tags(&self) -> Vec<String> {
        serde_json::from_value(self.own.get("tags")).unwrap_or_default()
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {}", self.method, self.path)
    }
}

pub struct Api {
    pub document: Document,
    /// By their tools' names.
    pub operations: IndexMap<String, Operation>,
    /// The method and the path of every operation, chosen or not.
    pub routes: Vec<(String, String)>,
    /// What was passed over, and why.
    pub problems: Vec<String>,
    base_url: Option<Url>,
}

fn http_url(text: &str, relative_to: Option<&Url>) -> Option<Url> {
    let url = Url::options().base_url(relative_to).parse(text.trim()).ok()?;
    Some(url).filter(|url| ["http", "https"].contains(&url.scheme()))
}

impl Api {
    pub fn read() -> Result<Self> {
        let config: Config = toolyard_sdk::config()?;
        let bad_url = || {
            Error::new(
                "BAD_CONFIG",
                "`config.base_url` must be a URL such as https://api.example.com/v1",
            )
        };
        let base_url = config
            .base_url
            .as_ref()
            .map(|text| http_url(text, None).ok_or_else(bad_url));
        let mut api = Self {
            document: Document::read(std::io::stdin().lock())?,
            operations: IndexMap::new(),
            routes: Vec::new(),
            problems: Vec::new(),
            base_url: base_url.transpose()?,
        };
        let paths = api
            .document
            .root
            .0
            .get("paths")
            .and_then(|paths| Object::parse(paths).ok());
        let prefix = std::env::var("TOOL_PREFIX").unwrap_or_default();
        for (path, item) in paths
            .unwrap_or_default()
            .0
            .into_iter()
            .filter(|(path, _)| !path.starts_with("x-"))
        {
            if let Err(problem) = api.add_path(&path, item, &prefix) {
                api.problems.push(format!("{path} is left out: {problem}"));
            }
        }
        api.choose(&config);
        if api.operations.len() > MAX_OPERATIONS {
            return Err(invalid(format!(
                "it has {} operations, and a plugin may have {MAX_OPERATIONS}; choose some with `config.tags`, \
                 `config.paths` or `config.operations`",
                api.operations.len()
            )));
        }
        Ok(api)
    }

    fn add_path(&mut self, path: &str, item: &'static RawValue, prefix: &str) -> Result<()> {
        if !path.starts_with('/') {
            return Err("a path must start with `/`".into());
        }
        let mut shared = Object::parse(item)?;
        if let Value::String(reference) = shared.get("$ref") {
            shared.0.extend(Object::parse(self.document.find(&reference)?)?.0);
        }
        let shared = Rc::new(shared);
        for (method, json) in shared.0.iter().filter(|(key, _)| METHODS.contains(&key.as_str())) {
            let Ok(own) = Object::parse(json) else {
                self.problems.push(format!(
                    "{} {path} is left out: it is not an object",
                    method.to_uppercase()
                ));
                continue;
            };
            let id = own.text("operationId");
            let full_name = names::of_operation(&id, method, path);
            let name = names::unused(names::shortened(&full_name, prefix), method, |name| {
                self.operations.contains_key(name)
            });
            let operation = Operation {
                method: method.to_uppercase(),
                path: path.into(),
                shared: shared.clone(),
                id,
                full_name,
                own,
            };
            self.routes.push((operation.method.clone(), path.into()));
            self.operations.insert(name, operation);
        }
        Ok(())
    }

    fn choose(&mut self, config: &Config) {
        let Some(choices) = config.choices() else { return };
        for choice in &choices {
            if !self
                .operations
                .iter()
                .any(|(name, operation)| choice.takes(name, operation))
            {
                self.problems.push(format!(
                    "`{}` in `config.{}` matches no operation",
                    choice.text, choice.setting
                ));
            }
        }
        self.operations
            .retain(|name, operation| choices.iter().any(|choice| choice.takes(name, operation)));
    }

    /// The first server that is named nearest to the operation, with the defaults of its variables.
    pub fn base_url(&self, operation: &Operation) -> Result<Url> {
        if let Some(url) = &self.base_url {
            return Ok(url.clone());
        }
        let places = [&operation.own, &*operation.shared, &*self.document.root];
        let server = places
            .iter()
            .find_map(|place| place.get("servers").get(0).cloned())
            .unwrap_or_default();
        let mut text = server["url"].as_str().unwrap_or("/").to_owned();
        for (name, variable) in server["variables"].as_object().into_iter().flatten() {
            if let Some(default) = crate::style::scalar(&variable["default"]) {
                text = text.replace(&format!("{{{name}}}"), &default);
            }
        }
        let origin = std::env::var("DOCUMENT_URL").ok().and_then(|url| http_url(&url, None));
        http_url(&text, origin.as_ref())
            .filter(|_| !text.contains('{'))
            .ok_or_else(|| {
                let message = "the description does not say where the API is; set `config.base_url` in toolyard.toml";
                Error::new("BAD_CONFIG", message)
            })
    }
}
