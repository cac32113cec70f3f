//! Stores, licences, donations and feedback for an independent developer.
//!
//! `rules` holds the business rules, once. `api` puts them behind REST, and `tools` are adapters
//! onto that API, whether it runs here or on another host.

mod api;
mod field;
mod rules;
mod tools;

use toolyard_sdk::{DynamicTools, Result, Wants, data};

#[data]
#[serde(deny_unknown_fields)]
struct Config {
    /// Another host's `/plugins/commerce`, to use in place of this plugin's own database.
    api_url: Option<String>,
}

fn backend() -> Result<Option<String>> {
    Ok(toolyard_sdk::config::<Config>()?
        .api_url
        .map(|url| url.trim_end_matches('/').to_owned()))
}

fn init() -> Result<()> {
    match backend()? {
        Some(url) => toolyard_sdk::http::Url::parse(&url)
            .map(drop)
            .map_err(|error| format!("`config.api_url` is not a URL: {error}").into()),
        None => rules::migrate(),
    }
}

toolyard_sdk::plugin! {
    dynamic_tools: DynamicTools { list: tools::list, call: tools::call },
    routes: api::route,
    init: init,
    wants: Wants::new().sql(),
}
