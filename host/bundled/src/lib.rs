//! Toolyard's own plugins, built to components, for the binary and for embedders.

/// A plugin that comes with Toolyard.
#[derive(Clone, Copy)]
pub struct Bundled {
    /// Its name.
    pub name: &'static str,
    /// Its component.
    pub wasm: &'static [u8],
    /// `sha256:` and the component's hash.
    pub digest: &'static str,
    /// Its default grants and settings, written as under `[plugins.<name>]`.
    pub settings: &'static str,
    /// Whether it does nothing until the config names it, as `builtin:<name>`.
    pub is_on_request: bool,
}

macro_rules! bundled {
    ($($name:literal: $is_on_request:literal),*) => {
        [$(Bundled {
            name: $name,
            wasm: include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".wasm")),
            digest: include_str!(concat!(env!("OUT_DIR"), "/", $name, ".digest")),
            settings: include_str!(concat!(env!("OUT_DIR"), "/", $name, ".toml")),
            is_on_request: $is_on_request,
        }),*]
    };
}

/// Every bundled plugin, in order of precedence.
pub static ALL: &[Bundled] = &bundled!["protect": false, "commerce": false, "receipt-log": false, "collections": false];
