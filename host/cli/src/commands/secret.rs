use std::io::{IsTerminal, Read, stdin};

use anyhow::{Context, Result};
use toolyard::{ConfigEditor, Home, NetGrant, PluginName, SecretBinding};

const MAX_SECRET_BYTES: u64 = 64 << 10;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a secret, read from stdin, and say where it is sent
    #[command(after_help = "Example:\n  toolyard secret set weather token --to api.example.com < token.txt")]
    Set {
        /// The plugin whose requests get it
        plugin: PluginName,
        /// The secret's name
        name: String,
        /// The origins that get it; needed the first time
        #[arg(long, value_name = "ORIGIN", value_delimiter = ',')]
        to: Vec<NetGrant>,
        /// The header to set [default: Authorization]
        #[arg(long)]
        header: Option<String>,
        /// The query parameter to set, in place of a header
        #[arg(long, conflicts_with = "header")]
        query: Option<String>,
        /// Give the value itself to the program, where its `env` or `args` name this secret
        #[arg(long, conflicts_with_all = ["to", "header", "query", "format", "except"])]
        hand_over: bool,
        /// Its value, with {} for the secret [default: "Bearer {}", or "{}" with --header]
        #[arg(long)]
        format: Option<String>,
        /// Paths that do not get it
        #[arg(long, value_name = "GLOB")]
        except: Vec<String>,
    },
    /// Delete a secret
    Remove {
        /// The plugin
        plugin: PluginName,
        /// The secret's name
        name: String,
    },
}

impl Command {
    pub async fn run(self, home: &Home) -> Result<()> {
        match self {
            Self::Set {
                plugin,
                name,
                to,
                header,
                query,
                hand_over,
                format,
                except,
            } => {
                let value = if stdin().is_terminal() {
                    rpassword::prompt_password("The secret: ")
                } else {
                    std::io::read_to_string(stdin().take(MAX_SECRET_BYTES + 1))
                };
                let value = value.context("the secret could not be read")?;
                anyhow::ensure!(
                    value.len() as u64 <= MAX_SECRET_BYTES,
                    "a secret is at most {} KiB",
                    MAX_SECRET_BYTES >> 10
                );
                let value = value.trim_start_matches('\u{feff}').trim().to_owned();
                let binding = SecretBinding {
                    header,
                    query,
                    hand_over,
                    format,
                    to,
                    except,
                };
                ConfigEditor::of(home)
                    .set_secret(plugin.clone(), name.clone(), value, binding)
                    .await?;
                if hand_over {
                    eprintln!(
                        "Stored. {plugin} gets it itself, where its `env` or `args` have {{ secret = \"{name}\" }}."
                    );
                } else {
                    eprintln!(
                        "Stored. It is sent only where {plugin} has a grant too: `toolyard grant {plugin} net <origin>`."
                    );
                }
            }
            Self::Remove { plugin, name } => ConfigEditor::of(home).remove_secret(plugin, name).await?,
        }
        Ok(())
    }
}
