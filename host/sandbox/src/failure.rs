use std::borrow::Cow;
use std::fmt::Display;

use crate::bindings::types;

/// Why a call, or something that it tried, failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// A stable name, such as `TIMEOUT`.
    pub code: Cow<'static, str>,
    /// What was wrong and what to do about it.
    pub message: String,
}

impl Failure {
    /// The code of a plugin's error that has none of its own.
    pub const GENERIC: &str = "TOOL_ERROR";

    /// A failure with this code and message.
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self {
            code: code.into(),
            message: message.into(),
        }
    }

    /// Whether the call was cut off, or its result lost, so that the plugin could not say what it had done.
    pub fn is_an_interruption(&self) -> bool {
        ["TRAP", "TIMEOUT", "BUSY", "REVOKED", "BAD_RESULT"].contains(&&*self.code)
            || self.code.ends_with("_LIMIT")
            || self.code.ends_with("_UNAVAILABLE")
    }

    /// The plugin lacks a grant, which `toolyard grant <plugin> <words>` would give.
    pub fn not_granted(plugin: &str, attempt: impl Display, words: &[&str]) -> Self {
        let command = ["toolyard", "grant", plugin]
            .iter()
            .chain(words)
            .map(|word| shell_word(word))
            .collect::<Vec<_>>()
            .join(" ");
        Self::new(
            "PERMISSION_DENIED",
            format!("{plugin} may not {attempt}; allow it with `{command}`"),
        )
    }

    /// The plugin went past the limit that is named `setting`.
    pub fn limit(code: &'static str, plugin: &str, excess: impl Display, setting: &str) -> Self {
        Self::new(
            code,
            format!("{plugin} {excess}; raise `plugins.{plugin}.limits.{setting}` in toolyard.toml to allow more"),
        )
    }

    /// The host has no descriptors left for this plugin.
    pub fn short_of_descriptors(plugin: &str) -> Self {
        Self::new(
            "BUSY",
            format!(
                "the host is busy: {plugin} or its caller has its share of open files and connections; \
                 try again later, or raise the host's limit on open files"
            ),
        )
    }

    pub(crate) fn read_only(plugin: &str, attempt: impl Display) -> Self {
        Self::new(
            "READ_ONLY",
            format!("{plugin} may not {attempt} in a call that is declared read-only"),
        )
    }
}

/// A plugin chooses parts of a suggested command, and the operator pastes it into a shell.
pub(crate) fn shell_word(word: &str) -> String {
    let printable = word.replace(|character: char| character.is_control() || character == '`', "?");
    shlex::try_quote(&printable).map(Cow::into_owned).unwrap_or_default()
}

impl From<types::Failure> for Failure {
    fn from(types::Failure { code, message }: types::Failure) -> Self {
        Self {
            code: code.into(),
            message,
        }
    }
}

impl From<Failure> for types::Failure {
    fn from(Failure { code, message }: Failure) -> Self {
        Self {
            code: code.into_owned(),
            message,
        }
    }
}
