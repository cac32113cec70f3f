//! Who made a change, as the member `by` of its entry in the journal.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub(crate) struct Author(pub Arc<Value>);

impl Author {
    /// The system's user who runs this program.
    pub fn this_program() -> Self {
        static THIS: LazyLock<Author> = LazyLock::new(|| {
            let program = std::env::current_exe().ok();
            let program = program.as_deref().and_then(|path| path.file_stem()?.to_str());
            let mut by = json!({ "via": "command", "program": program, "user": whoami::username().ok() });
            if let Ok(user) = std::env::var("SUDO_USER") {
                by["sudo_user"] = user.into();
            }
            Author(by.into())
        });
        THIS.clone()
    }

    pub fn dashboard(address: Option<IpAddr>) -> Self {
        Self(json!({ "via": "dashboard", "address": address }).into())
    }

    /// A caller of an admin tool. `label` names their credential.
    pub fn tool(user: Option<&str>, label: Option<&(&'static str, String)>) -> Self {
        let mut by = json!({ "via": "tool", "user": user });
        if let Some((key, value)) = label {
            by[key] = value.as_str().into();
        }
        Self(by.into())
    }

    /// Somebody who changed a file without Toolyard.
    pub fn file() -> Self {
        Self(json!({ "via": "file" }).into())
    }
}
