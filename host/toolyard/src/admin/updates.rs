//! The admin tools' updates. They name no source, and never accept one that wants more.

use serde_json::json;
use toolyard_sandbox::Failure;

use super::tools::{Answer, Desk};
use crate::catalog::Source;
use crate::{Update, UpdateMode, UpdateState};

impl Desk {
    async fn update(&self, server: &str, mode: UpdateMode) -> Result<Update, Failure> {
        let installer = crate::HostBuilder::clone(&self.options).installer().map_err(|error| self.failure(&error))?;
        let mut update = installer.update(server, mode).await.map_err(|error| self.failure(&error))?;
        update.problem = update.problem.map(|problem| self.view.problem(&problem));
        if update.state == UpdateState::Updated {
            self.host.reload().await;
        }
        Ok(update)
    }

    pub async fn update_server(self, server: String) -> Answer {
        if !matches!(self.view.server(&server)?.plan.source, Source::Installed(..)) {
            return Err(Failure::new(
                "NOT_INSTALLED",
                format!("{server} was not installed from a source, so it has no updates"),
            ));
        }
        Ok(json!({ "update": self.update(&server, UpdateMode::Apply).await? }))
    }

    pub async fn update_all(self, mode: UpdateMode) -> Answer {
        let installed = self.view.servers().filter(|server| matches!(server.plan.source, Source::Installed(..)));
        let mut updates = Vec::new();
        for name in installed.map(|server| server.name().clone()).collect::<Vec<_>>() {
            updates.push(self.update(&name, mode).await?);
        }
        Ok(json!({ "updates": updates }))
    }
}
