use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Project, run};

const TARGET: &str = "wasm32-wasip2";
const INSTALL: &str = "Rust from https://rustup.rs";

pub fn build(project: &Project) -> Result<Vec<u8>> {
    let libraries = run(
        project
            .command("rustc")
            .args(["--print", "target-libdir", "--target", TARGET]),
        INSTALL,
    )?;
    if !Path::new(String::from_utf8_lossy(&libraries).trim()).is_dir() {
        run(project.command("rustup").args(["target", "add", TARGET]), INSTALL)
            .with_context(|| format!("Rust needs its {TARGET} target"))?;
    }
    let messages = run(
        project.command("cargo").args([
            "build",
            "--release",
            "--target",
            TARGET,
            "--message-format=json-render-diagnostics",
        ]),
        INSTALL,
    )?;
    let component = |line: &[u8]| {
        let message: Value = serde_json::from_slice(line).ok()?;
        message["filenames"]
            .as_array()?
            .iter()
            .filter_map(Value::as_str)
            .find(|file| file.ends_with(".wasm"))
            .map(str::to_owned)
    };
    let built = messages.rsplit(|byte| *byte == b'\n').find_map(component);
    Ok(std::fs::read(built.context(
        r#"cargo made no .wasm file; Cargo.toml needs `crate-type = ["cdylib"]` under `[lib]`"#,
    )?)?)
}
