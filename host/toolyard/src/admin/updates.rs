//! The admin tools that update plugins. They take no source, and never accept a version that wants more grants.

use serde_json::json;
use toolyard_sandbox::Failure;

use super::tools::{AdminCall, Answer, Named, Nothing, ToolMaker};
use crate::install::{Installer, Update, UpdateMode, UpdateState};
use crate::native::NativeTool;

pub(super) fn reading_tool(maker: &ToolMaker) -> NativeTool {
    let description = "Looks for newer versions of the installed plugins, and says how their tools differ.";
    maker
        .tool("check_updates", description, |call, Nothing {}| {
            call.update_all(UpdateMode::Check)
        })
        .read_only()
}

pub(super) fn writing_tools(maker: &ToolMaker) -> [NativeTool; 2] {
    [
        maker.tool(
            "update_server",
            "Updates an installed plugin from the operator's source. One that wants more is held.",
            |call, Named { server }| call.update_server(server),
        ),
        maker.tool(
            "update_all",
            "Updates every installed plugin from the operator's sources. One that wants more is held.",
            |call, Nothing {}| call.update_all(UpdateMode::Apply),
        ),
    ]
}

impl AdminCall {
    async fn update(&self, server: &str, mode: UpdateMode) -> Result<Update, Failure> {
        let installer = Installer::new(self.settings.clone(), self.storage.clone());
        let mut update = installer
            .update(server, mode)
            .await
            .map_err(|error| self.failure(error))?;
        update.problem = update.problem.map(|problem| self.view.problem(&problem));
        if update.state == UpdateState::Updated {
            self.host.catalog.reload().await;
        }
        Ok(update)
    }

    async fn update_server(self, server: String) -> Answer {
        if !self.view.server(&server)?.plan.source.is_installed() {
            return Err(Failure::new(
                "NOT_INSTALLED",
                format!("{server} was not installed from a source, so it has no updates"),
            ));
        }
        Ok(json!({ "update": self.update(&server, UpdateMode::Apply).await? }))
    }

    async fn update_all(self, mode: UpdateMode) -> Answer {
        let installed = self.view.servers().filter(|server| server.plan.source.is_installed());
        let mut updates = Vec::new();
        for name in installed.map(|server| server.name().clone()).collect::<Vec<_>>() {
            updates.push(self.update(&name, mode).await?);
        }
        Ok(json!({ "updates": updates }))
    }
}
