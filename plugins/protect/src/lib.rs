//! Makes a JavaScript or TypeScript package ready to sell without handing over its source.
//!
//! Workspace code is parsed and never run.

mod analyze;
mod apply;
mod assets;
mod builds;
mod findings;
mod imports;
mod inventory;
mod licensed;
mod manifest;
mod package;
mod packing;
mod pattern;
mod plan;
mod script;
mod secrets;
mod selection;
mod trace;
mod tsconfig;
mod verify;
mod versions;
mod workspace;

use plan::{Choices, Level, Options, Plan};
use toolyard_sdk::{Result, Wants, tool};
use workspace::Folder;

/// Lists protected packages, and whether their sources changed.
#[tool(read_only, open_world = false)]
fn status() -> Result<verify::Status> {
    verify::status()
}

/// Gives a package's entry points, modules and sizes, and what protecting would break or leak.
#[tool(read_only, strict, open_world = false)]
fn analyze(
    /// Its folder in the workspace.
    path: &str,
) -> Result<analyze::Analysis> {
    analyze::analyze(&Folder::resolve(path)?)
}

/// Plans what becomes of a package's files, and what would break or leak. Its plan_id holds until an input changes.
#[tool(read_only, strict, open_world = false)]
fn plan(
    /// Its folder in the workspace.
    path: &str,
    /// `minify` by default; `licensed` also encrypts.
    level: Option<Level>,
    /// For `licensed`: the commerce product's public_key.
    public_key: Option<String>,
    /// For `licensed`: such as https://shop.example.com/plugins/commerce.
    activation_url: Option<String>,
    /// For `licensed`: paths or globs to encrypt; else all.
    modules: Option<Vec<String>>,
    /// Paths or globs to leave out.
    exclude: Option<Vec<String>>,
    /// Findings the user accepts, as file:line.
    allow: Option<Vec<String>>,
) -> Result<plan::Summary> {
    let folder = Folder::resolve(path)?;
    let exclude = exclude.unwrap_or_default();
    let allow = allow.unwrap_or_default();
    let choices = Choices {
        public_key,
        activation_url,
        modules,
        exclude,
        allow,
    };
    Ok(Plan::new(folder, Options::new(level.unwrap_or(Level::Minify), choices)?)?.summary())
}

/// Writes a plan's installable package in .protected/. Sources stay, and a repeat is harmless.
#[tool(approval, long_running, idempotent, destructive = false, open_world = false)]
fn apply(plan_id: &str) -> Result<apply::Applied> {
    apply::apply(plan_id)
}

/// Checks that an output is unaltered, parses, keeps its exports and imports, and leaks no source.
#[tool(read_only, strict, open_world = false)]
fn verify(
    /// An output's folder, or its package's for the newest.
    path: &str,
) -> Result<verify::Verdict> {
    verify::verify(&builds::find(&Folder::resolve(path)?, None)?)
}

/// Maps a buyer's stack trace to source files and lines.
#[tool(read_only, strict, open_world = false)]
fn trace(
    /// The package's or an output's folder.
    path: &str,
    stack: &str,
    /// The buyer's version or `protected.build`; else the newest.
    version: Option<String>,
) -> Result<trace::Traced> {
    trace::trace(&builds::find(&Folder::resolve(path)?, version.as_deref())?, stack)
}

toolyard_sdk::plugin! {
    tools: [status, analyze, plan, apply, verify, trace],
    init: builds::migrate,
    wants: Wants::new().sql(),
}
