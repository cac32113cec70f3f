mod arguments;
mod readable;

use std::io::{IsTerminal, stdout};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use arguments::Given;
use serde_json::Value;
use toolyard::{Caller, Home, RpcErrorKind};

use super::{LocalCaller, Selection};
use crate::print::say;

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  toolyard call create_posts fields.title=Hello
  toolyard call create_posts '{"fields":{"title":"Hello"}}'

name=value gives the type that the tool's schema asks for, and name:=JSON gives exactly that JSON."#)]
pub struct Args {
    /// The tool's name, as `toolyard tools` shows it
    tool: String,
    /// Its arguments: name=value pairs, one JSON object, or - to read that from stdin
    arguments: Vec<String>,
    /// Print the whole result as JSON, on a terminal too
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    caller: LocalCaller,
}

impl Args {
    pub async fn run(self, home: Home) -> Result<ExitCode> {
        let given = Given::read(&self.arguments)?;
        let stop = super::serve::stop_signal()?;
        let caller = Arc::new(self.caller.get().with_client("toolyard call"));
        let builder = self.selection.clone().builder(home.clone())?;
        let host = builder.only_for_tool(&self.tool).watch(false).build()?;
        let call = async {
            let arguments = given.into_json(&host, &caller, &self.tool).await?;
            anyhow::Ok(host.call_tool(&caller, &self.tool, &arguments).await)
        };
        let result = tokio::select! {
            result = call => Some(result),
            () = stop => None,
        };
        host.shutdown().await;
        let result = result.context("the call was interrupted; `toolyard receipts list` shows how far it came")??;
        let result = match result {
            Err(error) if error.kind == RpcErrorKind::UnknownName => bail!(self.explain_unknown(home, &caller).await?),
            result => result?,
        };
        let parsed: Value = serde_json::from_str(&result).unwrap_or_default();
        if self.json || !stdout().is_terminal() {
            say!("{result}");
        } else {
            readable::print(&parsed)?;
        }
        Ok(if parsed["isError"] == true {
            ExitCode::FAILURE
        } else {
            ExitCode::SUCCESS
        })
    }

    /// The call loaded only the plugins that could have that name, and the one that was meant may be any.
    async fn explain_unknown(self, home: Home, caller: &Caller) -> Result<String> {
        let host = self.selection.builder(home)?.watch(false).build()?;
        let nearest = host.nearest_tool(caller, &self.tool).await;
        host.shutdown().await;
        let hint = nearest
            .map(|name| format!("did you mean `{name}`? "))
            .unwrap_or_default();
        Ok(format!(
            "Unknown tool: {}; {hint}`toolyard tools` lists them",
            self.tool
        ))
    }
}
