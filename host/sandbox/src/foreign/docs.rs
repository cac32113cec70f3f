//! The doc comments that WIT tools embed in a component.

use serde_json::Value;
use wasmparser::{Parser, Payload};

/// Each `package-docs` section: a version byte, and then JSON.
pub(super) struct Docs(Vec<Value>);

impl Docs {
    pub fn read(wasm: &[u8]) -> Self {
        let sections = Parser::new(0)
            .parse_all(wasm)
            .map_while(Result::ok)
            .filter_map(|payload| match payload {
                Payload::CustomSection(section) if section.name() == "package-docs" => {
                    serde_json::from_slice(section.data().get(1..)?).ok()
                }
                _ => None,
            });
        Self(sections.collect())
    }

    pub fn of(&self, interface: Option<&str>, function: &str) -> Option<String> {
        let worlds = || {
            self.0
                .iter()
                .flat_map(|package| package["worlds"].as_object())
                .flat_map(|worlds| worlds.values())
        };
        let entries: Vec<&Value> = match interface {
            Some(name) => {
                let inline = worlds().flat_map(|world| [&world["interface_exports"], &world["interfaces"]]);
                self.0
                    .iter()
                    .map(|package| &package["interfaces"])
                    .chain(inline)
                    .map(|interfaces| &interfaces[name]["funcs"][function])
                    .collect()
            }
            None => worlds()
                .flat_map(|world| [&world["func_exports"][function], &world["funcs"][function]])
                .collect(),
        };
        entries
            .iter()
            .find_map(|entry| entry.as_str().or(entry["docs"].as_str()))
            .map(|text| text.trim().to_owned())
    }
}
