//! The baseline: an unsandboxed echo server on the official Rust SDK, with no keys and no journal.
//!
//! With a port, it serves stateless HTTP with JSON answers. Without one, stdio.

use axum::serve::ListenerExt;
use rmcp::handler::server::router::tool::ToolRouter;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ServerHandler, ServiceExt, schemars, tool, tool_handler, tool_router};
use std::sync::Arc;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Arguments {
    text: String,
}

/// The router is shared, because stateless HTTP makes a handler for every request.
#[derive(Clone)]
struct Echo(Arc<ToolRouter<Self>>);

#[tool_router]
impl Echo {
    /// Returns the text that it is given.
    #[tool(name = "echo-echo")]
    fn echo(&self, Parameters(Arguments { text }): Parameters<Arguments>) -> String {
        text
    }
}

#[tool_handler(router = self.0)]
impl ServerHandler for Echo {}

async fn serve() -> Result<(), Box<dyn std::error::Error>> {
    let echo = Echo(Arc::new(Echo::tool_router()));
    let Some(port) = std::env::args().nth(1) else {
        echo.serve(rmcp::transport::stdio()).await?.waiting().await?;
        return Ok(());
    };
    let mut config = StreamableHttpServerConfig::default();
    config.legacy_session_mode = false;
    config.json_response = true;
    config.max_request_body_bytes = 16 << 20;
    let service = StreamableHttpService::new(
        move || Ok(echo.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    );
    let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{port}"))
        .await?
        .tap_io(|stream| _ = stream.set_nodelay(true));
    Ok(axum::serve(listener, axum::Router::new().route_service("/mcp", service)).await?)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // The same choice of runtime as `toolyard serve` makes.
    match std::thread::available_parallelism()?.get() {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    }
    .enable_all()
    .build()?
    .block_on(serve())
}
