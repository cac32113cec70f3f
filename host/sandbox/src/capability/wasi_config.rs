//! `wasi:config/store`, so that components built for other hosts can read their `config` table.

use serde_json::{Map, Value};
use wasmtime::component::{ComponentType, Linker, Lower};

use crate::instance::State;

#[derive(ComponentType, Lower)]
#[component(variant)]
#[expect(dead_code, reason = "the interface has errors, and reading a table has none")]
enum Error {
    #[component(name = "upstream")]
    Upstream(String),
    #[component(name = "io")]
    Io(String),
}

fn entries(state: &State) -> Vec<(String, String)> {
    let table: Map<String, Value> = serde_json::from_str(&state.settings().config).unwrap_or_default();
    table
        .into_iter()
        .map(|(key, value)| (key, value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
        .collect()
}

pub(super) fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    // Pre-releases match only by their exact names.
    for version in ["0.2.0-draft", "0.2.0-rc.1"] {
        let mut store = linker.instance(&format!("wasi:config/store@{version}"))?;
        store.func_wrap("get-all", |store, ()| Ok((Ok::<_, Error>(entries(store.data())),)))?;
        store.func_wrap("get", |store, (wanted,): (String,)| {
            Ok((Ok::<_, Error>(
                entries(store.data())
                    .into_iter()
                    .find(|(key, _)| *key == wanted)
                    .map(|(_, value)| value),
            ),))
        })?;
    }
    Ok(())
}
