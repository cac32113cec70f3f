//! Git runs the hooks and the commands that its own folder names, so a write there would get out of the sandbox.

use std::fs;

use toolyard_sdk::{Error, Result, folders};

use crate::place::{Place, within};
use crate::save::MOST_LINKS;

/// Windows and macOS take other spellings for the same name.
fn is_gits(name: &str) -> bool {
    let name = name.split(':').next().unwrap_or_default().trim_end_matches(['.', ' ']);
    name.eq_ignore_ascii_case(".git") || name.eq_ignore_ascii_case("git~1")
}

/// Follows `rest` from `folder` a name at a time, through any symlinks.
fn passes_through_git(folder: &str, rest: &str) -> bool {
    let mut ahead: Vec<String> = rest.rsplit('/').map(Into::into).collect();
    let mut behind = vec![folder.to_owned()];
    let mut links = 0;
    while let Some(name) = ahead.pop() {
        match &*name {
            "" | "." => {}
            ".." => behind.truncate(behind.len().max(2) - 1),
            name if is_gits(name) => return true,
            _ => match fs::read_link(format!("{}/{name}", behind.join("/"))) {
                Ok(target) if links < MOST_LINKS => {
                    links += 1;
                    ahead.extend(target.to_string_lossy().rsplit('/').map(Into::into));
                }
                _ => behind.push(name),
            },
        }
    }
    false
}

/// Fails for a place in a `.git`, unless that folder has a grant of its own.
pub fn keep_out(place: &Place) -> Result<()> {
    let folders = folders();
    let nearest = folders
        .iter()
        .filter_map(|folder| Some((folder, within(&folder.path, &place.path)?)))
        .min_by_key(|(_, rest)| rest.len());
    if nearest.is_some_and(|(folder, rest)| passes_through_git(folder.path.trim_end_matches('/'), rest)) {
        let message = format!(
            "{} is not changed, since git runs commands that `.git` names",
            place.typed
        );
        return Err(Error::new("PERMISSION_DENIED", message));
    }
    Ok(())
}
