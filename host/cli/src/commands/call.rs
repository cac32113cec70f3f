use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use toolyard::{Home, RpcErrorKind};

use super::{LocalCaller, Selection};
use crate::print::say;

#[derive(clap::Args)]
#[command(after_help = r#"Example:
  toolyard call create_posts '{"fields":{"title":"Hello"}}'"#)]
pub struct Args {
    /// The tool's name, as `toolyard tools` shows it
    tool: String,
    /// Its arguments as a JSON object, or - to read them from stdin
    #[arg(default_value = "{}")]
    json: String,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    caller: LocalCaller,
}

impl Args {
    pub async fn run(self, home: Home) -> Result<ExitCode> {
        let arguments = if self.json == "-" {
            std::io::read_to_string(std::io::stdin()).context("stdin could not be read")?
        } else {
            self.json
        };
        let stop = super::serve::stop_signal()?;
        let caller = Arc::new(self.caller.get());
        let host = self
            .selection
            .builder(home)?
            .only_for_tool(&self.tool)
            .watch(false)
            .build()?;
        let result = tokio::select! {
            result = host.call_tool(&caller, &self.tool, arguments.trim_start_matches('\u{feff}')) => Some(result),
            () = stop => None,
        };
        host.shutdown().await;
        let result = result.context("the call was interrupted; `toolyard receipts list` shows how far it came")?;
        let result = match result {
            Err(error) if error.kind == RpcErrorKind::UnknownName => bail!("{error}; `toolyard tools` lists them"),
            result => result?,
        };
        say!("{result}");
        let is_error = serde_json::from_str::<serde_json::Value>(&result).is_ok_and(|result| result["isError"] == true);
        Ok(if is_error { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}
