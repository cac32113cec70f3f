use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use toolyard::{Home, Severity};

use super::Selection;
use crate::print::{inert, say};

#[derive(clap::Args)]
pub struct Args {
    /// Print the findings as a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: Selection,
}

impl Args {
    pub async fn run(self, home: Home) -> Result<ExitCode> {
        let host = self.selection.builder(home)?.watch(false).build()?;
        let findings = host.security_check().await;
        host.shutdown().await;
        let findings = findings?;
        if self.json {
            say!("{:#}", json!(findings));
        } else if findings.is_empty() {
            say!("Nothing is amiss.");
        } else {
            for finding in &findings {
                let severity = format!("{:?}:", finding.severity).to_lowercase();
                say!(
                    "{severity:8} {}\n    fix: {}",
                    inert(&finding.message),
                    inert(&finding.fix)
                );
            }
        }
        Ok(if findings.iter().any(|finding| finding.severity == Severity::Error) {
            ExitCode::FAILURE
        } else {
            ExitCode::SUCCESS
        })
    }
}
