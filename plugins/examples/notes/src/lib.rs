//! Files. Give it a folder with `toolyard grant notes dir ~/notes --guest /notes --write`.

use std::fs;
use std::io::{ErrorKind, Write};

use toolyard_sdk::{Error, Result, Wants, changes, resource, tool};

const FOLDER: &str = "/notes";

fn path(name: &str) -> Result<String> {
    match name.is_empty() || name.contains(['/', '\\']) {
        true => Err(Error::invalid("`name` must not be empty or hold a slash")),
        false => Ok(format!("{FOLDER}/{name}.md")),
    }
}

/// Lists the notes by name.
#[tool(read_only)]
fn list() -> Result<Vec<String>> {
    let files = fs::read_dir(FOLDER)?.collect::<Result<Vec<_>, _>>()?;
    let mut names: Vec<String> = files
        .iter()
        .filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".md")?.into()))
        .collect();
    names.sort();
    Ok(names)
}

/// Returns a note's text.
#[tool(read_only)]
fn read(name: &str) -> Result<String> {
    fs::read_to_string(path(name)?).map_err(|error| match error.kind() {
        ErrorKind::NotFound => Error::not_found(format!("there is no note `{name}`")),
        _ => error.into(),
    })
}

/// Adds a line to a note, making the note if there is none.
#[tool(destructive = false)]
fn add(name: &str, text: &str) -> Result<()> {
    writeln!(
        fs::File::options().append(true).create(true).open(path(name)?)?,
        "{text}"
    )?;
    changes::resource_updated(&format!("notes://{name}"));
    Ok(())
}

/// Deletes a note.
#[tool(approval)]
fn delete(name: &str) -> Result<()> {
    Ok(fs::remove_file(path(name)?)?)
}

/// One note.
#[resource("notes://{name}", mime_type = "text/markdown", complete = names)]
fn note(name: &str) -> Result<String> {
    read(name)
}

fn names(_argument: &str, typed: &str) -> Vec<String> {
    list()
        .unwrap_or_default()
        .into_iter()
        .filter(|name| name.starts_with(typed))
        .collect()
}

toolyard_sdk::plugin! {
    tools: [list, read, add, delete],
    resources: [note],
    instructions: "Each note is a Markdown file.",
    wants: Wants::new().writable_dir(FOLDER),
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_cannot_be_a_path() {
        assert_eq!(super::read("../secret").unwrap_err().code(), "INVALID_ARGUMENTS");
    }
}
