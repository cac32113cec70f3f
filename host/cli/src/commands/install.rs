use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::Result;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use toolyard::{Home, InstallRequest, Installed, Installer, PluginName, Storage};

use super::Selection;
use crate::print::{inert, say, summary, table};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  toolyard install oci://registry.example/team/notes:1
  toolyard install oci://registry.example/team/notes:1 --key cosign.pub
  toolyard install ./notes.wasm")]
pub struct Install {
    /// oci://registry/name:tag, or a .wasm file
    source: String,
    /// The plugin's name [default: the last part of the source]
    #[arg(long)]
    name: Option<PluginName>,
    /// Take only what cosign signed with this public key, now and in every update
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Take the place, grants and data of a plugin with this name from another source
    #[arg(long)]
    replace: bool,
}

#[derive(clap::Args)]
pub struct Remove {
    /// The plugin
    name: PluginName,
    /// Delete its own database and its stored secrets too
    #[arg(long)]
    purge: bool,
}

#[derive(clap::Args)]
pub struct Push {
    /// A .wasm file, or the name of a plugin in the home
    #[arg(value_name = "FILE|NAME")]
    plugin: String,
    /// oci://registry/name:tag
    destination: String,
}

/// Shows each download as a bar, or where stderr is no terminal, as one line.
pub fn installer(home: Home) -> Result<Installer> {
    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template(
        "Downloading {wide_bar} {bytes} of {total_bytes}",
    )?);
    Ok(Selection::default()
        .builder(home)?
        .installer()?
        .on_progress(move |done, total| {
            if std::io::stderr().is_terminal() {
                if bar.is_finished() {
                    bar.reset();
                }
                bar.set_length(total);
                bar.set_position(done);
            }
            if done == total {
                bar.finish_and_clear();
                eprintln!("Downloaded {}", HumanBytes(total));
            }
        }))
}

impl Install {
    pub async fn run(self, home: Home) -> Result<()> {
        let request = InstallRequest {
            source: self.source,
            name: self.name,
            public_key: self.key,
            replace: self.replace,
        };
        let Installed {
            info,
            pin,
            is_signed,
            wants,
            ..
        } = installer(home)?.install(request).await?;
        let version = info
            .version
            .as_deref()
            .map(|version| format!(" {}", summary(version)))
            .unwrap_or_default();
        say!(
            "{}",
            inert(&format!("Installed {}{version} from {}", info.name, info.source))
        );
        say!(
            "Pinned {pin}{}",
            if is_signed { ", with a valid signature" } else { "" }
        );
        say!("\nTools{}", if info.tools.is_empty() { ": none yet" } else { "" });
        table(
            "  ",
            info.tools.iter().map(|tool| {
                [
                    tool.name.clone(),
                    if tool.writes { "write" } else { "read" }.into(),
                    summary(&tool.description),
                ]
            }),
        )?;
        if let Some(problem) = &info.problem {
            say!("\nWith no grants and no config, {}", inert(problem));
        }
        if !wants.is_empty() {
            say!("\nIt wants these, and has been granted none of them");
            table(
                "  ",
                wants
                    .into_iter()
                    .map(|want| [want.what, want.command.unwrap_or_default()]),
            )?;
        }
        Ok(())
    }
}

impl Remove {
    pub async fn run(self, home: Home) -> Result<()> {
        let is_in_cluster = Storage::open(&home)?.is_in_cluster();
        let kept = installer(home)?.remove(&self.name, self.purge).await?;
        eprintln!("Removed {}, with its grants.", self.name);
        if !kept.is_empty() {
            eprintln!("These stay, until `toolyard remove {} --purge`:", self.name);
            for file in &kept {
                eprintln!("  {}", file.display());
            }
        }
        if is_in_cluster {
            eprintln!("Other hosts may still serve it, so whatever it has in the cluster's database stays.");
        }
        Ok(())
    }
}

impl Push {
    pub async fn run(self, home: Home) -> Result<()> {
        say!("{}", installer(home)?.push(&self.plugin, &self.destination).await?);
        Ok(())
    }
}
