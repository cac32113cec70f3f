//! Putting a component in a home's `plugins/` folder.

use std::sync::Arc;

use toolyard_disk as disk;
use toolyard_disk::AtPath;
use toolyard_sandbox::Compiler;
use toolyard_store::blocking;

use crate::catalog::{Fault, Inspector, PluginInfo};
use crate::error::Error;
use crate::home::Home;
use crate::name::PluginName;
use crate::settings::{Settings, limits_of};

/// Checks a component and saves it as `plugins/<name>.wasm`, where a running host picks it up.
pub async fn add_plugin(
    home: &Home,
    name: &PluginName,
    wasm: Vec<u8>,
    compiler: Option<Compiler>,
) -> Result<PluginInfo, Error> {
    // Nothing else of the home is used, so a slip in its config does not stand in the way.
    let settings = Settings {
        compiler,
        cache: Some(home.cache()),
        limits: limits_of(home),
        ..Settings::default()
    };
    let server = Inspector::new(Arc::new(settings), None)?
        .examine(name, wasm.clone())
        .await?;
    if let (Some(problem), Some(Fault::Crashed)) = (&server.problem, server.fault) {
        return Err(Error::NotAPlugin {
            name: name.to_string(),
            problem: problem.clone(),
        });
    }
    let path = home.plugins().join(format!("{name}.wasm"));
    let info = PluginInfo::alone(&server, path.display().to_string());
    blocking(move || disk::replace(&path, &wasm[..]).at(&path)).await?;
    Ok(info)
}
