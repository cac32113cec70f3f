use std::path::PathBuf;

use anyhow::Result;
use toolyard::{ConfigEditor, Grant, Home, NetGrant, PluginName};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  toolyard grant notes dir ~/notes --guest /notes --write
  toolyard grant weather net api.example.com
  toolyard grant weather net api.example.com --revoke
  toolyard grant todo sql")]
pub struct Args {
    /// The plugin
    name: PluginName,
    /// Take the grant away
    #[arg(long, global = true)]
    revoke: bool,
    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
    /// A folder, read-only unless --write is given
    Dir {
        /// The folder
        folder: PathBuf,
        /// Where the plugin sees it [default: at the same path]
        #[arg(long, value_name = "PATH")]
        guest: Option<String>,
        /// Let the plugin change it
        #[arg(long)]
        write: bool,
    },
    /// A host (HTTPS only), a *.wildcard, or a full origin
    Net {
        /// Such as api.example.com, *.example.com or http://127.0.0.1:9000
        host: NetGrant,
    },
    /// A database of its own, or an existing one
    Sql {
        /// A SQLite file, or a postgres:// URL
        #[arg(value_name = "FILE|URL")]
        file: Option<String>,
        /// Use this other plugin's database
        #[arg(long, value_name = "PLUGIN", conflicts_with = "file")]
        share: Option<PluginName>,
    },
    /// Asking the client's model, which spends the user's money
    Sampling,
    /// Calling other plugins' tools, within the scope of whoever calls it
    Calls {
        /// Such as 'github-*', or '*' for all
        #[arg(value_name = "GLOB")]
        tools: String,
    },
}

impl Args {
    pub async fn run(self, home: &Home) -> Result<()> {
        let grant = match self.what {
            What::Dir { folder, guest, write } => Grant::Dir {
                host: folder,
                guest,
                write,
            },
            What::Net { host } => Grant::Net(host),
            What::Sql { file: Some(name), .. } => Grant::database(&name, |file| file.into()),
            What::Sql { share, .. } => share.map_or(Grant::Sql(None), Grant::SharedSql),
            What::Sampling => Grant::Sampling,
            What::Calls { tools } => Grant::Calls(tools),
        };
        let editor = ConfigEditor::of(home);
        if self.revoke {
            editor.revoke(self.name.clone(), grant).await?;
        } else {
            let replaced = super::install::installer(home.clone())?.check_grant(&self.name, &grant)?;
            editor.grant(self.name.clone(), grant).await?;
            if let Some(replaced) = replaced {
                eprintln!("This takes the place of {}.", crate::print::inert(&replaced));
            }
        }
        eprintln!(
            "{} in {}; `toolyard inspect {}` shows what it has now.",
            if self.revoke { "Revoked" } else { "Granted" },
            home.config_file().display(),
            self.name
        );
        Ok(())
    }
}
