//! The variables that clients allow in their configs.

use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;

use super::ClientApp;

static BRACED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{([^}]+)\}").expect("it is valid"));
static BRACED_OR_BARE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([^}]+)\}|\$([A-Za-z_]\w*)").expect("it is valid"));

pub(super) struct Variables {
    pub app: Option<ClientApp>,
    pub project: Option<PathBuf>,
}

impl Variables {
    fn pattern(&self) -> Option<&'static Regex> {
        match self.app {
            Some(ClientApp::ClaudeDesktop | ClientApp::Codex) => None,
            Some(ClientApp::Gemini) => Some(&BRACED_OR_BARE),
            _ => Some(&BRACED),
        }
    }

    /// Whether the client fills something in here.
    pub fn are_in(&self, text: &str) -> bool {
        self.pattern().is_some_and(|pattern| pattern.is_match(text))
    }

    /// Whether the text holds a default, as in `${TOKEN:-abc}`.
    pub fn have_a_default_in(&self, text: &str) -> bool {
        self.are_in(text) && text.contains(":-") && !text.contains(":-}")
    }

    /// The text as the client would pass it on, or else the first variable whose value is not known here.
    pub fn expand(&self, text: &str) -> Result<String, String> {
        let Some(pattern) = self.pattern() else {
            return Ok(text.into());
        };
        let mut expanded = String::new();
        let mut end = 0;
        for found in pattern.captures_iter(text) {
            let whole = found.get_match();
            let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
            expanded += &text[end..whole.start()];
            expanded += &self.value_of(name).ok_or(whole.as_str())?;
            end = whole.end();
        }
        Ok(expanded + &text[end..])
    }

    fn value_of(&self, name: &str) -> Option<String> {
        let path = match name {
            "userHome" => std::env::home_dir()?,
            "workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR" => self.project.clone()?,
            "workspaceFolderBasename" => self.project.as_ref()?.file_name()?.into(),
            "pathSeparator" | "/" => std::path::MAIN_SEPARATOR_STR.into(),
            _ => {
                let (name, default) = name
                    .split_once(":-")
                    .map_or((name, None), |(name, default)| (name, Some(default)));
                let value = std::env::var(name.strip_prefix("env:").unwrap_or(name)).ok();
                return value
                    .filter(|value| default.is_none() || !value.is_empty())
                    .or(default.map(Into::into));
            }
        };
        Some(path.to_string_lossy().into_owned())
    }
}
