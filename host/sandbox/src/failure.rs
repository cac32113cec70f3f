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
    /// The pieces of the message that are the host's own words, and so quote no argument.
    own_words: Vec<String>,
}

impl Failure {
    /// The code of a plugin's error that has none of its own.
    pub const GENERIC: &str = "TOOL_ERROR";

    /// A failure with this code and message.
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self {
            code: code.into(),
            message: message.into(),
            own_words: Vec::new(),
        }
    }

    /// A failure in the host's own words, which the journal leaves unmasked. Name what else is in it with [`Self::quoting`].
    #[doc(hidden)]
    pub fn own(code: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            code: code.into(),
            own_words: vec![message.clone()],
            message,
        }
    }

    /// Says that `text` in the message came from a plugin or a caller.
    #[doc(hidden)]
    pub fn quoting(mut self, text: &str) -> Self {
        if !text.is_empty() {
            let pieces = self.own_words.iter().flat_map(|words| words.split(text));
            self.own_words = pieces.map(Into::into).collect();
        }
        self
    }

    /// The pieces of the message that quote no argument.
    #[doc(hidden)]
    pub fn own_words(&self) -> &[String] {
        &self.own_words
    }

    /// Adds the host's own words to the message.
    #[doc(hidden)]
    pub fn with_note(mut self, note: &str) -> Self {
        self.message = format!("{}; {note}", self.message);
        self.own_words.push(note.into());
        self
    }

    /// Adds the denial that led to this failure, unless the message repeats it already.
    #[doc(hidden)]
    pub fn caused_by(mut self, separator: &str, denial: &Self) -> Self {
        if !self.message.contains(&denial.message) {
            self.message = format!("{}{separator}{denial}", self.message);
        }
        self.own_words.extend_from_slice(&denial.own_words);
        self
    }

    /// Whether the call was cut off, or its result lost, so that the plugin could not say what it had done.
    pub fn is_an_interruption(&self) -> bool {
        ["TRAP", "TIMEOUT", "BUSY", "REVOKED", "BAD_RESULT"].contains(&&*self.code)
            || self.code.ends_with("_LIMIT")
            || self.code.ends_with("_UNAVAILABLE")
    }

    /// The plugin lacks a grant, which `toolyard grant <plugin> <words>` would give.
    pub fn not_granted(plugin: &str, attempt: impl Display, words: &[&str]) -> Self {
        let attempt = attempt.to_string();
        let words: Vec<String> = words.iter().map(|word| shell_word(word)).collect();
        let command = words.join(" ");
        let message = format!("{plugin} may not {attempt}; allow it with `toolyard grant {plugin} {command}`");
        let mut denial = Self::own("PERMISSION_DENIED", message);
        // A folder or a host follows the kind of grant, and it is also the object of what was attempted.
        if let [_, objects @ ..] = &words[..]
            && !objects.is_empty()
        {
            let (_verb, object) = attempt.split_once(' ').unwrap_or_default();
            denial = denial.quoting(object);
            for object in objects
                .iter()
                .filter(|word| !["--guest", "--write"].contains(&word.as_str()))
            {
                denial = denial.quoting(object);
            }
        }
        denial
    }

    /// The plugin went past the limit that is named `setting`.
    pub fn limit(code: &'static str, plugin: &str, excess: impl Display, setting: &str) -> Self {
        Self::own(
            code,
            format!("{plugin} {excess}; raise `plugins.{plugin}.limits.{setting}` in toolyard.toml to allow more"),
        )
    }

    /// The host has no descriptors left for this plugin.
    pub fn short_of_descriptors(plugin: &str) -> Self {
        Self::own(
            "BUSY",
            format!(
                "the host is busy: {plugin} or its caller has its share of open files and connections; \
                 try again later, or raise the host's limit on open files"
            ),
        )
    }

    /// A call that is read-only has tried to change something.
    pub fn read_only(plugin: &str, attempt: impl Display) -> Self {
        Self::own(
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
            own_words: Vec::new(),
        }
    }
}

impl From<Failure> for types::Failure {
    fn from(Failure { code, message, .. }: Failure) -> Self {
        Self {
            code: code.into_owned(),
            message,
        }
    }
}
