//! The clients, and where each keeps its servers.

use std::path::{Path, PathBuf};

/// An MCP client whose config can be imported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClientApp {
    /// Claude Code.
    ClaudeCode,
    /// Claude Desktop.
    ClaudeDesktop,
    /// Cursor.
    Cursor,
    /// Visual Studio Code.
    VsCode,
    /// Codex.
    Codex,
    /// Gemini CLI.
    Gemini,
}

fn folder_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable)
        .map(PathBuf::from)
        .filter(|folder| folder.is_absolute())
}

impl ClientApp {
    /// The client with this name, such as `claude-code`.
    pub fn named(name: &str) -> Option<Self> {
        Some(match &*name.to_lowercase().replace(['-', '_', ' '], "") {
            "claude" | "claudecode" => Self::ClaudeCode,
            "claudedesktop" => Self::ClaudeDesktop,
            "cursor" => Self::Cursor,
            "vscode" | "code" => Self::VsCode,
            "codex" => Self::Codex,
            "gemini" | "geminicli" => Self::Gemini,
            _ => return None,
        })
    }

    /// Where it may keep servers: for the user, and for the project in this folder.
    pub fn files(self, project: &Path) -> Vec<PathBuf> {
        let user = std::env::home_dir().unwrap_or_default();
        let settings = if cfg!(target_os = "macos") {
            user.join("Library/Application Support")
        } else {
            folder_in(if cfg!(windows) { "APPDATA" } else { "XDG_CONFIG_HOME" }).unwrap_or(user.join(".config"))
        };
        let mut files = match self {
            Self::ClaudeCode => vec![
                folder_in("CLAUDE_CONFIG_DIR").unwrap_or(user).join(".claude.json"),
                project.join(".mcp.json"),
            ],
            Self::ClaudeDesktop => vec![settings.join("Claude/claude_desktop_config.json")],
            Self::Cursor => vec![user.join(".cursor/mcp.json"), project.join(".cursor/mcp.json")],
            Self::VsCode => vec![settings.join("Code/User/mcp.json"), project.join(".vscode/mcp.json")],
            Self::Codex => vec![
                folder_in("CODEX_HOME")
                    .unwrap_or(user.join(".codex"))
                    .join("config.toml"),
                project.join(".codex/config.toml"),
            ],
            Self::Gemini => vec![
                user.join(".gemini/settings.json"),
                project.join(".gemini/settings.json"),
            ],
        };
        files.dedup();
        files
    }

    pub(super) fn owning(file: &Path) -> Option<Self> {
        let folder = file.parent()?;
        Some(
            match (
                &*folder.file_name().unwrap_or_default().to_string_lossy(),
                &*file.file_name()?.to_string_lossy(),
            ) {
                (_, ".claude.json" | ".mcp.json") => Self::ClaudeCode,
                (_, "claude_desktop_config.json") => Self::ClaudeDesktop,
                (_, name) if name.to_lowercase().ends_with(".toml") => Self::Codex,
                (".cursor", _) => Self::Cursor,
                (".vscode" | "User", _) => Self::VsCode,
                (".gemini", _) => Self::Gemini,
                _ => return None,
            },
        )
    }
}

/// The project that a file belongs to. A user's own file belongs to none.
pub(super) fn project_of(file: &Path) -> Option<PathBuf> {
    let folder = file.parent()?;
    let is_in_settings = [".cursor", ".vscode", ".gemini", ".codex"]
        .iter()
        .any(|name| folder.ends_with(name));
    let project = if is_in_settings {
        folder.parent()?
    } else {
        Some(folder).filter(|_| file.ends_with(".mcp.json"))?
    };
    Some(project.to_owned()).filter(|project| Some(project) != std::env::home_dir().as_ref())
}
