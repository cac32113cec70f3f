//! Builds the bundled plugins from source, with a cargo of their own for the wasm target.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};

const TARGET: &str = "wasm32-wasip2";
const PLUGINS: [&str; 8] = [
    "protect",
    "commerce",
    "receipt-log",
    "collections",
    "files",
    "fetch",
    "openapi",
    "toolbox",
];

fn variable(name: &str) -> PathBuf {
    env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}")).into()
}

fn main() {
    let root = variable("CARGO_MANIFEST_DIR").join("../..");
    let out = variable("OUT_DIR");
    let sources = PLUGINS
        .iter()
        .chain(&["sealing"])
        .map(|plugin| format!("plugins/{plugin}"))
        .chain(["sdk/rust", "wit", "Cargo.lock", "Cargo.toml"].map(String::from));
    for source in sources {
        println!("cargo::rerun-if-changed={}", root.join(source).display());
    }

    let libraries = Command::new(variable("RUSTC"))
        .args(["--print", "target-libdir", "--target", TARGET])
        .output()
        .expect("rustc runs")
        .stdout;
    if !Path::new(String::from_utf8_lossy(&libraries).trim()).is_dir() {
        return println!(
            "cargo::error=Toolyard's bundled plugins need the {TARGET} target; run `rustup target add {TARGET}`"
        );
    }

    // OUT_DIR is <target>/[<triple>/]<profile>/build/<package>/out. All of those share one build of the plugins.
    let mut target = out
        .ancestors()
        .nth(4)
        .expect("OUT_DIR is inside the target folder")
        .to_owned();
    if target.ends_with(variable("TARGET")) {
        target.pop();
    }
    target.push("guests");
    let mut cargo = Command::new(variable("CARGO"));
    cargo
        .current_dir(&root)
        .args([
            "build",
            "--locked",
            "--profile",
            "bundled",
            "--target",
            TARGET,
            "--target-dir",
        ])
        .arg(&target);
    cargo.args(PLUGINS.iter().flat_map(|plugin| ["-p", plugin]));
    // These variables are meant for the host's build or for clippy, and must not reach the plugins' build.
    for name in [
        "CARGO_ENCODED_RUSTFLAGS",
        "RUSTFLAGS",
        "RUSTC_WORKSPACE_WRAPPER",
        "CARGO_BUILD_BUILD_DIR",
        "CARGO_INCREMENTAL",
    ] {
        cargo.env_remove(name);
    }
    assert!(
        cargo.status().expect("cargo runs").success(),
        "the bundled plugins did not build"
    );

    for plugin in PLUGINS {
        let built = target
            .join(TARGET)
            .join("bundled")
            .join(plugin.replace('-', "_"))
            .with_extension("wasm");
        let wasm = std::fs::read(built).expect("the plugin was built");
        let digest = format!("sha256:{}", hex::encode(Sha256::digest(&wasm)));
        for (extension, bytes) in [("wasm", wasm), ("digest", digest.into_bytes())] {
            std::fs::write(out.join(format!("{plugin}.{extension}")), bytes).expect("OUT_DIR can be written");
        }
        std::fs::copy(
            root.join("plugins").join(plugin).join("defaults.toml"),
            out.join(format!("{plugin}.toml")),
        )
        .expect("the plugin has defaults");
    }
}
