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
}

macro_rules! bundled {
    ($($name:literal),*) => {
        [$(Bundled {
            name: $name,
            wasm: include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".wasm")),
            digest: include_str!(concat!(env!("OUT_DIR"), "/", $name, ".digest")),
            settings: include_str!(concat!(env!("OUT_DIR"), "/", $name, ".toml")),
        }),*]
    };
}

/// The plugins that every home has, in order of precedence.
pub static ALL: &[Bundled] = &bundled!["protect", "commerce", "receipt-log", "collections"];

/// The plugins that do nothing until they are installed. Give each to `Plugin::when_installed`.
pub static INSTALLABLE: &[Bundled] = &bundled!["files", "fetch", "openapi", "toolbox"];
