//! The version of a component that is installed, for comparing another with.

use std::sync::Arc;

use serde_json::Value;

use crate::catalog::{Inspector, Plan, Server, Source};
use crate::error::Error;
use crate::fetch::{Artifact, Fetcher};

/// Each part is missing if it can no longer be had.
#[derive(Default)]
pub(super) struct Pinned {
    pub wasm: Option<Vec<u8>>,
    pub record: Option<Artifact>,
    /// The component as it is with no grants.
    pub server: Option<Server>,
}

pub(super) fn version_of(server: &Server) -> Option<&str> {
    server.runtime.as_ref()?.about.version.as_deref()
}

impl Pinned {
    pub async fn read(inspector: &Inspector, plan: Plan, fetcher: &Arc<Fetcher>, pin: Option<&str>) -> Self {
        let Some(pin) = pin else { return Self::default() };
        let wasm = fetcher.component(Some(pin.into())).await.ok();
        let record = fetcher.kept_record(pin).await;
        let policy = record.as_ref().map_or(Value::Null, |record| record.policy.clone());
        let server = match wasm.clone() {
            Some(wasm) => inspector.examine_version(plan, wasm, policy).await.ok(),
            None => None,
        };
        Self { wasm, record, server }
    }

    /// `server` is the artifact's component.
    pub fn is_newer_than(&self, artifact: &Artifact, server: &Server) -> bool {
        let own_version = self.server.as_ref().and_then(version_of);
        let is_newer = |record| artifact.is_older_than(version_of(server), record, own_version);
        self.record.as_ref().is_some_and(is_newer)
    }
}

/// Installing again from the same source is an update, so it must not go back unnoticed either.
pub(super) async fn check_reinstall(
    inspector: &Inspector,
    source: &str,
    artifact: &mut Artifact,
    server: &Server,
    may_go_back: bool,
) -> Result<(), Error> {
    let Some(plan) = inspector.plan(server.name()) else {
        return Ok(());
    };
    let (fetcher, pin) = match &plan.source {
        Source::Installed(fetcher, Some(pin)) if fetcher.location.to_string() == source => {
            (fetcher.clone(), pin.clone())
        }
        _ => return Ok(()),
    };
    let record = if may_go_back || pin == artifact.digest {
        fetcher.kept_record(&pin).await
    } else {
        let pinned = Pinned::read(inspector, plan, &fetcher, Some(&pin)).await;
        if pinned.is_newer_than(artifact, server) {
            return Err(Error::TagWentBack(source.into()));
        }
        pinned.record
    };
    if let Some(record) = record {
        artifact.follow(record);
    }
    Ok(())
}
