//! The record of what has been protected, with each build's source maps.

use toolyard_sdk::{Error, Result, data, serde_json, sql};

use crate::manifest::Manifest;
use crate::package::PACKAGE_JSON;
use crate::plan::Level;
use crate::workspace::{Folder, identity};

const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE builds (
        id TEXT PRIMARY KEY, workspace TEXT NOT NULL, path TEXT NOT NULL, output TEXT NOT NULL,
        name TEXT NOT NULL, version TEXT, level TEXT NOT NULL, applied_at TEXT NOT NULL, is_published BOOLEAN NOT NULL);
    CREATE INDEX builds_by_package ON builds (workspace, path, applied_at);
    CREATE TABLE parts (build TEXT NOT NULL REFERENCES builds (id) ON DELETE CASCADE, name TEXT NOT NULL, piece BIGINT NOT NULL,
        bytes {{bytes}} NOT NULL, PRIMARY KEY (build, name, piece));
"];
/// The name of the part that holds a build's manifest. No file has this name, and the other parts are source maps.
const MANIFEST: &str = "";
/// The host takes no larger value by default.
const PIECE_BYTES: usize = 8 << 20;
const ROWS_AT_ONCE: usize = 100;

#[data]
pub struct Build {
    pub id: String,
    pub path: String,
    pub output: String,
    pub name: String,
    pub version: Option<String>,
    pub level: Level,
    pub applied_at: String,
    is_published: bool,
}

pub fn migrate() -> Result<()> {
    sql::migrate("protect", &MIGRATIONS)
}

fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}

impl Build {
    pub fn new(plan: &crate::plan::Plan) -> Self {
        Self {
            id: hex::encode(sealing::random::<8>()),
            path: plan.folder.0.clone(),
            output: plan.output().0,
            name: plan.name().into(),
            version: plan.inventory.package["version"].as_str().map(Into::into),
            level: plan.options.level(),
            applied_at: now(),
            is_published: false,
        }
    }

    /// Stores the build before its folder appears, so that no output is ever without a record.
    pub fn store(&self, manifest: &Manifest, maps: &[(String, String)]) -> Result<()> {
        use sql::ToValue;
        let manifest = serde_json::to_string(manifest)?;
        let parts = maps
            .iter()
            .map(|(file, map)| (&**file, map))
            .chain([(MANIFEST, &manifest)]);
        let pieces: Vec<_> = parts
            .flat_map(|(name, text)| {
                text.as_bytes()
                    .chunks(PIECE_BYTES)
                    .enumerate()
                    .map(move |(piece, bytes)| (name, piece, bytes))
            })
            .collect();
        sql::transaction(|| {
            let level = serde_json::to_value(self.level)?;
            let row = (
                &self.id,
                identity()?,
                &self.path,
                &self.output,
                &self.name,
                &self.version,
                level.as_str(),
                &self.applied_at,
            );
            sql::execute("INSERT INTO builds VALUES ($1, $2, $3, $4, $5, $6, $7, $8, FALSE)", row)?;
            // Small maps go many to a statement, since each statement is a trip to the host.
            let runs = pieces.chunk_by(|a, b| a.2.len().max(b.2.len()) < PIECE_BYTES / ROWS_AT_ONCE);
            for rows in runs.flat_map(|run| run.chunks(ROWS_AT_ONCE)) {
                let places: Vec<String> = (0..rows.len())
                    .map(|row| format!("($1, ${}, ${}, ${})", 3 * row + 2, 3 * row + 3, 3 * row + 4))
                    .collect();
                let values = rows
                    .iter()
                    .flat_map(|(name, piece, bytes)| [name.to_value(), piece.to_value(), bytes.to_value()]);
                sql::execute(
                    &format!("INSERT INTO parts VALUES {}", places.join(", ")),
                    [self.id.to_value()].into_iter().chain(values).collect::<Vec<_>>(),
                )?;
            }
            Ok(())
        })
    }

    /// Makes this its package's newest build.
    pub fn publish(&self) -> Result<()> {
        sql::execute(
            "UPDATE builds SET is_published = TRUE, applied_at = $2 WHERE id = $1",
            (&self.id, now()),
        )
        .map(drop)
    }

    pub fn delete(&self) -> Result<()> {
        sql::execute("DELETE FROM builds WHERE id = $1", (&self.id,)).map(drop)
    }

    fn part(&self, name: &str) -> Result<Option<String>> {
        let pieces = sql::raw(
            "SELECT bytes FROM parts WHERE build = $1 AND name = $2 ORDER BY piece",
            (&self.id, name),
        )?
        .cells;
        let bytes: Vec<u8> = pieces
            .into_iter()
            .flat_map(|piece| {
                if let sql::Value::Blob(bytes) = piece {
                    bytes
                } else {
                    Vec::new()
                }
            })
            .collect();
        Ok(Some(String::from_utf8(bytes)?).filter(|text| !text.is_empty()))
    }

    pub fn manifest(&self) -> Result<Manifest> {
        Ok(serde_json::from_str(&self.part(MANIFEST)?.unwrap_or_default())?)
    }

    pub fn map(&self, file: &str) -> Result<Option<String>> {
        self.part(file)
    }

    pub fn folder(&self) -> Folder {
        Folder(self.output.clone())
    }

    /// Whether the folder's package.json says that it is this build.
    pub fn is_in_place(&self) -> bool {
        let package = self
            .folder()
            .read(PACKAGE_JSON)
            .ok()
            .and_then(|bytes| serde_json::from_slice::<serde_json::Value>(&bytes).ok());
        package.is_some_and(|package| package["protected"]["build"] == *self.id)
    }
}

/// This workspace's builds, newest first. An interrupted build counts only if its folder appeared.
pub fn all() -> Result<impl Iterator<Item = Build>> {
    let builds: Vec<Build> = sql::all(
        "SELECT * FROM builds WHERE workspace = $1 ORDER BY applied_at DESC",
        (identity()?,),
    )?;
    Ok(builds
        .into_iter()
        .filter(|build| build.is_published || build.is_in_place()))
}

/// The newest build of a package, or the one in an output folder.
pub fn find(folder: &Folder, version: Option<&str>) -> Result<Build> {
    let is_version =
        |build: &Build| version.is_none_or(|version| build.id == version || build.version.as_deref() == Some(version));
    let found = all()?.find(|build| (build.path == folder.0 || build.output == folder.0) && is_version(build));
    found.ok_or_else(|| match version {
        Some(version) => Error::not_found(format!(
            "`{}` has no protected build with the version or id {version}",
            folder.0
        )),
        None => Error::not_found(format!("`{}` has not been protected; plan and apply first", folder.0)),
    })
}
