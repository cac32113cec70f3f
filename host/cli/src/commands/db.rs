use anyhow::Result;
use toolyard::{Home, PluginName, Storage};

use super::Selection;
use crate::print::{inert, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a cluster's databases, with a role and a schema for each plugin, and print its URL
    Init {
        /// A role that can make roles and databases, as postgres://user:password@host/postgres
        #[arg(env = "TOOLYARD_ADMIN_DATABASE", hide_env_values = true)]
        admin_url: String,
        /// What its databases and roles are named after
        #[arg(long, default_value = "toolyard")]
        name: String,
        /// Plugins to make schemas for, besides those that have `sql = true`
        #[arg(long, value_name = "A,B", value_delimiter = ',')]
        plugins: Vec<PluginName>,
    },
    /// Copy the home's keys, journal and plugins' data into a cluster, and check the counts
    Copy {
        /// The cluster [default: the config's]
        url: Option<String>,
    },
    /// Print the URL of a plugin's own schema, with its password
    Url {
        /// The plugin
        plugin: PluginName,
        /// The cluster [default: the config's]
        #[arg(long, value_name = "URL")]
        cluster: Option<String>,
    },
}

impl Command {
    pub async fn run(self, home: Home) -> Result<()> {
        let admin = Selection::default().builder(home.clone())?.cluster_admin()?;
        match self {
            Self::Init {
                admin_url,
                name,
                plugins,
            } => {
                say!("{}", admin.init(&admin_url, &name, &plugins).await?);
                if !Storage::open(&home).is_ok_and(|storage| storage.is_in_cluster()) {
                    eprintln!(
                        "Give that URL to each host as `database` under `[cluster]`. To bring this home's data along, first run `toolyard db copy` with it."
                    );
                }
            }
            Self::Copy { url } => {
                let report =
                    |copied: toolyard::cluster::Copied| println!("{:>10}  {}", copied.count, inert(&copied.what));
                admin.copy(url.as_deref(), report).await?;
                eprintln!(
                    "The counts agree. The home's own files are as they were, and a host with `[cluster]` no longer reads them."
                );
            }
            Self::Url { plugin, cluster } => say!("{}", admin.plugin_database_url(cluster.as_deref(), &plugin).await?),
        }
        Ok(())
    }
}
