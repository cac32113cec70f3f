//! Files that are not scripts, and ship almost as they are.

use crate::inventory::{File, Inventory, Role};
use crate::workspace::{ancestors, parent, text};

pub fn contents(inventory: &Inventory, file: &File) -> Vec<u8> {
    match (&*file.extension(), str::from_utf8(&file.bytes)) {
        ("html" | "htm" | "xhtml", Ok(html)) => with_renamed_scripts(inventory, file, html).into(),
        (extension, _) if extension == "css" || file.role == Role::Declaration => without_map_comments(file),
        _ => file.bytes.clone(),
    }
}

/// A page names its scripts in attributes, and in the imports of its own code.
fn with_renamed_scripts(inventory: &Inventory, page: &File, html: &str) -> String {
    let renamed = |url: &str| {
        // Which folder a server takes for its root is not known here.
        let mut folders = ancestors(parent(&page.path)).take(if url.starts_with('/') { usize::MAX } else { 1 });
        let file = folders
            .find_map(|folder| inventory.resolve(folder, url))
            .filter(|file| file.is_compiled())?;
        let (stem, _) = url
            .rsplit_once('.')
            .filter(|(_, extension)| extension.ends_with('s') || extension.ends_with("sx"))?;
        Some(format!("{stem}.{}", file.output.rsplit('.').next()?))
    };
    let is_edge = |character: char| "\"'=?#<>".contains(character) || character.is_whitespace();
    let mut result = String::with_capacity(html.len());
    for piece in html.split_inclusive(is_edge) {
        let word = piece.trim_end_matches(is_edge);
        let new = result.ends_with(['"', '\'', '=']).then(|| renamed(word)).flatten();
        result.extend([new.as_deref().unwrap_or(word), &piece[word.len()..]]);
    }
    result
}

/// A stylesheet or a declaration can point to a source map, or hold one.
fn without_map_comments(file: &File) -> Vec<u8> {
    let mut source = text(&file.bytes).into_owned();
    if !source.contains("# sourceMappingURL=") {
        return file.bytes.clone();
    }
    for (opening, closing) in [("/*# sourceMappingURL=", "*/"), ("//# sourceMappingURL=", "\n")] {
        while let Some(start) = source.find(opening) {
            let end = source[start..]
                .find(closing)
                .map_or(source.len(), |at| start + at + closing.len());
            source.drain(start..end);
        }
    }
    source.into_bytes()
}
