//! Toolyard's own plugins, built to components, for the binary and for embedders.

/// A plugin that comes with Toolyard.
#[derive(Clone, Copy)]
pub struct Bundled {
    /// Its name.
    pub name: &'static str,
    /// Its component.
    pub wasm: &'static [u8],
    /// Its default grants and settings, written as under `[plugins.<name>]`.
    pub settings: &'static str,
}

macro_rules! bundled {
    ($($name:literal),*) => {
        [$(Bundled {
            name: $name,
            wasm: include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".wasm")),
            settings: include_str!(concat!(env!("OUT_DIR"), "/", $name, ".toml")),
        }),*]
    };
}

/// Every bundled plugin, in order of precedence.
pub static ALL: &[Bundled] = &bundled!["protect", "commerce", "receipt-log", "collections"];
