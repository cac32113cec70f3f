use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use toolyard::{Candidate, ClientApp, ClientConfig, ConfigEditor, Home, Installer, NetGrant, RuntimeKind};

use super::install::{installer, pair, print_tools};
use crate::explain::with_flags;
use crate::print::{inert, say, table};
use crate::prompt::{ask, ask_whether};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  toolyard import claude-code
  toolyard import ~/.cursor/mcp.json --write --net weather=api.example.com")]
pub struct Args {
    /// claude-code, claude-desktop, cursor, vscode, codex or gemini, or the path of a client's config
    #[arg(value_name = "CLIENT|FILE")]
    client: String,
    /// Carry the plan out, and rewrite the client's config
    #[arg(long)]
    write: bool,
    /// Give the servers that were moved their old entries back
    #[arg(long, conflicts_with_all = ["write", "net", "dir", "hand_over", "accept_read_only"])]
    undo: bool,
    /// The hosts that a server may reach; nothing after the = means none
    #[arg(long, value_name = "SERVER=HOST,…", value_parser = pair)]
    net: Vec<(String, String)>,
    /// One more folder that a server may read and change
    #[arg(long, value_name = "SERVER=FOLDER", value_parser = pair)]
    dir: Vec<(String, String)>,
    /// Let a server hold its credentials itself
    #[arg(long, value_name = "SERVER")]
    hand_over: Vec<String>,
    /// Believe the servers about which of their tools only read
    #[arg(long)]
    accept_read_only: bool,
    /// Keep the arguments of every call beside the journal, so that it shows what an agent did
    #[arg(long, requires = "write")]
    record: bool,
}

impl Args {
    pub async fn run(self, home: Home) -> Result<()> {
        let configs = self
            .files()?
            .iter()
            .map(ClientConfig::read)
            .collect::<Result<Vec<_>, _>>()?;
        let installer = installer(home.clone())?;
        if self.undo {
            return configs.iter().try_for_each(|config| undo(&installer, config));
        }
        let mut plans = configs
            .iter()
            .map(|config| installer.plan_import(config))
            .collect::<Result<Vec<_>, _>>()?;
        self.apply_flags(&mut plans)?;
        for (config, candidates) in configs.iter().zip(&plans) {
            print_plan(config, candidates)?;
        }
        if plans
            .iter()
            .flatten()
            .all(|candidate| candidate.stays_because.is_some())
        {
            say!("There is nothing to move.");
            return Ok(());
        }
        if !self.write {
            say!("Nothing has been changed. Add --write to move each server that loads and whose grants are settled.");
            return Ok(());
        }
        let program = std::env::current_exe()?;
        let mut has_moved = false;
        for (config, mut candidates) in configs.iter().zip(plans) {
            candidates.retain(|candidate| candidate.stays_because.is_none());
            if std::io::stdin().is_terminal() {
                candidates.iter_mut().try_for_each(ask_what_is_open)?;
            }
            has_moved |= carry_out(&installer, config, candidates, &program).await?;
        }
        if has_moved {
            self.offer_to_record(&ConfigEditor::of(&home)).await?;
        }
        Ok(())
    }

    async fn offer_to_record(&self, editor: &ConfigEditor) -> Result<()> {
        if editor.says_what_to_record()? {
            return Ok(());
        }
        let question =
            "Keep the arguments of each call beside the journal, so that you can see what an agent did? [y/N]";
        let is_wanted = self.record || std::io::stdin().is_terminal() && ask_whether(question)? == Some(true);
        if is_wanted {
            editor.record_arguments().await?;
            say!("Arguments are recorded from now on, and `toolyard receipts show ID` shows them.");
        } else {
            say!(
                "The journal leaves arguments out. To keep them, put `record = \"arguments\"` at the top of toolyard.toml."
            );
        }
        Ok(())
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        let Some(app) = ClientApp::named(&self.client) else {
            ensure!(
                self.client.contains(['/', '.', '\\']) || Path::new(&self.client).exists(),
                "`{}` is neither a file nor one of claude-code, claude-desktop, cursor, vscode, codex and gemini",
                self.client
            );
            return Ok(vec![self.client.clone().into()]);
        };
        let (found, missing): (Vec<_>, Vec<_>) = app
            .files(&std::env::current_dir()?)
            .into_iter()
            .partition(|file| file.exists());
        let missing: Vec<String> = missing.iter().map(|file| file.display().to_string()).collect();
        ensure!(
            !found.is_empty(),
            "there is no {}; give the path of its config",
            missing.join(" or ")
        );
        Ok(found)
    }

    fn apply_flags(&self, plans: &mut [Vec<Candidate>]) -> Result<()> {
        let named = self
            .net
            .iter()
            .chain(&self.dir)
            .map(|(server, _)| server)
            .chain(&self.hand_over);
        for server in named {
            if plans.iter().flatten().all(|candidate| candidate.name != *server) {
                bail!("that config has no server named `{server}`");
            }
        }
        for candidate in plans.iter_mut().flatten() {
            let name = candidate.name.clone();
            for (_, hosts) in self.net.iter().filter(|(server, _)| *server == name) {
                candidate.hosts.get_or_insert_default().extend(parse_hosts(hosts)?);
            }
            for (_, folder) in self.dir.iter().filter(|(server, _)| *server == name) {
                candidate.folders.insert(parse_folder(folder)?, true);
            }
            candidate.hand_over = self.hand_over.contains(&name);
            candidate.accept_read_only = self.accept_read_only;
        }
        Ok(())
    }
}

fn parse_hosts(text: &str) -> Result<Vec<NetGrant>> {
    Ok(text
        .split([',', ' '])
        .filter(|host| !host.is_empty())
        .map(str::parse)
        .collect::<Result<_, _>>()?)
}

fn parse_folder(text: &str) -> Result<PathBuf> {
    let under_home = text
        .strip_prefix("~/")
        .and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    let folder = std::path::absolute(under_home.unwrap_or(text.into())).context("that names no folder")?;
    ensure!(folder.is_dir(), "{} is not a folder", folder.display());
    Ok(folder)
}

fn print_plan(config: &ClientConfig, candidates: &[Candidate]) -> Result<()> {
    let path = inert(&config.path().display().to_string());
    say!("{path}{}\n", if candidates.is_empty() { " has no servers" } else { "" });
    for candidate in candidates {
        let name = inert(&candidate.name);
        if let Some(reason) = &candidate.stays_because {
            say!("{name} stays as it is: {}\n", inert(reason));
            continue;
        }
        say!("{name}");
        let mut rows = vec![[candidate.runtime.to_string(), candidate.source.clone()]];
        for (folder, write) in &candidate.folders {
            rows.push([
                "dir".into(),
                format!(
                    "{} ({})",
                    folder.display(),
                    if *write { "read and write" } else { "read" }
                ),
            ]);
        }
        if candidate.lacks_a_folder && candidate.folders.is_empty() {
            rows.push([
                "dir".into(),
                "not known; answer with --write on a terminal, or give --dir".into(),
            ]);
        }
        let hosts = match &candidate.hosts {
            Some(hosts) if hosts.is_empty() => "none".into(),
            Some(hosts) => hosts.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
            None if candidate.awaits_its_code() => "not known until its code has been fetched".into(),
            None => "not known; answer with --write on a terminal, or give --net".into(),
        };
        rows.push(["net".into(), hosts]);
        for secret in candidate.secrets() {
            let use_of_it = match (
                candidate.hand_over && candidate.runtime == RuntimeKind::Process,
                candidate.passwords().contains(&secret),
            ) {
                (true, _) => "which it holds itself",
                (false, true) => "which it would have to hold itself; that needs --hand-over",
                (false, false) => "which the host sends for it",
            };
            rows.push(["secret".into(), format!("{secret}, {use_of_it}")]);
        }
        table("  ", rows)?;
        say!();
    }
    Ok(())
}

fn ask_what_is_open(candidate: &mut Candidate) -> Result<()> {
    let name = candidate.name.clone();
    if candidate.lacks_a_folder && candidate.folders.is_empty() {
        let folder = ask(
            &format!("Which folder may {name} read and change? Enter leaves it as it is:"),
            parse_folder,
        )?;
        candidate.folders.extend(folder.map(|folder| (folder, true)));
    }
    if candidate.hosts.is_none() {
        let question =
            format!("Which hosts may {name} reach? Give some, * for any, or none; Enter if you do not know:");
        candidate.hosts = ask(&question, |answer| {
            parse_hosts(if answer.eq_ignore_ascii_case("none") {
                ""
            } else {
                answer
            })
        })?;
    }
    let passwords = candidate.passwords().join(", ");
    if candidate.hosts.is_some() && !passwords.is_empty() && !candidate.hand_over {
        let question = format!("May {name} hold its {passwords} itself? [y/N]");
        candidate.hand_over = ask_whether(&question)? == Some(true);
    }
    Ok(())
}

/// Says whether any server was moved.
async fn carry_out(
    installer: &Installer,
    config: &ClientConfig,
    candidates: Vec<Candidate>,
    program: &Path,
) -> Result<bool> {
    if candidates.is_empty() {
        return Ok(false);
    }
    eprintln!("Installing and trying each server…");
    let outcomes = installer.import(config, candidates, program).await?;
    for moved in &outcomes {
        let name = inert(&moved.name);
        match &moved.outcome {
            Ok(info) => {
                say!("\n{name} is moved, as the plugin {}", info.name);
                print_tools(info)?;
            }
            Err(error) => say!("\n{name} stays as it is: {}", inert(&with_flags(error))),
        }
    }
    let has_moved = outcomes.iter().any(|moved| moved.outcome.is_ok());
    if has_moved {
        let path = config.path().to_string_lossy();
        let path = inert(&shlex::try_quote(&path)?);
        say!(
            "\n{path} is rewritten, and backed up in the home. Restart the client. To go back: toolyard import {path} --undo"
        );
        if config.is_a_projects() {
            say!("It now names paths of this machine, so do not commit it for others to use.");
        }
    }
    Ok(has_moved)
}

fn undo(installer: &Installer, config: &ClientConfig) -> Result<()> {
    let restored = installer.undo_import(config)?;
    let path = config.path().display();
    let outcome = if restored.is_empty() {
        format!("{path} has no server that was moved into this home.")
    } else {
        format!(
            "{path} starts {} as before. The plugins stay in the home until `toolyard remove`.",
            restored.join(", ")
        )
    };
    say!("{}", inert(&outcome));
    Ok(())
}
