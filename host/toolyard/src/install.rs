//! Putting a component into the home, once it is known to be a plugin.

use crate::error::AtPath;
use crate::{Error, Home, Host, Plugin, PluginInfo, PluginName, disk};

impl Home {
    /// Compiles a component into the home's cache, and runs it with no grants to see what it is.
    pub async fn examine(&self, name: &PluginName, wasm: Vec<u8>) -> Result<PluginInfo, Error> {
        let host = Host::builder().cache(self.cache()).plugin(Plugin::new(name, wasm)?).build()?;
        let info = host.plugins().await.pop();
        host.shutdown().await;
        // One that fails by its own choice may only lack a grant or its config.
        let is_broken = |info: &PluginInfo| {
            info.digest.is_none()
                || info
                    .problem
                    .as_ref()
                    .is_some_and(|problem| problem.contains(" crashed: ") || problem.starts_with("it hung"))
        };
        match info {
            Some(info) if !is_broken(&info) => Ok(info),
            info => Err(Error::Invalid(format!(
                "{name} cannot be a plugin: {}",
                info.and_then(|info| info.problem).unwrap_or_default()
            ))),
        }
    }

    /// Examines a component and saves it as `plugins/<name>.wasm`, where a running host picks it up.
    pub async fn add_plugin(&self, name: &PluginName, wasm: Vec<u8>) -> Result<PluginInfo, Error> {
        let path = self.plugins().join(format!("{name}.wasm"));
        let mut info = self.examine(name, wasm.clone()).await?;
        info.source = path.display().to_string();
        let save = move || disk::replace(&path, &wasm[..]).at(&path);
        tokio::task::spawn_blocking(save).await.map_err(|error| Error::Invalid(error.to_string()))?.map(|()| info)
    }
}
