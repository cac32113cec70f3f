//! The network and a secret. The plugin never sees the token; the host adds it to each request:
//!
//! ```text
//! toolyard grant github net api.github.com
//! toolyard secret set github token --to api.github.com
//! ```

use toolyard_sdk::{Result, Wants, config, data, http, log, tool};

#[data]
struct Config {
    /// For GitHub Enterprise.
    api_url: Option<String>,
}

#[data]
struct Issue {
    number: u64,
    title: String,
    html_url: String,
}

#[data]
struct Issues {
    issues: Vec<Issue>,
}

/// Lists a repository's open issues and pull requests, newest first.
#[tool(read_only)]
fn open_issues(
    /// Such as `rust-lang/rust`.
    #[schemars(regex(pattern = r"^[A-Za-z0-9-]+/[A-Za-z0-9_.-]+$"))]
    repository: &str,
) -> Result<Issues> {
    let api = config::<Config>()?.api_url.unwrap_or("https://api.github.com".into());
    let issues: Vec<Issue> = http::get(&format!("{api}/repos/{repository}/issues"))
        .query("state", "open")
        .send()?
        .ok()?
        .json()?;
    log::info(format_args!("fetched {} issues", issues.len()));
    Ok(Issues { issues })
}

toolyard_sdk::plugin! {
    tools: [open_issues],
    wants: Wants::new().net("api.github.com").secret("token"),
}
