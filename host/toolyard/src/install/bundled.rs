//! Installing a bundled plugin: as it is, or to read a document.

use serde_json::{Map, Value, json};

use super::{InstallRequest, Installed, Installer};
use crate::catalog::{Inspector, Plan, PluginInfo, Server, Source, Want, unmet};
use crate::config::ConfigFile;
use crate::editor::ConfigEditor;
use crate::error::Error;
use crate::fetch::Location;
use crate::name::PluginName;

/// The settings that a plugin has now, with this source and the request's own.
fn settings_for(
    inspector: &Inspector,
    name: &PluginName,
    source: &str,
    request: &InstallRequest,
) -> Map<String, Value> {
    let mut settings = inspector.config.written_for(name);
    for key in ["digest", "runtime", "command", "bin", "args", "cwd"] {
        settings.insert(key.into(), Value::Null);
    }
    settings.insert("source".into(), source.into());
    for (key, value) in &request.config {
        settings.entry("config").or_insert(json!({}))[key] = value.clone();
    }
    settings
}

/// Leaves out what the config says already, so that it stays as it was written.
fn changes_in(mut settings: Map<String, Value>, inspector: &Inspector, name: &PluginName) -> Map<String, Value> {
    let before = inspector.config.written_for(name);
    settings.retain(|key, value| before.get(key) != Some(value));
    settings
}

impl Installer {
    pub(super) async fn install_builtin(&self, builtin: &str, request: InstallRequest) -> Result<Installed, Error> {
        let builtin = builtin.trim().to_lowercase();
        let name = request.name.clone().map_or_else(|| builtin.parse(), Ok)?;
        if self.is_bundled(&name) && *name == *builtin {
            return Err(Error::Conflict(format!(
                "{name} needs no installing; `toolyard enable {name}` switches it on, and --name makes another of it"
            )));
        }
        let source = format!("builtin:{builtin}");
        let _lock = self.lock_installs().await?;
        let inspector = self.inspector()?;
        self.check_name(&inspector, &name, &request, |plan| plan.source.describe() == source)?;
        let settings = settings_for(&inspector, &name, &source, &request);
        let server = inspector
            .load_or_refuse(inspector.plan_with(&name, settings.clone())?)
            .await?;
        server.close().await;
        self.set_keys(&name, changes_in(settings, &inspector, &name)).await?;
        self.report(&server, source, String::new())
    }

    pub(super) async fn install_document(
        &self,
        location: Location,
        request: InstallRequest,
    ) -> Result<Installed, Error> {
        let name = match request.name.clone() {
            Some(name) => name,
            None => location.name().map_err(|error| Error::UnnamedPlugin(error.into()))?,
        };
        let source = location.to_string();
        let _lock = self.lock_installs().await?;
        let inspector = self.inspector()?;
        let is_same = |plan: &Plan| matches!(plan.source, Source::Installed(..)) && plan.source.describe() == source;
        self.check_name(&inspector, &name, &request, is_same)?;
        let fetcher = self.fetcher(&inspector, &name, location);
        let artifact = fetcher.fetch(None, &self.progress).await?;
        let pin = artifact.digest.clone();
        let mut settings = settings_for(&inspector, &name, &source, &request);
        settings.insert("digest".into(), pin.as_str().into());
        let plan = inspector.plan_with(&name, settings.clone())?;
        let server = inspector
            .examine_version(plan, artifact.contents.clone(), Value::Null)
            .await?;
        let changes = changes_in(settings, &inspector, &name);
        let keep_and_pin = move |file: &ConfigFile| {
            fetcher.keep(&artifact)?;
            file.set_keys(&name, &changes)?;
            fetcher.forget_all_but(&artifact.digest);
            Ok(())
        };
        ConfigEditor::with_storage(&self.storage).apply(keep_and_pin).await?;
        self.report(&server, source, pin)
    }

    /// What came of installing `server`, whose settings are in the config by now.
    pub(super) fn report(&self, server: &Server, source: String, pin: String) -> Result<Installed, Error> {
        let plan = self.inspector()?.plan(server.name());
        let lacking = plan.map(|plan| unmet(server, &plan)).unwrap_or_default();
        Ok(Installed {
            info: PluginInfo::alone(server, source),
            wants: lacking
                .into_iter()
                .map(|wanted| Want::new(wanted, server.name()))
                .collect(),
            pin,
            is_signed: false,
            not_a_component: None,
        })
    }
}
