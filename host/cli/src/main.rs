//! The `toolyard` command: argument parsing and printing, on the library's public API.

mod commands;
mod explain;
mod logging;
mod print;
mod progress;
mod project;
mod prompt;
mod time;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};
use commands::{
    approve, backup, build, call, client_config, dashboard, db, doctor, grant, import, inspect, install, key, login,
    logs, new, plugins, receipts, secret, serve, tools, update,
};
use toolyard::Home;
use tracing::Level;

/// An MCP host whose tools are sandboxed WebAssembly components.
#[derive(Parser)]
#[command(name = "toolyard", version, after_help = AFTER_HELP)]
struct Cli {
    /// The folder with toolyard.toml, plugins/, keys and data [default: $TOOLYARD_HOME, or your per-user data folder]
    #[arg(long, global = true, value_name = "DIR", help_heading = "Global options")]
    home: Option<PathBuf>,
    /// How much to log: error, warn, info or debug [default: info for serve, otherwise warn]
    #[arg(
        long,
        global = true,
        env = "TOOLYARD_LOG",
        value_name = "LEVEL",
        help_heading = "Global options"
    )]
    log_level: Option<Level>,
    /// How to write the log on stderr
    #[arg(
        long,
        global = true,
        env = "TOOLYARD_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true,
        help_heading = "Global options"
    )]
    log_format: logging::Format,
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "\
Start here:
  toolyard plugins               what is installed, and what it costs a conversation
  toolyard tools                 what is served, and where to drop a .wasm file
  toolyard call list_posts       call a tool with no client
  toolyard config claude-code    the entry to paste into a client
  toolyard import claude-code    move the servers that it has behind Toolyard
  toolyard new hello --lang js   start a plugin of your own";

#[derive(Subcommand)]
enum Command {
    /// Serve MCP on stdio, or over HTTP
    Serve(serve::Args),
    /// List the plugins, with their states, tools and cost
    Plugins(plugins::List),
    /// Switch a plugin on
    Enable(plugins::Switch),
    /// Switch a plugin off, keeping its grants and data
    Disable(plugins::Switch),
    /// List the tools
    Tools(tools::Args),
    /// Call a tool and print its result, as JSON unless on a terminal; exits 1 if it fails
    Call(call::Args),
    /// Approve or refuse the calls that wait for the operator
    Approve(approve::Args),
    /// Print the entry that connects an MCP client
    Config(client_config::Args),
    /// Show a plugin's tools, imports, wants, grants and digest
    Inspect(inspect::Args),
    /// Install a plugin from npm, PyPI, an OCI registry or a file, pinned and with no grants
    Install(install::Install),
    /// Move a client's MCP servers behind Toolyard
    Import(import::Args),
    /// Move installed plugins along their sources; exits 1 if one is held or fails
    Update(update::Args),
    /// Take a plugin away, keeping its data
    Remove(install::Remove),
    /// Sign in to a remote server
    Login(login::Login),
    /// End a sign-in to a remote server
    Logout(login::Logout),
    /// Publish a plugin to an OCI registry
    Push(install::Push),
    /// Let a plugin reach a folder, a host or a database
    Grant(grant::Args),
    /// Store the credentials that the host adds to a plugin's requests
    #[command(subcommand)]
    Secret(secret::Command),
    /// Create, list and revoke the keys that HTTP callers need
    #[command(subcommand)]
    Key(key::Command),
    /// Read, verify and prove the journal of calls
    #[command(subcommand)]
    Receipts(receipts::Command),
    /// Start a plugin, in Rust, Python, JavaScript or C
    New(new::Args),
    /// Build a plugin into the home, where a running host picks it up
    Build(build::Args),
    /// Show the log that is kept in the home
    Logs(logs::Args),
    /// Print a link that signs a browser in to the dashboard, and serve it if no host does
    Dashboard(dashboard::Args),
    /// Report what is unsafe or broken, with fixes; exits 1 if there is an error
    Doctor(doctor::Args),
    /// Set up PostgreSQL for a cluster, and copy a home's data there
    #[command(subcommand)]
    Db(db::Command),
    /// Copy the home, even while it is in use
    Backup(backup::Backup),
    /// Put a backup in the home's place, keeping what was revoked since
    Restore(backup::Restore),
    /// Print the script that completes commands in a shell
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    if std::env::args_os()
        .nth(1)
        .is_some_and(|first| first == commands::COMPILE)
    {
        toolyard::Compiler::run();
    }
    // SAFETY: no other thread has started.
    unsafe { toolyard::meter_sqlite_memory() };
    // By default glibc keeps eight heaps for each core, and a burst of threads leaves freed memory in all of them.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` takes two numbers, and no other thread has started.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, cores().try_into().unwrap_or(8))
    };
    run(Cli::parse()).unwrap_or_else(|error| {
        let is_closed_pipe = error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe);
        if is_closed_pipe {
            return ExitCode::SUCCESS;
        }
        eprintln!("error: {}", print::inert(&explain::explain(&error)));
        ExitCode::FAILURE
    })
}

fn run(cli: Cli) -> Result<ExitCode> {
    // Never the current folder: clients start us inside projects that nobody has vetted.
    let from_environment = std::env::var_os("TOOLYARD_HOME")
        .filter(|path| !path.is_empty())
        .map(PathBuf::from);
    let default_home = || from_environment.or_else(|| dirs::data_dir().map(|folder| folder.join("toolyard")));
    let home = Home::new(
        cli.home
            .or_else(default_home)
            .context("this system has no per-user folder; pass --home")?,
    )?;
    let usual_level = if matches!(cli.command, Command::Serve(_)) {
        Level::INFO
    } else if matches!(cli.command, Command::Import(_)) {
        // It reports each server's troubles itself.
        Level::ERROR
    } else {
        Level::WARN
    };
    let _logging = logging::start(&home, cli.log_level.unwrap_or(usual_level), cli.log_format)?;
    match cli.command {
        Command::Call(args) => return block_on(args.run(home)),
        Command::Doctor(args) => return block_on(args.run(home)),
        Command::Update(args) => return block_on(args.run(home)),
        Command::Receipts(command) => return block_on_alone(command.run(&home)),
        Command::Serve(args) => block_on(args.run(home)),
        Command::Plugins(args) => block_on(args.run(home)),
        Command::Enable(args) => block_on_alone(args.run(home, true)),
        Command::Disable(args) => block_on_alone(args.run(home, false)),
        Command::Approve(args) => block_on_alone(args.run(&home)),
        Command::Tools(args) => block_on(args.run(home)),
        Command::Inspect(args) => block_on(args.run(home)),
        Command::Build(args) => block_on(args.run(home)),
        Command::Dashboard(args) => block_on(args.run(home)),
        Command::Install(args) => block_on(args.run(home)),
        Command::Import(args) => block_on(args.run(home)),
        Command::Remove(args) => block_on(args.run(home)),
        Command::Login(args) => block_on(args.run(home)),
        Command::Logout(args) => block_on(args.run(home)),
        Command::Push(args) => block_on(args.run(home)),
        Command::Db(command) => block_on(command.run(home)),
        Command::Backup(args) => block_on_alone(args.run(&home)),
        Command::Restore(args) => block_on_alone(args.run(&home)),
        Command::Completions { shell } => print_completions(shell),
        Command::New(args) => args.run(),
        Command::Config(args) => block_on(args.run(home)),
        Command::Grant(args) => block_on_alone(args.run(&home)),
        Command::Secret(command) => block_on_alone(command.run(&home)),
        Command::Key(command @ key::Command::Create { .. }) => block_on(command.run(&home)),
        Command::Key(command) => block_on_alone(command.run(&home)),
        Command::Logs(args) => args.run(&home),
    }
    .map(|()| ExitCode::SUCCESS)
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "toolyard", &mut script);
    Ok(std::io::Write::write_all(&mut std::io::stdout(), &script)?)
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    // On one core, work stealing is all cost.
    let mut builder = match cores() {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let runtime = builder.enable_all().thread_stack_size(8 << 20).build()?;
    let result = runtime.block_on(work);
    // The process should exit without waiting for a plugin that is still compiling.
    runtime.shutdown_background();
    result
}

/// Runs a command that starts no host, on this one thread.
fn block_on_alone<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(toolyard::in_place(work))
}
