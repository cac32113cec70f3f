//! A to-do application whose users' agents get tools over its `todos` table, each seeing their own rows.
//!
//! Run it with `cargo run --release -p axum-app -- DATABASE PORT`.

mod accounts;

use accounts::Accounts;
use anyhow::{Context, Result};
use axum::Router;
use axum::routing::post;
use schemars::JsonSchema;
use serde::Deserialize;
use toolyard::{Caller, Grant, Host, HttpOptions, NativeTool, Plugin, Scope};

/// The sandboxed plugin could read the whole database, so it is told which table to serve.
const SETTINGS: &str = r#"
prefix = ""
config = { tables = ["todos"], collections.todos.owner = "user_id" }
"#;

#[derive(Deserialize, JsonSchema)]
struct Rename {
    /// What to call the user from now on.
    name: String,
}

#[tokio::main]
async fn main() -> Result<()> {
    let argument = |index| std::env::args().nth(index).context("usage: axum-app DATABASE PORT");
    let (database, port) = (argument(1)?, argument(2)?);
    let accounts = Accounts::open(&database)?;

    let collections = toolyard_bundled::ALL
        .iter()
        .find(|plugin| plugin.name == "collections")
        .context("it is bundled")?;
    let for_tool = accounts.clone();
    let rename = NativeTool::new("rename", "Changes your display name.", move |call, Rename { name }| {
        std::future::ready(
            for_tool
                .rename(call.caller.id(), &name)
                .map_err(|error| toolyard::Failure::new("NOT_SAVED", error.to_string())),
        )
    });
    let host = Host::builder()
        .plugin(Plugin::new("todos", collections.wasm)?.settings(SETTINGS)?)
        .grant("todos", Grant::Sql(Some(database.into())))
        .plugin(Plugin::native("account", [rename])?)
        .on_receipt(|receipt| {
            println!(
                "{} {} {:?} {:?}",
                receipt.request_id, receipt.tool, receipt.caller, receipt.ok
            )
        })
        .build()?;

    let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{port}")).await?;
    let sessions = accounts.clone();
    let options = HttpOptions::default()
        .listening_on(listener.local_addr()?)
        .authenticator(move |request| {
            std::future::ready(
                sessions
                    .user_of(&request.headers)
                    .map(|id| Caller::user(&id, Scope::all())),
            )
        });
    let app = Router::new()
        .route("/sign-up", post(accounts::sign_up))
        .route_service("/mcp", host.http_service(options)?)
        .with_state(accounts);

    println!("listening on http://{}", listener.local_addr()?);
    axum::serve(listener, app)
        .with_graceful_shutdown(async { _ = tokio::signal::ctrl_c().await })
        .await?;
    host.shutdown().await;
    Ok(())
}
