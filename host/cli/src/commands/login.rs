use std::process::{Command, Stdio};

use anyhow::Result;
use toolyard::{Home, LoginOptions, PluginName};

use super::install::{installer, print_tools};
use crate::print::{inert, say};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  toolyard login tracker
  toolyard login tracker --no-browser
  toolyard login tracker --client-id 1234 --client-secret-env TRACKER_SECRET --port 8400")]
pub struct Login {
    /// The plugin
    name: PluginName,
    /// Only print the address, to open on any machine
    #[arg(long)]
    no_browser: bool,
    /// A client that you have made at the issuer, or the URL of a client's document
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// The variable that holds that client's secret
    #[arg(long, value_name = "NAME")]
    client_secret_env: Option<String>,
    /// Sign in as that client itself, with no person
    #[arg(long)]
    client_credentials: bool,
    /// A scope to ask for [default: those that the server suggests]
    #[arg(long)]
    scope: Vec<String>,
    /// The port that the browser comes back to [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
    /// Believe the server about which of its tools only read
    #[arg(long)]
    accept_read_only: bool,
}

#[derive(clap::Args)]
pub struct Logout {
    /// The plugin
    name: PluginName,
    /// End this user's sign-in, and not your own
    #[arg(long, value_name = "ID")]
    user: Option<String>,
    /// End everyone's
    #[arg(long, conflicts_with = "user")]
    all: bool,
}

/// Starts `$BROWSER`, or else the system's own way to open an address. On a machine with no screen there is none.
fn open_browser(url: &str) {
    let has_a_screen = ["DISPLAY", "WAYLAND_DISPLAY"]
        .iter()
        .any(|name| std::env::var_os(name).is_some());
    let mut words = match std::env::var("BROWSER").ok().and_then(|command| shlex::split(&command)) {
        Some(words) if !words.is_empty() => words,
        _ if cfg!(target_os = "macos") => vec!["open".into()],
        _ if cfg!(windows) => vec!["rundll32".into(), "url.dll,FileProtocolHandler".into()],
        _ if has_a_screen => vec!["xdg-open".into()],
        _ => return,
    };
    words.push(url.into());
    let mut command = Command::new(&words[0]);
    command
        .args(&words[1..])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    if let Err(error) = command.spawn() {
        eprintln!("{} could not be started: {error}", inert(&words[0]));
    }
}

fn show(login: toolyard::Login, opens_a_browser: bool) {
    eprintln!("Open this address to sign in:\n");
    eprintln!("  {}\n", login.url);
    eprintln!(
        "If the browser is on another machine, it ends on a page that does not load. Paste that page's address here."
    );
    if opens_a_browser {
        open_browser(&login.url);
    }
    // A read of the terminal cannot be cancelled, so it gets a thread that nothing waits for.
    std::thread::spawn(move || {
        for line in std::io::stdin().lines().map_while(Result::ok) {
            if login.paste(&line) {
                return;
            } else if !line.trim().is_empty() {
                eprintln!("That is not the whole address at which this sign-in ended; it has a ? and then a code.");
            }
        }
    });
}

impl Login {
    pub async fn run(self, home: Home) -> Result<()> {
        let options = LoginOptions {
            client_id: self.client_id,
            client_secret_env: self.client_secret_env,
            client_credentials: self.client_credentials,
            scopes: self.scope,
            port: self.port,
            accept_read_only: self.accept_read_only,
        };
        let installer = installer(home)?;
        let info = installer
            .login(&self.name, options, |login| show(login, !self.no_browser))
            .await?;
        say!("Signed in to {}.", self.name);
        match &info.problem {
            Some(problem) => say!("\nAs it is now, {}", inert(problem)),
            None => {
                say!("\nTools");
                print_tools(&info)?;
            }
        }
        Ok(())
    }
}

impl Logout {
    pub async fn run(self, home: Home) -> Result<()> {
        let installer = installer(home)?;
        let name = &self.name;
        let ended = if self.all {
            installer.logout_all(name).await?
        } else {
            installer.logout(name, self.user.as_deref()).await?.into()
        };
        match ended {
            0 => eprintln!("There was no such sign-in to {name}."),
            1 => eprintln!("Signed out of {name}."),
            _ => eprintln!("Ended {ended} sign-ins to {name}."),
        }
        Ok(())
    }
}
