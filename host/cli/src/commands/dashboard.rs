use std::net::SocketAddr;

use anyhow::{Context, Result};
use toolyard::{Home, HttpOptions, dashboard_link, running_dashboard};

use super::Selection;
use super::serve::{listen, parse_address, stop_signal};
use crate::print::say;

#[derive(clap::Args)]
pub struct Args {
    /// Serve it at this address, even if a host is running [default: that host's, or else a free port on 127.0.0.1]
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    http: Option<SocketAddr>,
    #[command(flatten)]
    selection: Selection,
}

impl Args {
    pub async fn run(self, home: Home) -> Result<()> {
        if let Some(site) = running_dashboard(&home)
            && self.http.is_none()
        {
            say!("{}", dashboard_link(&home, &site)?);
            eprintln!("Open this link to sign in. It works once, within five minutes.");
            return Ok(());
        }
        let stop = stop_signal()?;
        let address = match self.http {
            Some(address) => address,
            None => parse_address("0")?,
        };
        let host = self.selection.builder(home.clone())?.build()?;
        let service = host.http_service(HttpOptions::default().listening_on(address).dashboard_only())?;
        let listener = listen(address).with_context(|| format!("cannot listen on {address}"))?;
        say!("{}", dashboard_link(&home, &service.local_url(listener.local_addr()?))?);
        eprintln!("Open this link to sign in. It works once, within five minutes. Ctrl-C stops the dashboard.");
        service.serve(listener, stop).await;
        host.shutdown().await;
        Ok(())
    }
}
