use std::path::PathBuf;

use anyhow::Result;

use crate::project::{Language, Project};

#[derive(clap::Args)]
pub struct Args {
    /// The folder to make, whose name is the plugin's
    dir: PathBuf,
    /// The language
    #[arg(long, ignore_case = true, default_value = "rust")]
    lang: Language,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let project = Project::create(&self.dir, self.lang)?;
        let folder = self.dir.to_string_lossy();
        eprintln!(
            "Made {folder}. Next:\n\n  toolyard build {}",
            shlex::try_quote(&folder)?
        );
        eprintln!(r#"  toolyard call {}-greet '{{"name":"Ada"}}'"#, project.name);
        Ok(())
    }
}
