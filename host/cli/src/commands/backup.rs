use std::path::PathBuf;

use anyhow::Result;
use toolyard::Home;

use crate::print::{inert, say};

#[derive(clap::Args)]
pub struct Backup {
    /// A new folder, outside the home
    dir: PathBuf,
}

#[derive(clap::Args)]
pub struct Restore {
    /// A folder that `toolyard backup` made
    dir: PathBuf,
}

impl Backup {
    pub async fn run(self, home: &Home) -> Result<()> {
        let left_out = toolyard::back_up(home, &self.dir).await?;
        eprintln!(
            "Copied to {}, which `toolyard restore` puts back. It holds the home's secrets too.",
            self.dir.display()
        );
        for database in left_out {
            eprintln!("Left out: {}: {}", database.plugin, inert(&database.database));
        }
        Ok(())
    }
}

impl Restore {
    pub async fn run(self, home: &Home) -> Result<()> {
        let restored = toolyard::restore(home, &self.dir).await?;
        say!("Restored {} from {}", home.path().display(), self.dir.display());
        for kept in &restored.kept {
            say!("Kept: {}", inert(kept));
        }
        for warning in &restored.warnings {
            say!("Warning: {}", inert(warning));
        }
        if let Some(folder) = restored.replaced {
            say!(
                "What was there before is in {}; delete it when you no longer need it.",
                folder.display()
            );
        }
        Ok(())
    }
}
