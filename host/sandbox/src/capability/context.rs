//! The call in progress, the plugin's config, and the plugin's reports of changes.

use serde_json::{Value, json};

use crate::bindings::{changes, config, context, types};
use crate::instance::State;
use crate::{Change, Event, SecretValue};

/// Longer than any URI or message that a client would show.
const MAX_TEXT: usize = 8192;

impl types::Host for State {}

impl context::Host for State {
    fn caller(&mut self) -> Option<String> {
        self.call.caller.as_deref().map(str::to_owned)
    }

    fn forwards_credential(&mut self) -> bool {
        self.call.forwarded.is_some()
            && self
                .settings()
                .grants
                .secrets
                .iter()
                .any(|secret| matches!(secret.value, SecretValue::Forwarded))
    }

    fn request_id(&mut self) -> String {
        self.call.request_id.clone()
    }

    fn client_capabilities(&mut self) -> String {
        self.call.client_capabilities.as_deref().unwrap_or("{}").to_owned()
    }

    fn answers(&mut self) -> String {
        self.call.answers.as_deref().unwrap_or("{}").to_owned()
    }

    async fn progress(&mut self, done: f64, total: Option<f64>, message: Option<String>) {
        if let Some(observer) = &self.call.observer
            && done.is_finite()
        {
            let message = message.map(|text| text[..text.floor_char_boundary(MAX_TEXT)].to_owned());
            observer.observe(Event::Progress(done, total, message)).await;
        }
    }
}

impl config::Host for State {
    fn get(&mut self) -> String {
        self.settings().config.clone()
    }

    fn folders(&mut self) -> String {
        let dirs = self.settings().grants.dirs.iter();
        let described = dirs.map(|dir| json!({ "path": dir.guest(), "write": dir.is_writable() }));
        described.collect::<Value>().to_string()
    }
}

impl changes::Host for State {
    fn list_changed(&mut self, kind: String) {
        (self.settings().on_change)(Change::List(kind));
    }

    fn resource_updated(&mut self, uri: String) {
        if uri.len() <= MAX_TEXT {
            (self.settings().on_change)(Change::Resource(uri));
        }
    }
}
