//! Changes to a plugin that need to know what the home serves: what exists, and what would be replaced.

use serde_json::Value;

use super::Installer;
use crate::audit;
use crate::catalog::{Executable, Plan, Source};
use crate::config::{Grant, PluginEdit, SqlConfig};
use crate::editor::ConfigEditor;
use crate::error::Error;
use crate::name::{PluginName, suggestion};
use crate::switches::Switches;

fn find<'a>(plans: &'a [Plan], name: &str) -> Result<&'a Plan, Error> {
    plans.iter().find(|plan| *plan.name == *name).ok_or_else(|| {
        let nearest = suggestion(name, plans.iter().map(|plan| &*plan.name));
        Error::NotFound(format!("there is no plugin named `{name}`{nearest}"))
    })
}

impl Installer {
    /// Fails, with the nearest name, unless the home has a plugin with each of these. This blocks.
    pub fn require(&self, names: &[String]) -> Result<(), Error> {
        let inspector = self.inspector()?;
        let plans = inspector.plans();
        // A plugin may be configured before its file is there.
        let mut unconfigured = names
            .iter()
            .filter(|name| !inspector.config.plugins.contains_key(name.as_str()));
        unconfigured.try_for_each(|name| find(&plans, name).map(drop))
    }

    /// Switches a plugin on or off. In a cluster, every host follows.
    pub async fn set_enabled(&self, name: &PluginName, is_enabled: bool) -> Result<(), Error> {
        self.require(&[name.to_string()])?;
        let plugin = name.clone();
        let edit = PluginEdit {
            enabled: Some(is_enabled),
            ..PluginEdit::default()
        };
        ConfigEditor::with_storage(&self.storage)
            .apply(move |file| file.edit_settings(&plugin, &edit))
            .await?;
        // The config keeps the admin tools from undoing this, and only the switch reaches other hosts.
        let store = &*self.storage.store;
        if (is_enabled || store.is_shared()) && Switches::read(store).await?.is_off(name) == is_enabled {
            let switch = Switches::set(store, name, |switch| switch.disabled = !is_enabled);
            audit::attributed(&self.storage, switch).await?;
        }
        Ok(())
    }

    /// Fails if a grant names a database that does not exist. Otherwise it describes what the grant would replace, if
    /// anything. This blocks.
    pub fn check_grant(&self, name: &PluginName, grant: &Grant) -> Result<Option<String>, Error> {
        let inspector = self.inspector()?;
        let plans = inspector.plans();
        if let Grant::SharedSql(owner) = grant {
            // A plugin may be configured before its file is there.
            let config = inspector
                .config
                .plugins
                .get(owner)
                .filter(|_| find(&plans, owner).is_err());
            let config = match config {
                Some(config) => config,
                None => &find(&plans, owner)?.terms.config,
            };
            if owner == name || !config.sql.can_be_shared() {
                return Err(Error::NotGrantable(format!(
                    "{owner} has no database that {name} could share"
                )));
            }
        }
        let config = find(&plans, name).ok().map(|plan| &plan.terms.config);
        let has_default_calls = config.is_some_and(|config| !config.calls.is_empty())
            && !inspector.config.written_for(name).contains_key("calls");
        if matches!(grant, Grant::Calls(glob) if glob != "*") && has_default_calls {
            return Ok(Some("its default grant to call every tool".into()));
        }
        Ok(config
            .or(inspector.config.plugins.get(name))
            .and_then(|config| grant.displaces(config, &self.storage.home)))
    }

    /// Fails if a page offers to revoke a database or sampling that the plugin no longer has. This blocks.
    pub(crate) fn check_held(&self, name: &PluginName, grant: &Grant) -> Result<(), Error> {
        // A broken config is reported by the edit itself, and a plugin that has gone may still have grants.
        let Some(plan) = self.inspector().ok().and_then(|inspector| inspector.plan(name)) else {
            return Ok(());
        };
        let config = &plan.terms.config;
        let is_held = match (grant, &config.sql) {
            (Grant::Dir { .. } | Grant::Net(_) | Grant::Calls(_), _) => true,
            (Grant::Sampling, _) => config.sampling,
            (_, SqlConfig::None) => false,
            // A page is not shown the password, so it cannot name the database.
            (Grant::Sql(None) | Grant::Postgres(_), SqlConfig::Postgres(_)) => true,
            _ => grant.displaces(config, &self.storage.home).is_none(),
        };
        if is_held {
            Ok(())
        } else {
            Err(Error::NoSuchGrant(name.to_string()))
        }
    }

    /// Fails unless `plugins/<name>.wasm` would be served, and would take no other plugin's place. This blocks.
    pub fn check_file_name(&self, name: &PluginName) -> Result<(), Error> {
        let file = self.storage.home.plugins().join(format!("{name}.wasm"));
        let inspector = self.inspector()?;
        let is_that_file = |plan: &Plan| plan.source.file() == Some(&file);
        let holder = match inspector
            .plans()
            .iter()
            .find(|plan| plan.name.eq_ignore_ascii_case(name))
        {
            Some(plan) if is_that_file(plan) => return Ok(()),
            Some(plan) if plan.name != *name => format!("{}, which differs from it only in letter case", plan.name),
            Some(plan) => plan.source.describe(),
            None if self.is_bundled(name) => "a bundled plugin".into(),
            None => return Ok(()),
        };
        Err(Error::Conflict(format!(
            "`{name}` is taken by {holder}; choose another name"
        )))
    }

    /// Fails unless there is code for the plugin at this source. An empty one stands for its default.
    pub(crate) async fn check_source(&self, name: &PluginName, source: &str) -> Result<(), Error> {
        let inspector = self.inspector()?;
        let mut settings = inspector.config.written_for(name);
        if settings.get("source").and_then(Value::as_str).unwrap_or_default() == source {
            return Ok(());
        }
        settings.shift_remove("digest");
        settings.insert("source".into(), Some(source).filter(|source| !source.is_empty()).into());
        let plan = inspector.plan_with_files(name, settings)?;
        let found = match &plan.source {
            Source::File(..) => plan.source.read().await.map(drop),
            Source::Installed(fetcher, _) => fetcher.newest().await.map(drop),
            Source::Local(Executable::Package(spec, _), _) => {
                inspector.packages(&plan).await?.fetch(spec, None).await.map(drop)
            }
            _ => Ok(()),
        };
        found.map_err(|error| Error::NoComponent(format!("{}: {error}", plan.source.describe())))
    }
}
