use std::collections::HashSet;
use std::io::{IsTerminal, stdin, stdout};
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use toolyard::{Approvals, Error, Home, Storage, WaitingCall};

use crate::print::{inert, inert_lines, say};
use crate::prompt::ask_whether;

const PAUSE: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
#[command(after_help = "Calls wait for this under `approval = \"operator\"` in toolyard.toml.")]
pub struct Args {
    /// Go on asking as calls come
    #[arg(long, short)]
    follow: bool,
}

impl Args {
    pub async fn run(self, home: &Home) -> Result<()> {
        // An agent that can run commands must not be able to approve its own calls by accident.
        ensure!(
            stdin().is_terminal() && stdout().is_terminal(),
            "approving needs a person at a terminal, or the dashboard"
        );
        let approvals = Approvals::of(&Storage::open(home)?);
        let mut asked = HashSet::new();
        if self.follow {
            say!("Waiting for calls; Ctrl-C stops.");
        }
        loop {
            let waiting = approvals.list().await?;
            match waiting.into_iter().find(|call| asked.insert(call.request_id.clone())) {
                Some(call) => decide(&approvals, &call).await?,
                None if self.follow => tokio::time::sleep(PAUSE).await,
                None => break,
            }
        }
        if asked.is_empty() {
            say!("No call is waiting. With --follow, this waits for one.");
        }
        Ok(())
    }
}

async fn decide(approvals: &Approvals, call: &WaitingCall) -> Result<()> {
    let mut heading = format!(
        "{} wants to call {}",
        call.caller.as_deref().unwrap_or("An anonymous caller"),
        call.tool
    );
    if let Some(client) = &call.client {
        heading += &format!(", through {client:?}");
    }
    if let Some(address) = call.address {
        heading += &format!(", from {address}");
    }
    say!("\n{}\n\n{}\n", inert(&heading), inert_lines(&call.arguments));
    // What was typed before this call was shown is no answer to it.
    #[cfg(unix)]
    rustix::termios::tcflush(stdin(), rustix::termios::QueueSelector::IFlush)?;
    let seconds = Timestamp::now().duration_until(call.expires).as_secs().max(0);
    let question = format!(
        "Allow this one call to {}? It waits {seconds} s more. [y/n, or Enter to skip]",
        call.tool
    );
    let Some(is_approved) = ask_whether(&question)? else {
        return Ok(());
    };
    match approvals.decide(&call.request_id, is_approved).await {
        Ok(()) => say!("{}", if is_approved { "Approved." } else { "Refused." }),
        Err(Error::NotFound(why)) => say!("Nothing was done, because {why}."),
        Err(error) => return Err(error.into()),
    }
    Ok(())
}
