//! Reads, lists, searches, writes and edits the files in the folders that it is granted.

mod edit;
mod git_folder;
mod list;
mod page;
mod place;
mod read;
mod save;
mod search;
mod walk;

use page::Page;
use place::Place;
use toolyard_sdk::{Result, ToolOutput, Wants, folders, tool};

fn can_write() -> bool {
    folders().iter().any(|folder| folder.write)
}

fn list_description() -> String {
    format!("Lists a folder. {}", place::describe_folders())
}

/// Reads a text file, or a range of its lines. An image comes as an image.
#[tool(read_only, strict, open_world = false)]
fn read(
    path: &str,
    /// The first line, from 1.
    line: Option<u64>,
    /// How many lines.
    lines: Option<u64>,
    /// Where to start in the first line, in bytes from 1.
    column: Option<usize>,
    /// 40000 by default.
    max_bytes: Option<usize>,
) -> Result<ToolOutput> {
    let range = read::Range {
        line: line.unwrap_or(1).max(1),
        lines,
        column: column.unwrap_or(1).max(1),
    };
    read::read(&Place::resolve(path)?, &range, Page::new(max_bytes))
}

#[tool(read_only, strict, open_world = false, description = list_description())]
fn list(
    path: Option<String>,
    /// 1 by default. Folders that git ignores are not entered.
    depth: Option<usize>,
    /// Give each file's size in bytes. By default, only at a depth of 1.
    sizes: Option<bool>,
    /// To go on from this entry.
    after: Option<String>,
    /// 40000 by default.
    max_bytes: Option<usize>,
) -> Result<ToolOutput> {
    let depth = depth.unwrap_or(1);
    let request = list::Request {
        depth,
        has_sizes: sizes.unwrap_or(depth <= 1),
        after: after.as_deref().map(|after| after.trim_end_matches('/')),
    };
    match &Place::starts(path.as_deref())?[..] {
        [place] => list::list(place, &request, Page::new(max_bytes)),
        _ => ToolOutput::of(&place::describe_folders()),
    }
}

/// Finds files by name, or lines by pattern, or both. It leaves out binary files and what git ignores.
#[tool(read_only, strict, open_world = false)]
#[expect(clippy::too_many_arguments, reason = "each is an argument of the tool")]
fn search(
    /// A folder or a file; by default, every folder.
    path: Option<String>,
    /// A part of a name, or a glob from `path`, such as *.rs or src/**/*.ts.
    name: Option<String>,
    /// A regular expression, for one line.
    pattern: Option<String>,
    /// The pattern is plain text.
    literal: Option<bool>,
    ignore_case: Option<bool>,
    /// Lines to show around each match.
    context: Option<usize>,
    /// Search what git ignores too.
    ignored: Option<bool>,
    /// To go on from this file.
    after: Option<String>,
    /// To go on from this line of it.
    after_line: Option<u64>,
    /// 40000 by default.
    max_bytes: Option<usize>,
) -> Result<ToolOutput> {
    let query = search::Query {
        name,
        pattern,
        is_literal: literal.unwrap_or(false),
        ignores_case: ignore_case.unwrap_or(false),
        context: context.unwrap_or(0),
        includes_ignored: ignored.unwrap_or(false),
        after,
        after_line,
    };
    search::search(&Place::starts(path.as_deref())?, &query, Page::new(max_bytes))
}

/// Writes a whole file, and makes the folders that it needs. A file that is there is replaced.
#[tool(strict, idempotent, open_world = false, when = can_write())]
fn write(path: &str, content: &str) -> Result<String> {
    let was_there = save::write(&Place::resolve(path)?, content.as_bytes())?;
    let verb = if was_there { "Replaced" } else { "Created" };
    Ok(format!("{verb} {path}, {} bytes.", content.len()))
}

/// Replaces exact text in a file, keeps its line endings, and gives the diff.
#[tool(strict, open_world = false, when = can_write())]
fn edit(
    path: &str,
    /// It must occur exactly once, unless `all` is true.
    old: &str,
    new: &str,
    all: Option<bool>,
) -> Result<ToolOutput> {
    let change = edit::Change {
        old,
        new,
        is_for_all: all.unwrap_or(false),
    };
    edit::edit(&Place::resolve(path)?, &change)
}

toolyard_sdk::plugin! {
    tools: [read, list, search, write, edit],
    wants: Wants::new().any_dir(),
}
