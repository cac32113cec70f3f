//! C: bindings from wit-bindgen, a module from the Zig project's clang, and the preview-1 adapter.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_bindgen_core::Files;
use wit_bindgen_core::wit_parser::Resolve;

use super::{INSTALL_PYTHON, PYTHON, Project, c_tools, run, write};

const COMPILER: &str = "ziglang==0.17.1";

/// The Python of a virtual environment that has the compiler.
fn fetch_compiler(project: &Project) -> Result<PathBuf> {
    let python = project.work(if cfg!(windows) {
        "tools/Scripts/python"
    } else {
        "tools/bin/python"
    });
    let stamp = project.work("tools/installed");
    if !fs::read_to_string(&stamp).is_ok_and(|installed| installed == COMPILER) || !python.exists() {
        eprintln!("Fetching the C compiler ({COMPILER}) into .toolyard/tools");
        run(
            project
                .command(PYTHON)
                .args(["-m", "venv", "--clear"])
                .arg(project.work("tools"))
                .stdout(std::io::stderr()),
            INSTALL_PYTHON,
        )?;
        run(
            project
                .command(&python)
                .args(["-m", "pip", "install", "--disable-pip-version-check", COMPILER])
                .stdout(std::io::stderr()),
            INSTALL_PYTHON,
        )?;
        write(&stamp, COMPILER)?;
    }
    Ok(python)
}

pub fn build(project: &Project) -> Result<Vec<u8>> {
    let files = walkdir::WalkDir::new(project.folder.join("src"))
        .sort_by_file_name()
        .into_iter()
        .flatten()
        .map(walkdir::DirEntry::into_path);
    let sources: Vec<PathBuf> = files
        .filter(|path| path.extension().is_some_and(|extension| extension == "c"))
        .collect();
    write(&project.work("build/tools.c"), c_tools::generate(&sources)?)?;

    let mut resolve = Resolve::default();
    let mut bindings = Files::default();
    let (package, _) = resolve.push_path(project.work("sdk/wit"))?;
    let world = resolve.select_world(&[package], Some("plugin"))?;
    wit_bindgen_c::Opts::default()
        .build()
        .generate(&mut resolve, world, &mut bindings)?;
    for (name, contents) in bindings.iter() {
        write(&project.work("build").join(name), contents)?;
    }

    let mut compile = project.command(fetch_compiler(project)?);
    let module = project.work("build/module.wasm");
    eprintln!("Compiling (the first time, the compiler also builds its C library)");
    compile.args([
        "-m",
        "ziglang",
        "cc",
        "--target=wasm32-wasi",
        "-mexec-model=reactor",
        "-O2",
        "-s",
        "-Wall",
        "-I.toolyard/sdk",
        "-I.toolyard/build",
    ]);
    compile.args(
        [
            "sdk/toolyard.c",
            "sdk/component.c",
            "build/tools.c",
            "build/plugin.c",
            "build/plugin_component_type.o",
        ]
        .map(|file| project.work(file)),
    );
    run(compile.args(&sources).arg("-o").arg(&module), INSTALL_PYTHON)?;

    let mut encoder = wit_component::ComponentEncoder::default();
    let encoder = encoder.module(&fs::read(module)?)?.adapter(
        WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME,
        WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
    )?;
    encoder.encode().context("the module could not be made a component")
}
