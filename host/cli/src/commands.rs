//! One module for each command.

pub mod approve;
pub mod backup;
pub mod build;
pub mod call;
pub mod client_config;
pub mod dashboard;
pub mod db;
pub mod doctor;
pub mod grant;
pub mod import;
pub mod inspect;
pub mod install;
pub mod key;
pub mod login;
pub mod logs;
pub mod new;
pub mod plugins;
pub mod receipts;
pub mod secret;
pub mod serve;
pub mod tools;
pub mod update;

use std::path::PathBuf;

use anyhow::{Context, Result};
use toolyard::{Caller, Compiler, Home, Host, HostBuilder, Plugin};
use toolyard_bundled::Bundled;

/// The argument with which this program starts itself, to compile a component.
pub const COMPILE: &str = "--compile-component";

fn compiler() -> Result<Compiler> {
    Ok(Compiler::this_program([COMPILE])?)
}

/// Returns freed memory to the system. glibc would keep the many megabytes that loading a plugin frees.
fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `malloc_trim` has no preconditions and only returns free pages to the system.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Which plugins to load, and on what.
#[derive(clap::Args, Clone, Default)]
pub struct Selection {
    /// The project that protect may read
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Load just these plugins
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = trimmed)]
    only: Option<Vec<String>>,
}

/// Who calls, on this machine.
#[derive(clap::Args)]
pub struct LocalCaller {
    /// Include the `yard` tools, which look after the host
    #[arg(long)]
    admin: bool,
}

impl LocalCaller {
    fn get(&self) -> Caller {
        if self.admin { Caller::admin() } else { Caller::local() }
    }
}

fn trimmed(text: &str) -> Result<String> {
    Ok(text.trim().into())
}

impl Selection {
    fn builder(self, home: Home) -> Result<HostBuilder> {
        let mut builder = Host::builder()
            .home(home)
            .compiler(compiler()?)
            .javascript_sdk(crate::project::javascript_sdk)
            .on_compile(crate::progress::note_compiling)
            .on_memory_freed(trim_heap);
        let plugin = |bundled: &Bundled| {
            Plugin::new(bundled.name, bundled.wasm)?
                .digest(bundled.digest)
                .settings(bundled.settings)
        };
        for bundled in toolyard_bundled::ALL {
            builder = builder.plugin(plugin(bundled)?);
        }
        for bundled in toolyard_bundled::INSTALLABLE {
            builder = builder.plugin(plugin(bundled)?.when_installed());
        }
        if let Some(workspace) = self.workspace {
            builder = builder.workspace(workspace);
        }
        if let Some(names) = self.only {
            let plugins: Vec<String> = names.iter().filter(|name| *name != "yard").cloned().collect();
            builder.clone().installer()?.require(&plugins).context("--only")?;
            builder = builder.only(names);
        }
        Ok(builder)
    }
}
