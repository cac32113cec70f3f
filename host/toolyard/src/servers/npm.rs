//! Installing from npm.

use std::path::Path;

use serde_json::{Value, json};

use super::package::{Contents, Staging, find_program, find_tool};
use crate::error::Error;

/// npm has the user's credentials here, so nothing of a package's may run. A dependency from git would be built.
const SAFELY: [&str; 10] = [
    "--ignore-scripts",
    "--allow-git=none",
    "--git=false",
    "--prefix=.",
    "--global=false",
    "--package-lock=true",
    "--bin-links=true",
    // A registry's URL may hold a password, and the server can read the lock file.
    "--omit-lockfile-registry-resolved",
    "--no-audit",
    "--no-fund",
];

async fn npm(staging: &Staging<'_>, command: &[&str]) -> Result<(), Error> {
    let arguments = [command, &SAFELY, &["--loglevel=error"]].concat();
    staging
        .run_tool("npm", &arguments)
        .await?
        .map(drop)
        .map_err(|complaint| staging.failed(complaint))
}

/// Returns the lock file.
pub(super) async fn lock(staging: &Staging<'_>) -> Result<String, Error> {
    let version = staging.spec.version.as_deref().unwrap_or("latest");
    let project =
        json!({ "name": "toolyard-server", "private": true, "dependencies": { &staging.spec.name: version } });
    staging.write("package.json", &project.to_string())?;
    npm(staging, &["install", "--package-lock-only", "--prefer-online"]).await?;
    staging.read("package-lock.json")
}

pub(super) async fn install(staging: &Staging<'_>, lock: &str) -> Result<Contents, Error> {
    npm(staging, &["ci", "--prefer-online"]).await?;
    let lock: Value = serde_json::from_str(lock).map_err(|error| staging.failed(error))?;
    let mut locked = lock["packages"].as_object().into_iter().flatten();
    let has_scripts = locked.any(|(_, package)| package["hasInstallScript"] == true);
    if has_scripts && staging.can_confine {
        let node = find_program("node").await?;
        let npm = find_program("npm").await?;
        let command = vec![
            npm.path.to_string_lossy().into(),
            "rebuild".into(),
            "--no-update-notifier".into(),
        ];
        let mut launch = staging.launch(command, &[&node, &npm])?;
        // With Node's own headers, a native module builds without a download.
        let real = toolyard_disk::real_path(&node.path);
        if let Some(prefix) = real
            .ancestors()
            .nth(2)
            .filter(|prefix| prefix.join("include/node").is_dir())
        {
            launch
                .env
                .push(("npm_config_nodedir".into(), prefix.to_string_lossy().into()));
        }
        staging.run_confined("an install script", launch).await?;
    }
    let code = Path::new("node_modules").join(&staging.spec.name);
    let own = &lock["packages"][code.to_string_lossy().as_ref()];
    Ok(Contents {
        version: own["version"].as_str().unwrap_or_default().into(),
        interpreter: if staging.can_confine {
            find_program("node").await?.path
        } else {
            find_tool("node")?
        },
        lacks_scripts: has_scripts && !staging.can_confine,
        bin: "node_modules/.bin".into(),
        programs: own["bin"]
            .as_object()
            .into_iter()
            .flat_map(|programs| programs.keys().cloned())
            .collect(),
        code,
    })
}
