//! Moving an installed plugin along its source.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use toolyard_store::blocking;

use super::Installer;
use super::pinned::{Pinned, version_of};
use crate::catalog::{Inspector, Server, Source, Want, unmet};
use crate::error::Error;
use crate::fetch::Fetcher;
use crate::name::{PluginName, suggestion};

/// How far an update goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum UpdateMode {
    /// Only reports, and runs the new version with no grants.
    Check,
    /// Moves the pin, unless the new version wants more or is older.
    Apply,
    /// Moves the pin even so. It still grants nothing.
    Accept,
}

/// What became of an update.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum UpdateState {
    /// The source has nothing newer.
    #[default]
    Current,
    /// It has, and this was only a check.
    Available,
    /// The new version is pinned.
    Updated,
    /// The new version wants more or is older, or a server has changed its tools, and that waits for the operator.
    Held,
    /// The old version stays.
    Failed,
}

/// The report on one plugin.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Update {
    /// The plugin.
    pub server: PluginName,
    /// What became of it.
    pub state: UpdateState,
    /// The digest that was pinned.
    pub from: Option<String>,
    /// The digest that the source has.
    pub to: Option<String>,
    /// The version that the new one gives.
    pub version: Option<String>,
    /// What the new one wants that the old one did not, and that it is not granted.
    pub wants_more: Vec<String>,
    /// The source's tag has been moved back to a version from before the pinned one.
    pub is_older: bool,
    /// The names of the tools `added` and `removed`, and for each one `changed`, what each member `was` and is `now`.
    /// For a process, `definitions` holds each added tool in full.
    pub tools: Value,
    /// Why it failed.
    pub problem: Option<String>,
    /// Neither the old version nor the new one loads, so [`UpdateMode::Accept`] would take the new one.
    #[serde(skip)]
    pub neither_loads: bool,
}

/// Tools' definitions, by their exposed names.
type Tools = BTreeMap<String, Map<String, Value>>;

fn tools_of(server: Option<&Server>, prefix: &str) -> Tools {
    let tools = server
        .into_iter()
        .flat_map(|server| &server.items)
        .filter(|item| item.tool().is_some());
    tools
        .map(|tool| (format!("{prefix}{}", tool.own_name), tool.definition.clone()))
        .collect()
}

fn compare(old: Option<&Server>, new: Option<&Server>, prefix: &str) -> Value {
    compare_definitions(&tools_of(old, prefix), &tools_of(new, prefix))
}

pub(super) fn compare_definitions(old: &Tools, new: &Tools) -> Value {
    let only_in = |these: &BTreeMap<String, _>, others: &BTreeMap<String, _>| {
        these
            .keys()
            .filter(|name| !others.contains_key(*name))
            .cloned()
            .collect::<Value>()
    };
    let changed = new.iter().filter_map(|(name, now)| {
        let was = old.get(name)?;
        let differing = now
            .keys()
            .chain(was.keys())
            .filter(|key| *key != "name" && was.get(*key) != now.get(*key));
        let changes: Map<_, _> = differing
            .map(|key| (key.clone(), json!({ "was": was.get(key), "now": now.get(key) })))
            .collect();
        (!changes.is_empty()).then(|| json!({ "name": name, "changes": changes }))
    });
    json!({ "added": only_in(new, old), "removed": only_in(old, new), "changed": changed.collect::<Value>() })
}

impl Installer {
    /// The plugins that have a source to be updated from.
    pub fn installed(&self) -> Result<Vec<PluginName>, Error> {
        let plans = self.inspector()?.plans().into_iter();
        Ok(plans
            .filter(|plan| plan.source.is_installed())
            .map(|plan| plan.name)
            .collect())
    }

    /// Looks for a newer version at the plugin's own source. Whatever goes wrong with that is in the report.
    pub async fn update(&self, name: &str, mode: UpdateMode) -> Result<Update, Error> {
        let _lock = self.lock_installs().await?;
        let inspector = Inspector::with_grants(self.settings.clone(), self.storage.clone()).await?;
        let Some(plan) = inspector.plan(name).filter(|plan| plan.source.is_installed()) else {
            let known = self.installed()?;
            return Err(Error::NotFound(format!(
                "`{name}` was not installed with `toolyard install`, so it has no updates{}",
                suggestion(name, known.iter().map(|name| &**name))
            )));
        };
        let mut update = Update {
            server: plan.name.clone(),
            state: UpdateState::Failed,
            from: plan.source.pin().cloned(),
            to: None,
            version: None,
            wants_more: Vec::new(),
            is_older: false,
            tools: compare(None, None, ""),
            problem: None,
            neither_loads: false,
        };
        let advanced = match &plan.source {
            Source::Installed(fetcher, _) => self.advance(&inspector, fetcher, mode, &mut update).await,
            _ => Box::pin(self.advance_process(&inspector, plan, mode, &mut update)).await,
        };
        match advanced {
            Ok(state) => update.state = state,
            Err(error @ Error::Unconfirmed(_)) => return Err(error),
            Err(error) => update.problem = Some(error.to_string()),
        }
        Ok(update)
    }

    async fn advance(
        &self,
        inspector: &Inspector,
        fetcher: &Arc<Fetcher>,
        mode: UpdateMode,
        update: &mut Update,
    ) -> Result<UpdateState, Error> {
        let name = update.server.clone();
        let to = fetcher.newest().await?;
        self.check_expected(&to)?;
        update.to = Some(to.clone());
        if update.from == update.to {
            return Ok(UpdateState::Current);
        }
        let plan = || inspector.plan(&name).expect("it was planned a moment ago");
        let mut artifact = fetcher.fetch(Some(&to), &self.progress).await?;
        let new = inspector
            .examine_version(plan(), artifact.contents.clone(), artifact.policy.clone())
            .await?;
        let pinned = Pinned::read(inspector, plan(), fetcher, update.from.as_deref()).await;
        update.is_older = pinned.is_newer_than(&artifact, &new);
        let Pinned {
            wasm: old_wasm,
            record,
            server: old,
        } = pinned;
        let wanted = old.as_ref().map(|old| unmet(old, &plan())).unwrap_or_default();
        let mut more = unmet(&new, &plan());
        more.retain(|want| !wanted.iter().any(|before| want.is_within(before)));
        update.wants_more = more.into_iter().map(|want| Want::new(want, &name).what).collect();
        update.tools = compare(old.as_ref(), Some(&new), &plan().terms.prefix);
        update.version = version_of(&new).map(Into::into);
        if let Some(record) = record {
            artifact.follow(record);
        }
        let needs_accepting = update.is_older || !update.wants_more.is_empty();
        match mode {
            UpdateMode::Check | UpdateMode::Apply if needs_accepting => return Ok(UpdateState::Held),
            UpdateMode::Check => return Ok(UpdateState::Available),
            _ => {}
        }

        if plan().is_enabled() {
            let load = |wasm: Vec<u8>| inspector.load(plan().with_code(wasm));
            // The old version loads first, since the new one's `init` may migrate the database.
            let old = match old_wasm {
                Some(wasm) => Some(load(wasm).await).filter(|old| old.problem.is_none()),
                None => None,
            };
            let new = load(artifact.contents.clone()).await;
            match (&old, &new.problem) {
                (Some(_), Some(problem)) => {
                    return Err(Error::NotLoaded(format!("the new version does not load: {problem}")));
                }
                (Some(old), None) => update.tools = compare(Some(old), Some(&new), &plan().terms.prefix),
                (None, Some(problem)) if mode != UpdateMode::Accept => {
                    update.neither_loads = true;
                    return Err(Error::NotLoaded(format!(
                        "the new version does not load: {problem}; nor does the old one"
                    )));
                }
                (None, _) => {}
            }
        }
        fetcher.move_pin(update.from.clone(), Arc::new(artifact)).await?;
        let fetcher = fetcher.clone();
        blocking(move || fetcher.forget_all_but(&to)).await;
        Ok(UpdateState::Updated)
    }
}
