//! What `plugin!` builds, and the exports that are not about one kind of item.

use std::sync::OnceLock;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::__private::bindings::exports::toolyard::plugin::{about, completions, lifecycle};
use crate::__private::{Prompt, Resource, Tool};
use crate::{DynamicTools, Error, Result, Wants};

pub(crate) type Complete = fn(&str, &str) -> Vec<String>;

#[doc(hidden)]
pub trait Defines {
    fn define() -> Plugin;
}

#[doc(hidden)]
pub trait Fallible {
    type Ok;
}

impl<T, E> Fallible for Result<T, E> {
    type Ok = T;
}

#[doc(hidden)]
#[derive(Default)]
pub struct Plugin {
    pub version: &'static str,
    pub description: &'static str,
    pub instructions: Option<&'static str>,
    pub tools: Vec<Tool>,
    pub prompts: Vec<Prompt>,
    pub resources: Vec<Resource>,
    pub dynamic_tools: Option<DynamicTools>,
    pub init: Option<fn() -> Result<()>>,
    pub wants: Option<fn() -> Wants>,
}

#[doc(hidden)]
pub struct Exports<P>(pub Option<P>);

impl<P: Defines> Exports<P> {
    pub(crate) fn plugin() -> &'static Plugin {
        // A component holds one plugin, so one static serves for every `P`.
        static PLUGIN: OnceLock<Plugin> = OnceLock::new();
        PLUGIN.get_or_init(P::define)
    }
}

#[doc(hidden)]
pub fn describe(name: &str, description: &str, title: Option<&str>, icon: Option<&str>) -> Value {
    json!({
        "name": name,
        "title": title,
        "description": Some(description).filter(|text| !text.is_empty()),
        "icons": icon.map(|src| [json!({ "src": src })]),
    })
}

#[doc(hidden)]
pub fn with_meta(mut described: Value, meta: Value) -> Value {
    described["_meta"] = meta;
    described
}

#[doc(hidden)]
pub fn parse_arguments<T: DeserializeOwned>(json: &str) -> Result<T> {
    if let Some(arguments) = crate::long_strings::parse(json).and_then(|members| T::deserialize(members).ok()) {
        return Ok(arguments);
    }
    // Tracking the path costs time, so it is done only once there is an error to place.
    serde_json::from_str(json).or_else(|_| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
            Error::invalid(format!(
                "`{}`: {}",
                error.path(),
                crate::context::without_position(error.inner())
            ))
        })
    })
}

impl<P: Defines> about::Guest for Exports<P> {
    fn describe() -> String {
        let plugin = Self::plugin();
        json!({
            "version": plugin.version,
            "description": plugin.description,
            "instructions": plugin.instructions,
            "wants": plugin.wants.map(|wants| wants().0),
        })
        .to_string()
    }
}

impl<P: Defines> lifecycle::Guest for Exports<P> {
    fn init() -> Result<(), lifecycle::Failure> {
        Self::plugin()
            .init
            .map_or(Ok(()), |init| init().map_err(Error::into_failure))
    }
}

impl<P: Defines> completions::Guest for Exports<P> {
    fn complete(request: String) -> Result<String, completions::Failure> {
        let (plugin, request) = (
            Self::plugin(),
            serde_json::from_str::<Value>(&request).unwrap_or_default(),
        );
        let [kind, name, argument, typed] =
            ["kind", "name", "argument", "value"].map(|key| request[key].as_str().unwrap_or_default());
        let complete = match kind {
            "prompt" => plugin
                .prompts
                .iter()
                .find(|prompt| prompt.name == name)
                .and_then(|prompt| prompt.complete),
            _ => plugin
                .resources
                .iter()
                .find(|resource| resource.name == name)
                .and_then(|resource| resource.complete),
        };
        Ok(json!(complete.map(|complete| complete(argument, typed)).unwrap_or_default()).to_string())
    }
}
