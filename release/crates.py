"""Packages the library and SDK crates, and builds a host and a plugin against those packages alone."""

import json
from collections.abc import Mapping
from pathlib import Path

from installed import PATIENCE
from workspace import GUEST_TARGET, LICENSES, VERSION, require, run

HOST_CRATES = [
    f"toolyard-{name}" for name in ["disk", "protocol", "net", "sandbox", "process", "client", "store", "journal"]
] + ["toolyard"]
SDK_CRATES = ["toolyard-sdk-macros", "toolyard-sdk"]

PLUGIN_MANIFEST = f"""\
[lib]
crate-type = ["cdylib"]

[dependencies]
toolyard-sdk = "{VERSION}"

# The host is not optimised, so it is slow to compile a large plugin.
[profile.release]
opt-level = "s"
lto = true
"""
PLUGIN_SOURCE = """\
/// Greets someone by name.
#[toolyard_sdk::tool(read_only)]
fn greet(name: &str) -> String {
    format!("Hello, {name}!")
}

toolyard_sdk::plugin!(tools: [greet]);
"""
HOST_MANIFEST = f"""\
[dependencies]
toolyard = "{VERSION}"
tokio = {{ version = "1", features = ["macros", "rt"] }}
"""
HOST_SOURCE = """\
use toolyard::{Caller, Host, Scope};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let host = Host::builder().folder("plugins").build()?;
    let caller = std::sync::Arc::new(Caller::user("ada", Scope::all()));
    println!("{}", host.call_tool(&caller, "greeter-greet", r#"{"name":"Ada"}"#).await?);
    host.shutdown().await;
    Ok(())
}
"""


def package(clone: Path, target: Path, env: Mapping[str, str]) -> list[Path]:
    crates = HOST_CRATES + SDK_CRATES
    run("cargo", "package", "--locked", *(f"--package={crate}" for crate in crates), cwd=clone, env=env)
    return [target / "package" / f"{crate}-{VERSION}.crate" for crate in crates]


def start_project(folder: Path, manifest: str, crates: list[str]) -> None:
    """A project that takes `crates` from beside its folder, as it would from crates.io."""
    (folder / "src").mkdir(parents=True)
    head = f'[package]\nname = "{folder.name}"\nversion = "0.0.0"\nedition = "2024"\n\n[workspace]\n'
    patches = [f'{crate} = {{ path = "../{crate}-{VERSION}" }}' for crate in crates]
    (folder / "Cargo.toml").write_text("\n".join([head, manifest, "[patch.crates-io]", *patches, ""]))


def check_packages(packages: list[Path], folder: Path, target: Path, env: Mapping[str, str]) -> None:
    for file in packages:
        run("tar", "-xzf", file, cwd=folder)

    plugin, host = folder / "greeter", folder / "greeter-host"
    start_project(plugin, PLUGIN_MANIFEST, SDK_CRATES)
    (plugin / "src/lib.rs").write_text(PLUGIN_SOURCE)
    run("cargo", "build", "--release", "--target", GUEST_TARGET, cwd=plugin, env=env)
    start_project(host, HOST_MANIFEST, HOST_CRATES)
    (host / "src/main.rs").write_text(HOST_SOURCE)
    run("cargo", "build", cwd=host, env=env)

    (host / "plugins").mkdir()
    (host / "plugins/greeter.wasm").write_bytes((target / GUEST_TARGET / "release/greeter.wasm").read_bytes())
    result = json.loads(run(target / "debug" / host.name, cwd=host, env=env, seconds=PATIENCE))
    require(result["content"][0]["text"] == "Hello, Ada!", f"the host's call of the plugin gave {result}")

    lacking = [file.name for file in packages if not all((folder / file.stem / name).is_file() for name in LICENSES)]
    require(not lacking, f"these packages lack {' or '.join(LICENSES)}: {', '.join(lacking)}")
