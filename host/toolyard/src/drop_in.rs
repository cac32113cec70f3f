//! Putting a component in a home's `plugins/` folder.

use std::sync::Arc;

use serde_json::Value;
use toolyard_disk as disk;
use toolyard_disk::AtPath;
use toolyard_sandbox::Compiler;
use toolyard_store::blocking;

use crate::audit;
use crate::catalog::{Fault, Inspector, PluginInfo, Server};
use crate::error::Error;
use crate::home::Home;
use crate::name::PluginName;
use crate::settings::{Settings, limits_of};
use crate::storage::Storage;

/// Checks a component and saves it as `plugins/<name>.wasm`, where a running host picks it up.
pub async fn add_plugin(
    home: &Home,
    name: &PluginName,
    wasm: Vec<u8>,
    compiler: Option<Compiler>,
) -> Result<PluginInfo, Error> {
    // A slip in the home's config does not stand in the way.
    let storage = Storage::open(home).ok();
    save_plugin(home, storage.as_ref(), name, wasm, compiler).await
}

/// Like [`add_plugin`], and the journal names the author of `storage`.
pub(crate) async fn save_plugin(
    home: &Home,
    storage: Option<&Storage>,
    name: &PluginName,
    wasm: Vec<u8>,
    compiler: Option<Compiler>,
) -> Result<PluginInfo, Error> {
    let alone = Settings {
        compiler: compiler.clone(),
        cache: Some(home.cache()),
        limits: limits_of(home),
        ..Settings::default()
    };
    let mut server = Inspector::new(Arc::new(alone), None)?
        .examine(name, wasm.clone(), Value::Null)
        .await?;
    // Its `init` runs only when it is known to be a plugin.
    if let Ok(Some(configured)) = load_in_home(home, name, &wasm, compiler).await {
        server = configured;
    }
    if let (Some(problem), Some(Fault::Crashed)) = (&server.problem, server.fault) {
        return Err(Error::NotAPlugin {
            name: name.to_string(),
            problem: problem.clone(),
        });
    }
    let path = home.plugins().join(format!("{name}.wasm"));
    let info = PluginInfo::alone(&server, path.display().to_string());
    blocking(move || disk::replace(&path, &wasm[..]).at(&path)).await?;
    if let Some(storage) = storage {
        audit::record_event(storage, "plugin_saved", name, |entry| {
            _ = entry.value("digest", &info.digest)
        })
        .await;
    }
    Ok(info)
}

/// Loads the component with the config and grants that the home has for its name, if it has any.
async fn load_in_home(
    home: &Home,
    name: &PluginName,
    wasm: &[u8],
    compiler: Option<Compiler>,
) -> Result<Option<Server>, Error> {
    let settings = Settings {
        compiler,
        cache: Some(home.cache()),
        home: Some(home.clone()),
        ..Settings::default()
    };
    let inspector = Inspector::with_grants(Arc::new(settings), Storage::open(home)?).await?;
    let Some(plan) = inspector.plan_for_file(name, home.plugins().join(format!("{name}.wasm"))) else {
        return Ok(None);
    };
    let server = inspector.load(plan.with_code(wasm.into())).await;
    server.close().await;
    Ok(Some(server))
}
