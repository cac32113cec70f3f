//! Installing a published server.

use std::path::Path;

use serde_json::{Map, Value, json};
use toolyard_store::blocking;

use super::{InstallRequest, Installed, Installer};
use crate::catalog::{Executable, Plan, PluginInfo, Source};
use crate::config::RuntimeKind;
use crate::editor::ConfigEditor;
use crate::error::Error;
use crate::home::absolute;
use crate::name::PluginName;
use crate::servers::{Definitions, PackageSpec, Sensitivity, secret_name};

/// The tools that a server says are read-only.
pub(crate) fn read_only_names(info: &PluginInfo) -> Vec<String> {
    info.tools
        .iter()
        .filter(|tool| tool.claims_read_only)
        .map(|tool| tool.name.clone())
        .collect()
}

/// The server runs elsewhere, so a path that starts at the current folder is written out.
fn from_anywhere(argument: &str) -> String {
    let is_relative = [".", ".."].contains(&argument) || argument.starts_with("./") || argument.starts_with("../");
    let path =
        absolute(Path::new(argument)).and_then(|path| Ok(toolyard_disk::AtPath::at(path.canonicalize(), &path)?));
    path.ok()
        .filter(|_| is_relative)
        .map_or_else(|| argument.into(), |path| path.to_string_lossy().into_owned())
}

/// The keys that a request sets. Those that are null are removed.
fn settings_for(spec: &PackageSpec, request: &InstallRequest) -> Map<String, Value> {
    let mut settings = Map::new();
    settings.insert("source".into(), spec.to_string().into());
    settings.insert("command".into(), Value::Null);
    if let Some(bin) = &request.bin {
        settings.insert("bin".into(), json!(bin));
    }
    if !request.args.is_empty() {
        settings.insert(
            "args".into(),
            request.args.iter().map(|argument| from_anywhere(argument)).collect(),
        );
    }
    if !request.env.is_empty() {
        let variable = |(name, value): &(String, String)| match Sensitivity::of(name, value) {
            Sensitivity::Plain => (name.clone(), json!(from_anywhere(value))),
            Sensitivity::Token | Sensitivity::Password => (name.clone(), json!({ "secret": secret_name(name) })),
        };
        settings.insert("env".into(), request.env.iter().map(variable).collect());
    }
    settings
}

impl Installer {
    pub(super) async fn install_package(&self, spec: PackageSpec, request: InstallRequest) -> Result<Installed, Error> {
        if request.public_key.is_some() {
            return Err(Error::invalid_value(
                "a public key can check only what comes from an OCI registry",
            ));
        }
        let best = if spec.is_from_npm() {
            RuntimeKind::Component
        } else {
            RuntimeKind::Process
        };
        if let Some(runtime) = request
            .runtime
            .filter(|runtime| ![best, RuntimeKind::Process].contains(runtime))
        {
            return Err(Error::invalid_value(format!("{spec} cannot run as \"{runtime}\"")));
        }
        let name = match request.name.clone() {
            Some(name) => name,
            None => spec.plugin_name().map_err(|error| Error::UnnamedPlugin(error.into()))?,
        };
        if self.is_bundled(&name) {
            return Err(Error::BundledName(name.to_string()));
        }
        let _lock = self.lock_installs().await?;
        let inspector = self.inspector()?;
        let is_same = |plan: &Plan| matches!(&plan.source, Source::Local(Executable::Package(other, _), _) if other.is_same_package(&spec));
        if !request.replace {
            self.check_vacant(&inspector, &name, is_same)?;
        }
        let before = inspector.plan(&name).filter(is_same);
        let is_again = before.is_some();
        // A server that is installed again stays in its runtime.
        let chosen = request.runtime.or(before.map(|plan| plan.source.kind()));

        let mut settings = settings_for(&spec, &request);
        settings.insert("runtime".into(), json!(chosen.unwrap_or(best)));
        // What was set or accepted for one program means nothing for another.
        if !is_again {
            for key in ["bin", "args", "env", "cwd", "read_only"] {
                settings.entry(key).or_insert(Value::Null);
            }
        }
        let mut whole = inspector.config.written_for(&name);
        let previous = whole.shift_remove("digest");
        whole.extend(settings.clone());
        let plan = inspector.plan_with(&name, whole.clone())?;
        let packages = inspector.packages(&plan).await?;
        let package = packages.fetch(&spec, None).await?;
        let pin = package.manifest.digest.clone();
        let previous = previous.as_ref().and_then(Value::as_str).unwrap_or_default();
        let settle_runtime = async {
            let program = package.program(&spec, plan.terms.config.bin.as_deref())?;
            if plan.source.kind() == RuntimeKind::Process {
                return Ok(None);
            }
            let builder = inspector.builder(&self.storage.home);
            let Err(lack) = blocking(move || builder.build(&package, &program, chosen.is_some())).await? else {
                return Ok(None);
            };
            let no_component = format!("{spec} cannot run as a component: {lack}");
            if chosen.is_some() {
                return Err(Error::Package(no_component));
            }
            whole.insert("runtime".into(), json!(RuntimeKind::Process));
            let confined = inspector.packages(&inspector.plan_with(&name, whole)?).await;
            confined.map_err(|error| Error::Package(format!("{no_component}; nor as a process: {error}")))?;
            Ok(Some(lack))
        };
        let mut not_a_component = match settle_runtime.await {
            Ok(lack) => lack,
            Err(error) => {
                packages.forget_all_but(&[previous]).await;
                return Err(error);
            }
        };
        if not_a_component.is_some() {
            settings.insert("runtime".into(), json!(RuntimeKind::Process));
        }
        if !is_again {
            let folder = self.storage.home.server(&name);
            blocking(move || Definitions::forget(&folder)).await?;
        }
        settings.insert("digest".into(), json!(pin));
        self.set_keys(&name, settings).await?;
        // A running host may still be using the previous copy.
        packages.forget_all_but(&[&pin, previous]).await;

        if chosen.is_none() && not_a_component.is_none() && best == RuntimeKind::Component {
            not_a_component = self.prefer_what_starts(&name).await?;
        }
        let mut info = self.describe_accepting(&name, request.accept_read_only).await?;
        for (variable, value) in &request.env {
            if !value.is_empty() && Sensitivity::of(variable, value) != Sensitivity::Plain {
                info.warnings.push(format!(
                    "{variable} looks like a credential, so its value was not kept; store it as the secret `{}`",
                    secret_name(variable)
                ));
            }
        }
        Ok(Installed {
            not_a_component,
            wants: self
                .inspector()?
                .plan(&name)
                .map(|plan| plan.wants_of_package())
                .unwrap_or_default(),
            info,
            pin,
            is_signed: false,
        })
    }

    /// Makes a process of a component that does not start, if it does start as one, and says what went wrong.
    async fn prefer_what_starts(&self, name: &PluginName) -> Result<Option<String>, Error> {
        let Some(problem) = self.describe(name).await?.problem else {
            return Ok(None);
        };
        let as_a_process = Map::from_iter([("runtime".into(), json!(RuntimeKind::Process))]);
        let inspector = self.inspector()?;
        let mut settings = inspector.config.written_for(name);
        settings.extend(as_a_process.clone());
        if inspector
            .load(inspector.plan_with(name, settings)?)
            .await
            .problem
            .is_some()
        {
            return Ok(None);
        }
        self.set_keys(name, as_a_process).await?;
        Ok(Some(problem))
    }

    pub(crate) async fn set_keys(&self, name: &PluginName, settings: Map<String, Value>) -> Result<(), Error> {
        let name = name.clone();
        ConfigEditor::with_storage(&self.storage)
            .apply(move |file| file.set_keys(&name, &settings))
            .await
    }

    /// Like [`Self::describe`], and with `accept` it first puts the server's read-only hints into `read_only`.
    pub(super) async fn describe_accepting(&self, name: &PluginName, accept: bool) -> Result<PluginInfo, Error> {
        let info = self.describe(name).await?;
        let claimed = read_only_names(&info);
        if !accept || claimed.is_empty() {
            return Ok(info);
        }
        self.set_keys(name, Map::from_iter([("read_only".into(), json!(claimed))]))
            .await?;
        self.describe(name).await
    }

    /// Loads a plugin as the config has it now.
    async fn describe(&self, name: &PluginName) -> Result<PluginInfo, Error> {
        let inspector = self.inspector()?;
        let plan = inspector
            .plan(name)
            .ok_or_else(|| Error::Conflict(format!("{name} was removed meanwhile")))?;
        let source = plan.source.describe();
        let server = inspector.load(plan).await;
        server.close().await;
        Ok(PluginInfo::alone(&server, source))
    }
}
