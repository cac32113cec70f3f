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

/// Lists the packages of the workspace that have been protected, and whether their sources have
/// changed since.
#[tool(read_only, open_world = false)]
fn status() -> Result<verify::Status> {
    verify::status()
}

/// Describes a package: its entry points, module format, imports, exports and sizes, and what
/// would break or leak once it is protected, with file and line.
#[tool(read_only, strict, open_world = false)]
fn analyze(
    /// The package's folder, relative to the workspace or absolute inside it.
    path: &str,
) -> Result<analyze::Analysis> {
    analyze::analyze(&Folder::resolve(path)?)
}

/// Says which files would be transformed, copied or left out, and why, and what would break or leak. Changes nothing. Its
/// plan_id is what apply takes, and holds while the options and the inputs stay the same.
#[tool(read_only, strict, open_world = false)]
fn plan(
    /// The package's folder, relative to the workspace or absolute inside it.
    path: &str,
    /// `minify`, the default, strips types and comments and mangles names. `licensed` also encrypts.
    level: Option<Level>,
    /// For `licensed`: the commerce product's public_key.
    public_key: Option<String>,
    /// For `licensed`: the seller's commerce API as buyers reach it, such as https://shop.example.com/plugins/commerce.
    activation_url: Option<String>,
    /// For `licensed`: the files, folders or globs to encrypt, relative to the package. All by default.
    modules: Option<Vec<String>>,
    /// Files, folders or globs to leave out, relative to the package.
    exclude: Option<Vec<String>>,
    /// Findings that the user accepts, each as file:line: a token that may ship, or an import that may be broken.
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

/// Carries out a plan: writes a complete, installable package under .protected/ in the workspace,
/// and returns its path as output. Sources are never changed. The same plan twice is harmless.
#[tool(approval, long_running, idempotent, destructive = false, open_world = false)]
fn apply(
    /// From plan.
    plan_id: &str,
) -> Result<apply::Applied> {
    apply::apply(plan_id)
}

/// Checks a package's protected output against its manifest: nothing altered, missing or extra,
/// every file parses, the exports are the source's, every relative import resolves, and no source or map has leaked.
#[tool(read_only, strict, open_world = false)]
fn verify(
    /// The package's folder, for its newest output, or an output's own folder.
    path: &str,
) -> Result<verify::Verdict> {
    verify::verify(&builds::find(&Folder::resolve(path)?, None)?)
}

/// Turns a buyer's stack trace back into source files and lines.
#[tool(read_only, strict, open_world = false)]
fn trace(
    /// The package's folder, or an output's own folder.
    path: &str,
    /// The stack trace, as Node printed it.
    stack: &str,
    /// The version that the buyer has, or the `protected.build` in their package.json. The newest by default.
    version: Option<String>,
) -> Result<trace::Traced> {
    trace::trace(&builds::find(&Folder::resolve(path)?, version.as_deref())?, stack)
}

toolyard_sdk::plugin! {
    tools: [status, analyze, plan, apply, verify, trace],
    init: builds::migrate,
    wants: Wants::new().sql(),
}
