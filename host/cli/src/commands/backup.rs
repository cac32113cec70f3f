use std::path::PathBuf;

use anyhow::Result;
use toolyard::Home;

#[derive(clap::Args)]
pub struct Args {
    /// A new folder, outside the home
    dir: PathBuf,
}

impl Args {
    pub fn run(self, home: &Home) -> Result<()> {
        home.back_up(&self.dir)?;
        eprintln!("Copied to {}, which works as a home. It holds the home's secrets too.", self.dir.display());
        Ok(())
    }
}
