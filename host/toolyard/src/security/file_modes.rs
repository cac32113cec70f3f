//! Which of the home's files other users can read or change.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use toolyard_disk as disk;
use toolyard_store::Document;

use super::Check;
use super::Severity::{Error, Warning};
use crate::config::{Config, ConfigFile, holds_a_password};

impl Check<'_> {
    pub(super) fn file_modes(&mut self) {
        let home = self.home;
        let inside = |folder| disk::entries(folder).map(|entry| entry.path());

        let mut private = vec![
            home.document(Document::Keys),
            home.data(),
            home.document(Document::SigningKey),
            home.secrets(),
        ];
        private.extend(inside(home.secrets()));
        if ConfigFile::of(home).text().is_ok_and(|text| holds_a_password(&text)) {
            private.push(home.config_file());
        }
        for path in &private {
            self.file_mode(path, 0o077, "read", "go-rwx");
        }

        let mut trusted = vec![home.path().to_owned(), home.config_file(), home.plugins(), home.cache()];
        trusted.extend(inside(home.plugins()));
        trusted.push(home.path().join("trusted"));
        let sources = &Config::read(home).unwrap_or_default().sources;
        trusted.extend(
            sources
                .values()
                .filter_map(|source| Some(home.resolve(source.public_key.as_ref()?))),
        );
        for path in &trusted {
            self.file_mode(path, 0o022, "change", "go-w");
        }
    }

    /// Reports a file that has any of the `forbidden` permission bits. `chmod` is the argument that removes them.
    fn file_mode(&mut self, path: &Path, forbidden: u32, verb: &str, chmod: &str) {
        let Ok(metadata) = path.metadata() else { return };
        let actual = metadata.permissions().mode() & 0o777;
        if actual & forbidden == 0 {
            return;
        }
        let fix = shlex::try_join(["chmod", chmod, &path.to_string_lossy()]).unwrap_or_default();
        let is_group_only = actual & forbidden & 0o007 == 0;
        let message = format!("{} has mode {actual:o}, so other users can {verb} it", path.display());
        self.found(if is_group_only { Warning } else { Error }, "file_mode", message, fix);
    }
}
