use serde::de::DeserializeOwned;

use crate::{Error, Result, host};

/// The caller's user id. An anonymous caller has none.
pub fn caller() -> Option<String> {
    host::caller()
}

/// Whether the host will forward a credential of the caller's own with this plugin's requests.
pub fn forwards_credential() -> bool {
    host::forwards_credential()
}

/// The id on this call's receipt.
pub fn request_id() -> String {
    host::request_id()
}

/// The plugin's `config` table from `toolyard.toml`.
pub fn config<T: DeserializeOwned>() -> Result<T> {
    let config = host::config();
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&config)).map_err(|error| {
        let path = error.path().to_string();
        let place = if path == "." { String::new() } else { format!(".{path}") };
        Error::new(
            "BAD_CONFIG",
            format!("`config{place}` in toolyard.toml: {}", without_position(error.inner())),
        )
    })
}

/// A folder that the operator has granted.
#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[non_exhaustive]
pub struct Folder {
    /// Where the plugin sees it.
    pub path: String,
    /// Whether the plugin may change it.
    pub write: bool,
}

/// The folders that the plugin is granted.
pub fn folders() -> Vec<Folder> {
    serde_json::from_str(&host::folders()).unwrap_or_default()
}

/// The error's message without its line and column, which are in JSON that the reader has never seen.
pub(crate) fn without_position(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message
        .rsplit_once(" at line ")
        .map_or(&*message, |(problem, _)| problem)
        .to_owned()
}

/// Tells the client how far the call has come, if it wants to know. `message` may be empty.
pub fn progress(done: u64, total: impl Into<Option<u64>>, message: &str) {
    fractional_progress(done as f64, total.into().map(|total| total as f64), message);
}

/// Like [`progress`], for work that is not counted in whole steps.
pub fn fractional_progress(done: f64, total: Option<f64>, message: &str) {
    host::progress(done, total, Some(message).filter(|message| !message.is_empty()));
}
