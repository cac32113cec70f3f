//! What a caller is told of its own call.

use serde::{Deserialize, Serialize};

/// The host's record of one call, as in a result's `_meta["toolyard/receipt"]`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Receipt {
    /// The tool's exposed name.
    pub tool: String,
    /// Unique, and made by the host.
    pub request_id: String,
    /// `read` or `write`; none if there is no such tool.
    pub action: Option<String>,
    /// When the call came, in RFC 3339.
    pub at: String,
    /// Whether it succeeded; none for a write whose outcome is not known.
    pub ok: Option<bool>,
    /// The plugin.
    pub server: Option<String>,
    /// What ran it: `component`, `process`, `remote` or `native`. Only a component is kept from writing in a read.
    #[serde(default)]
    pub runtime: Option<String>,
    /// The hash of the component that ran, or of a package's lock file.
    pub digest: Option<String>,
    /// The caller's user id.
    pub caller: Option<String>,
    /// For a call that a plugin made, the `request_id` of that plugin's own call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// For a write that failed, whether it had changed anything by then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effects: Option<Effects>,
}

/// What a call that may write is known to have changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Effects {
    /// Nothing.
    None,
    /// It changed a file, or committed to its database.
    Some,
    /// It started something whose outcome the host cannot see, such as a request to a server.
    Unknown,
}
