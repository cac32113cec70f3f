//! From a path as it was typed to where it is. The host keeps the plugin inside its folders.

use std::io::{self, ErrorKind};

use toolyard_sdk::{Error, Result, folders};

pub struct Place {
    /// As the caller wrote it, which is how answers speak of it.
    pub typed: String,
    /// Absolute, and with no `.` or `..` in it.
    pub path: String,
}

/// Tells a model which folders there are.
pub fn describe_folders() -> String {
    let folders = folders();
    let described: Vec<String> = folders
        .iter()
        .map(|folder| format!("{}{}", folder.path, if folder.write { "" } else { " (read-only)" }))
        .collect();
    match &described[..] {
        [] => "No folder is granted yet; a grant with --write adds tools to write and edit.".into(),
        [only] => format!("Paths start at the folder {only}."),
        _ => format!("The folders are {}.", described.join(", ")),
    }
}

/// Joins `path` to `base`, unless it is absolute, and resolves `.` and `..`.
fn join(base: &str, path: &str) -> String {
    let base = if path.starts_with('/') { "" } else { base };
    let mut parts = Vec::new();
    for part in base.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            name => parts.push(name),
        }
    }
    format!("/{}", parts.join("/"))
}

/// The rest of `path`, if it is `folder` or inside it.
pub fn within<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    if rest.is_empty() {
        Some(rest)
    } else {
        rest.strip_prefix('/')
    }
}

/// The host shows `C:\notes` to a plugin as `/C:/notes`.
fn without_drive_spelling(typed: &str) -> String {
    match typed.as_bytes() {
        [letter, b':', b'\\' | b'/', ..] if letter.is_ascii_alphabetic() => format!("/{}", typed.replace('\\', "/")),
        _ => typed.into(),
    }
}

impl Place {
    pub fn resolve(typed: &str) -> Result<Self> {
        let path = without_drive_spelling(typed);
        let is_from_a_users_folder = path == "~" || path.starts_with("~/");
        let base = match &folders()[..] {
            _ if path.starts_with('/') => String::new(),
            [only] if !is_from_a_users_folder => only.path.clone(),
            _ => {
                let problem = format!("`{typed}` is not a whole path. {}", describe_folders());
                return Err(Error::invalid(problem));
            }
        };
        Ok(Self {
            typed: typed.into(),
            path: join(&base, &path),
        })
    }

    /// The place that was typed, or else each folder.
    pub fn starts(typed: Option<&str>) -> Result<Vec<Self>> {
        if let Some(typed) = typed.filter(|typed| !typed.is_empty()) {
            return Ok(vec![Self::resolve(typed)?]);
        }
        let paths: Vec<String> = folders().into_iter().map(|folder| folder.path).collect();
        if paths.is_empty() {
            let message = "no folder has been granted; the operator can grant one with `toolyard grant`";
            return Err(Error::new("PERMISSION_DENIED", message));
        }
        let place = |path: &String| Self {
            typed: if paths.len() == 1 { String::new() } else { path.clone() },
            path: path.clone(),
        };
        Ok(paths.iter().map(place).collect())
    }

    /// How an answer speaks of something inside it.
    pub fn show(&self, inside: &str) -> String {
        match (&*self.typed, inside) {
            ("" | ".", _) => inside.into(),
            (typed, "") => typed.into(),
            (typed, _) => format!("{}/{inside}", typed.trim_end_matches('/')),
        }
    }

    pub fn explain(&self, error: io::Error) -> Error {
        let typed = if self.typed.is_empty() { &self.path } else { &self.typed };
        if !folders()
            .iter()
            .any(|folder| within(&folder.path, &self.path).is_some())
        {
            let message = format!("{typed} is outside the granted folders. {}", describe_folders());
            return Error::new("PERMISSION_DENIED", message.trim_end_matches('.'));
        }
        match error.kind() {
            ErrorKind::NotFound => Error::not_found(format!("{typed} does not exist")),
            ErrorKind::IsADirectory => Error::invalid(format!("{typed} is a folder")),
            ErrorKind::NotADirectory => Error::invalid(format!("{typed} is not a folder, or is not inside one")),
            _ => Error::from(error).context(typed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_has_one_spelling() {
        for (typed, path) in [
            ("a/./b//c/", "/notes/a/b/c"),
            ("../../../etc", "/etc"),
            ("/other/../notes/a", "/notes/a"),
            (r"C:\notes\a.md", "/C:/notes/a.md"),
            (r"a\b", r"/notes/a\b"),
        ] {
            assert_eq!(join("/notes", &without_drive_spelling(typed)), path);
        }
        assert_eq!(within("/notes", "/notes-private/a"), None);
        assert_eq!(within("/", "/a"), Some("a"));
    }
}
