use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use toolyard::Home;

use crate::explain::explain;
use crate::print::inert;
use crate::project::{Project, WarmBuild};

const WATCH_PAUSE: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Args {
    /// The plugin's project
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Build again whenever a file is saved
    #[arg(long)]
    watch: bool,
}

impl Args {
    pub async fn run(self, home: Home) -> Result<()> {
        let project = Project::open(&self.dir)?;
        if !self.watch {
            return build(&project, &home, None).await;
        }
        let mut warm = None;
        loop {
            // The fingerprint is taken first, so that a save during the build starts another build.
            let built = project.fingerprint();
            if let Err(error) = build(&project, &home, warm).await {
                eprintln!("error: {}", inert(&explain(&error)));
            }
            warm = project.warm_up();
            eprintln!("Watching for changes; Ctrl-C stops.");
            while project.fingerprint() == built {
                tokio::time::sleep(WATCH_PAUSE).await;
            }
        }
    }
}

async fn build(project: &Project, home: &Home, warm: Option<WarmBuild>) -> Result<()> {
    let wasm = project.build(warm)?;
    eprintln!(
        "Checking the component, and compiling it ahead of time ({:.1} MB)",
        wasm.len() as f64 / 1e6
    );
    let info = toolyard::add_plugin(home, &project.name, wasm, Some(super::compiler()?)).await?;
    let tools: Vec<&str> = info.tools.iter().map(|tool| &*tool.name).collect();
    eprintln!(
        "Built {}{}{}",
        info.source,
        if tools.is_empty() { "" } else { ", with " },
        tools.join(", ")
    );
    if let Some(problem) = &info.problem {
        eprintln!("With the grants and the config that it has now, {}", inert(problem));
    } else if !info.wants.is_empty() {
        eprintln!(
            "`toolyard inspect {}` shows what it wants beside what it has.",
            project.name
        );
    }
    Ok(())
}
