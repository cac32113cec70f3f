use std::io::IsTerminal;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};

use anyhow::{Context, Result};
use tokio::net::{TcpListener, TcpSocket};
use toolyard::{Home, Host, HttpOptions, Storage};

use super::{LocalCaller, Selection};

#[derive(clap::Args)]
#[command(after_help = "\
Environment:
  MCP_ALLOWED_ORIGINS  more origins whose pages may call, comma-separated
  MCP_ENABLED=0        turn /mcp off")]
pub struct Args {
    /// Serve /mcp at this address, such as 127.0.0.1:8080, instead of on stdio
    #[arg(long, value_name = "ADDR", value_parser = parse_address, conflicts_with = "admin")]
    http: Option<SocketAddr>,
    /// Let every HTTP caller in without a key; on loopback only
    #[arg(long, requires = "http")]
    no_auth: bool,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    caller: LocalCaller,
}

pub fn parse_address(text: &str) -> Result<SocketAddr> {
    if let Ok(port) = text.trim_start_matches(':').parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let resolved = text
        .to_socket_addrs()
        .ok()
        .and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    resolved.context("give an address and a port, such as 127.0.0.1:8080")
}

impl Args {
    pub async fn run(self, home: Home) -> Result<()> {
        raise_descriptor_limit();
        let stop = stop_signal()?;
        let host = self.selection.builder(home.clone())?.build()?;
        let served = match self.http {
            Some(address) => serve_http(&host, &home, address, self.no_auth, stop).await,
            None => {
                if std::io::stdin().is_terminal() {
                    tracing::info!(
                        "reading MCP messages on stdin; `toolyard config <client>` shows how to connect a client"
                    );
                }
                host.serve_stdio(self.caller.get(), stop)
                    .await
                    .context("stdin could not be read")
            }
        };
        host.shutdown().await;
        served
    }
}

async fn serve_http(
    host: &Host,
    home: &Home,
    address: SocketAddr,
    no_auth: bool,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let variable = |name| std::env::var(name).unwrap_or_default().trim().to_lowercase();
    let is_off = ["0", "false", "no", "off"].contains(&variable("MCP_ENABLED").as_str());
    let options = HttpOptions::default()
        .listening_on(address)
        .no_auth(no_auth)
        .mcp(!is_off)
        .dashboard(true);
    let options = variable("MCP_ALLOWED_ORIGINS")
        .split(',')
        .filter(|origin| !origin.trim().is_empty())
        .try_fold(options, HttpOptions::allow_origin);
    let service = host.http_service(options.context("MCP_ALLOWED_ORIGINS")?)?;
    let listener = listen(address).with_context(|| format!("cannot listen on {address}"))?;
    tracing::info!(
        "listening on {}://{}{}",
        service.scheme(),
        listener.local_addr()?,
        if is_off { ", with /mcp turned off" } else { "/mcp" }
    );
    let is_in_cluster = host.storage().is_some_and(Storage::is_in_cluster);
    if !no_auth && !is_in_cluster && !home.path().join("keys.json").exists() {
        tracing::info!("there are no keys yet; make one with `toolyard key create NAME`");
    }
    service.serve(listener, stop).await;
    Ok(())
}

/// With the usual backlog of 128, a burst of clients would wait a second for their SYNs to be resent.
pub fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// Resolves at the first SIGTERM, Ctrl-C or SIGHUP. A second SIGTERM or Ctrl-C ends the process at once.
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let (mut terminate, mut interrupt) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?)
    };
    #[cfg(windows)]
    let (mut terminate, mut interrupt) = (tokio::signal::windows::ctrl_close()?, tokio::signal::windows::ctrl_c()?);
    let hangup = hangup()?;
    let (stop, stopped) = tokio::sync::oneshot::channel();
    tokio::spawn(async move {
        let mut stop = Some(stop);
        loop {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            let Some(stop) = stop.take() else {
                std::process::exit(130)
            };
            _ = stop.send(());
        }
    });
    Ok(async {
        tokio::select! {
            _ = stopped => {}
            () = hangup => {}
        }
    })
}

/// Resolves when the terminal goes away, unless `nohup` has said to ignore that.
#[cfg(unix)]
fn hangup() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills in the present one.
    let is_ignored = unsafe {
        let mut present: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut present) == 0 && present.sa_sigaction == libc::SIG_IGN
    };
    let signal = if is_ignored {
        None
    } else {
        Some(signal(SignalKind::hangup())?)
    };
    Ok(async {
        match signal {
            Some(mut signal) => {
                signal.recv().await;
            }
            None => std::future::pending().await,
        }
    })
}

#[cfg(not(unix))]
fn hangup() -> Result<impl Future<Output = ()>> {
    Ok(std::future::pending())
}

/// The usual soft limit of 1,024 is fewer than the connections and plugins that we can serve.
fn raise_descriptor_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        let wanted = limit.maximum.unwrap_or(u64::MAX).min(65_536);
        _ = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: limit.current.map(|current| current.max(wanted)),
                ..limit
            },
        );
    }
}
