//! Moving a client's servers behind Toolyard.

mod apps;
mod candidate;
mod code;
mod command;
mod file;
mod moving;
mod variables;

use std::path::{Path, PathBuf};

pub use apps::ClientApp;
pub use candidate::Candidate;
use file::{ConfigText, Entry};
use jiff::Timestamp;
pub use moving::Moved;
use toolyard_disk as disk;
use toolyard_disk::AtPath;

use crate::error::Error;
use crate::home::{Home, absolute};
use crate::install::Installer;
use crate::token::short_digest;

/// One config file of an MCP client.
///
/// ```no_run
/// # async fn import(installer: toolyard::Installer, toolyard: &std::path::Path) -> Result<(), toolyard::Error> {
/// let config = toolyard::ClientConfig::read(".mcp.json")?;
/// let candidates = installer.plan_import(&config)?;
/// for moved in installer.import(&config, candidates, toolyard).await? {
///     println!("{}: {}", moved.name, moved.outcome.is_ok());
/// }
/// # Ok(()) }
/// ```
pub struct ClientConfig {
    path: PathBuf,
    app: Option<ClientApp>,
    entries: Vec<Entry>,
}

/// It leaves out the entries, which hold credentials.
impl std::fmt::Debug for ClientConfig {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_struct("ClientConfig")
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}

impl ClientConfig {
    /// Reads the file, and tells from its name and place which client it belongs to.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = absolute(path.as_ref())?;
        Ok(Self {
            entries: ConfigText::read(&path)?.entries()?,
            app: ClientApp::owning(&path),
            path,
        })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether it belongs to a project, whose other members may use it on their own machines.
    pub fn is_a_projects(&self) -> bool {
        apps::project_of(&self.path).is_some()
    }

    /// The folder that keeps this file's backups.
    fn backups(&self, home: &Home) -> PathBuf {
        let name = short_digest(disk::real_path(&self.path).as_os_str().as_encoded_bytes(), 16);
        home.imports().join(name)
    }
}

impl Installer {
    /// What would become of each server in a client's config. This changes nothing, and fetches nothing.
    pub fn plan_import(&self, config: &ClientConfig) -> Result<Vec<Candidate>, Error> {
        Ok(config
            .entries
            .iter()
            .map(|entry| Candidate::new(entry, config))
            .collect())
    }

    /// Moves each candidate that loads and whose grants are settled, and has the client start `program` for it.
    ///
    /// The client's file is backed up in the home first. Every other entry stays as it is.
    pub async fn import(
        &self,
        config: &ClientConfig,
        candidates: Vec<Candidate>,
        program: &Path,
    ) -> Result<Vec<Moved>, Error> {
        let _lock = self.lock_installs().await?;
        let mut outcomes = Vec::new();
        let mut replacements = Vec::new();
        for mut candidate in candidates {
            let outcome = self.move_server(&mut candidate).await;
            if let Ok(info) = &outcome {
                let home = self.storage.home.path().to_string_lossy();
                let arguments = ["serve", "--home", &home, "--only", &info.name];
                replacements.push((candidate.rewritten(program, &arguments), candidate.entry));
            }
            outcomes.push(Moved {
                name: candidate.name,
                outcome,
            });
        }
        if replacements.is_empty() {
            return Ok(outcomes);
        }
        // Installing takes a while, and a client that is open writes to its file all the time.
        let mut text = ConfigText::read(&config.path)?;
        let now = text.entries()?;
        if let Some((_, changed)) = replacements.iter().find(|(_, entry)| !now.contains(entry)) {
            let problem = format!(
                "`{}` was changed in {} meanwhile; run this again",
                changed.name(),
                config.path.display()
            );
            return Err(Error::Conflict(problem));
        }
        let stamp = Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ");
        let backup = config.backups(&self.storage.home).join(format!(
            "{stamp}-{}",
            config.path.file_name().unwrap_or_default().display()
        ));
        disk::replace(&backup, text.bytes()).at(&backup)?;
        for (new, entry) in &replacements {
            text.replace(entry, new)?;
        }
        text.save()?;
        Ok(outcomes)
    }

    /// Gives each server that was moved its old entry back, and returns their names. Their plugins stay in the home.
    pub fn undo_import(&self, config: &ClientConfig) -> Result<Vec<String>, Error> {
        let mut backups: Vec<PathBuf> = disk::entries(config.backups(&self.storage.home))
            .map(|file| file.path())
            .collect();
        backups.sort();
        let mut text = ConfigText::read(&config.path)?;
        let mut moved: Vec<Entry> = text.entries()?.into_iter().filter(Entry::starts_toolyard).collect();
        let mut restored = Vec::new();
        for backup in backups.iter().rev() {
            let before = ConfigText::read(backup)?;
            let mut old = before.entries()?;
            old.retain(|old| !old.starts_toolyard());
            let theirs: Vec<Entry> = moved
                .extract_if(.., |entry| old.iter().any(|old| old.keys == entry.keys))
                .collect();
            if !text.revert_to(&before, &theirs)? {
                for entry in &theirs {
                    text.restore(entry, &before)?;
                }
            }
            restored.extend(theirs.iter().map(|entry| entry.name().to_owned()));
        }
        if !restored.is_empty() {
            text.save()?;
            // The copies hold tokens, and are of no more use.
            let folder = config.backups(&self.storage.home);
            disk::remove_tree(&folder).at(&folder)?;
        }
        Ok(restored)
    }
}
