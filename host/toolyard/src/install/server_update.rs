//! Updating a server that runs as a process: its package, and the tools that the operator has accepted.

use serde_json::{Value, json};

use super::update::compare_definitions;
use super::{Installer, Update, UpdateMode, UpdateState};
use crate::audit;
use crate::catalog::{Executable, Inspector, Plan, Server, Source};
use crate::editor::ConfigEditor;
use crate::error::Error;
use crate::servers::PackageSpec;

fn difference(old: &[Value], new: &[Value], prefix: &str) -> Value {
    let by_name = |tools: &[Value]| {
        let named = |tool: &Value| Some((format!("{prefix}{}", tool["name"].as_str()?), tool.as_object()?.clone()));
        tools.iter().filter_map(named).collect()
    };
    let old = by_name(old);
    let mut new = by_name(new);
    let mut difference = compare_definitions(&old, &new);
    new.retain(|name, _| !old.contains_key(name));
    difference["definitions"] = json!(new);
    difference
}

/// How the tools that a server has last listed differ from the accepted ones, if any of them are held.
pub(crate) async fn held_difference(server: &Server) -> Result<Option<Value>, Error> {
    let Some(definitions) = server
        .runtime
        .as_ref()
        .and_then(|runtime| runtime.proxy()?.definitions())
    else {
        return Ok(None);
    };
    let held = definitions
        .peek()
        .await?
        .filter(|stored| !stored.held_among(&stored.listed.tools).is_empty());
    Ok(held.map(|stored| {
        let mut difference = difference(&stored.accepted, &stored.listed.tools, &server.plan.terms.prefix);
        difference["revision"] = stored.revision().into();
        difference
    }))
}

impl Installer {
    pub(super) async fn advance_process(
        &self,
        inspector: &Inspector,
        mut plan: Plan,
        mode: UpdateMode,
        update: &mut Update,
    ) -> Result<UpdateState, Error> {
        let name = update.server.clone();
        let prefix = plan.terms.prefix.clone();
        if mode == UpdateMode::Check {
            plan.disarm();
        }
        let packages = inspector.packages(&plan).await?;
        let mut source = None;
        if let Source::Local(Executable::Package(spec, pin), _) = &mut plan.source {
            let package = packages.fetch(spec, None).await?;
            self.check_expected(&package.manifest.digest)?;
            update.version = Some(package.manifest.contents.version);
            update.to = Some(package.manifest.digest);
            *pin = update.to.clone();
            source = Some(spec.clone());
        }
        let proxy = inspector.proxy(plan).await?;
        let definitions = proxy.definitions().expect("a process has definitions");
        let listed = proxy
            .survey()
            .await
            .map_err(|failure| Error::NotLoaded(failure.message))?;
        let mut has_held = false;
        if let Some(stored) = definitions.read().await? {
            update.tools = difference(&stored.accepted, &listed.tools, &prefix);
            has_held = !stored.held_among(&listed.tools).is_empty();
        }
        let is_new_version = update.from != update.to;
        let state = match mode {
            UpdateMode::Check | UpdateMode::Apply if has_held => UpdateState::Held,
            UpdateMode::Check if is_new_version => UpdateState::Available,
            _ if is_new_version || has_held => UpdateState::Updated,
            _ => UpdateState::Current,
        };
        // A new version that is held leaves the old one as it is.
        if mode == UpdateMode::Check || state == UpdateState::Held && is_new_version {
            return Ok(state);
        }
        definitions.store(listed, mode == UpdateMode::Accept).await?;
        if mode == UpdateMode::Accept && has_held {
            audit::record_event(&self.storage, "tools_accepted", &name, |_| {}).await;
        }
        if let (Some(spec), Some(to), true) = (source, update.to.clone(), is_new_version) {
            let from = update.from.clone();
            let kept = [to.clone(), from.clone().unwrap_or_default()];
            let is_same = move |text: &str| PackageSpec::parse(text).and_then(Result::ok).as_ref() == Some(&spec);
            let editor = ConfigEditor::with_storage(&self.storage);
            editor
                .apply(move |file| file.move_pin(&name, is_same, from.as_deref(), &to))
                .await?;
            // A running host may still be using the previous copy.
            packages.forget_all_but(&[&kept[0], &kept[1]]).await;
        }
        Ok(state)
    }
}
