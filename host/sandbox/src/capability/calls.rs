//! `toolyard:plugin/calls`. The host's call path does the work; this only hands it over.

use std::sync::Arc;

use crate::bindings::{calls, types};
use crate::instance::State;
use crate::{Failure, Tools};

impl State {
    async fn tools(&mut self) -> Result<Arc<dyn Tools>, Failure> {
        self.gate.confirm().await?;
        let settings = self.settings();
        let name = &settings.name;
        match &self.call.tools {
            Some(tools) => Ok(tools.clone()),
            None if settings.grants.calls => {
                let message = format!("{name} can call other tools only while one of its own is being called");
                Err(self.gate.deny(Failure::own("PERMISSION_DENIED", message)))
            }
            None => Err(self
                .gate
                .deny(Failure::not_granted(name, "call other tools", &["calls", "*"]))),
        }
    }
}

impl calls::Host for State {
    async fn list_tools(&mut self, known_version: String) -> Result<String, types::Failure> {
        Ok(self.tools().await?.list(known_version).await)
    }

    async fn describe_tool(&mut self, name: String) -> Result<String, types::Failure> {
        Ok(self.tools().await?.describe(name).await?)
    }

    async fn call_tool(&mut self, name: String, arguments: String) -> Result<String, types::Failure> {
        Ok(self.tools().await?.call(name, arguments).await?)
    }

    async fn forward(&mut self, name: String, arguments: String) -> Result<(), types::Failure> {
        Ok(self.tools().await?.forward(name, arguments)?)
    }
}
