//! The CNCF layout of a Wasm artifact.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolyard_sandbox::digest;
use wasmparser::{Parser, Payload};

use super::policy;
use crate::error::Error;

pub(super) const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const COMPONENT: &str = "application/wasm";
/// Wassette's artifacts have the other types.
const COMPONENT_TYPES: [&str; 3] = [
    COMPONENT,
    "application/vnd.wasm.component.v1",
    "application/vnd.bytecodealliance.wasm.component.layer.v0+wasm",
];

/// Names a blob or a manifest.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Descriptor {
    pub media_type: String,
    pub digest: String,
    pub size: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
}

impl Descriptor {
    fn of(media_type: &str, bytes: &[u8]) -> Self {
        Self {
            media_type: media_type.into(),
            digest: digest(bytes),
            size: bytes.len() as u64,
            annotations: None,
        }
    }
}

/// A manifest, or an index of them.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Manifest {
    pub config: Option<Descriptor>,
    pub layers: Vec<Descriptor>,
    pub manifests: Vec<Descriptor>,
}

impl Manifest {
    /// What cannot be read lists nothing.
    pub fn parse(text: &str) -> Self {
        serde_json::from_str(text).unwrap_or_default()
    }

    fn layers_of(&self, types: &[&str]) -> Vec<&Descriptor> {
        let layers = self.layers.iter();
        layers.filter(|layer| types.contains(&&*layer.media_type)).collect()
    }

    pub fn component(&self) -> Result<&Descriptor, Error> {
        match self.layers_of(&COMPONENT_TYPES)[..] {
            [layer] => Ok(layer),
            _ => Err(Error::NoComponent(format!(
                "it is not a Wasm OCI artifact, which has one layer of type {COMPONENT}"
            ))),
        }
    }

    pub fn policy(&self) -> Option<&Descriptor> {
        self.layers_of(&policy::MEDIA_TYPES).into_iter().next()
    }
}

/// When an artifact was made, by its config.
pub(super) fn created(config: &[u8]) -> Option<Timestamp> {
    let config: Value = serde_json::from_slice(config).ok()?;
    config["created"].as_str()?.parse().ok()
}

/// The names that a component itself imports and exports, without those of the components within it.
fn imports_and_exports(wasm: &[u8]) -> wasmparser::Result<Value> {
    let (mut imports, mut exports) = (Vec::new(), Vec::new());
    let mut depth = 0;
    for payload in Parser::new(0).parse_all(wasm) {
        match payload? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentImportSection(section) if depth == 1 => {
                for import in section {
                    imports.push(import?.name.name);
                }
            }
            Payload::ComponentExportSection(section) if depth == 1 => {
                for export in section {
                    exports.push(export?.name.name);
                }
            }
            _ => {}
        }
    }
    Ok(json!({ "exports": exports, "imports": imports }))
}

/// What a component says of itself.
pub(crate) struct Labels<'a> {
    pub name: &'a str,
    pub version: Option<String>,
    pub description: Option<String>,
}

/// The config and the manifest with which a component is published.
pub(super) fn describe(wasm: &[u8], labels: Labels) -> Result<(String, String), Error> {
    let mut layer = Descriptor::of(COMPONENT, wasm);
    layer.annotations = Some([("org.opencontainers.image.title".into(), format!("{}.wasm", labels.name))].into());
    let config = json!({
        "created": Timestamp::now(),
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [layer.digest],
        "component": imports_and_exports(wasm).map_err(|error| Error::NoComponent(error.to_string()))?,
    })
    .to_string();
    let mut annotations = BTreeMap::new();
    for (key, value) in [("version", labels.version), ("description", labels.description)] {
        if let Some(value) = value.filter(|text| !text.is_empty()) {
            annotations.insert(format!("org.opencontainers.image.{key}"), value);
        }
    }
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": Descriptor::of(CONFIG, config.as_bytes()),
        "layers": [layer],
        "annotations": annotations,
    });
    Ok((config, manifest.to_string()))
}
