//! From a buyer's stack trace back to the source.

use std::collections::{BTreeSet, HashMap};

use oxc_sourcemap::SourceMap;
use percent_encoding::percent_decode_str;
use toolyard_sdk::{Error, Result, data};

use crate::builds::Build;

const MAX_STACK_BYTES: usize = 1 << 20;

#[data]
pub struct Traced {
    /// The trace, with the package's frames in terms of its source.
    stack: String,
    frames: Vec<Frame>,
    /// The build whose maps were used. If the buyer has another, give its `version`.
    build: String,
    version: Option<String>,
}

#[data]
struct Frame {
    file: String,
    line: u32,
    column: u32,
}

/// A line of a trace that ends in `file:line:column`.
struct Location<'a> {
    before: &'a str,
    /// The file's path, percent-decoded and with forward slashes.
    file: String,
    line: u32,
    column: u32,
    after: &'a str,
}

fn parse_location(text: &str) -> Option<Location<'_>> {
    let end = text
        .trim_end_matches(|character: char| !character.is_ascii_digit())
        .len();
    let mut parts = text[..end].rsplitn(3, ':');
    let column = parts.next()?.parse().ok()?;
    let line = parts.next()?.parse().ok()?;
    let head = parts.next()?;
    // V8 writes `at name (file)` or `at file`, and other engines `name@file`.
    let opening = if text[end..].starts_with(')') { " (" } else { "at " };
    let start = head
        .find(opening)
        .map(|start| start + opening.len())
        .or(head.find('@').filter(|at| !head[..*at].contains('/')).map(|at| at + 1))
        .unwrap_or(0);
    let file = if head[start..].contains("file://") {
        percent_decode_str(&head[start..]).decode_utf8_lossy()
    } else {
        head[start..].into()
    };
    Some(Location {
        before: &head[..start],
        file: file.trim().replace('\\', "/"),
        line,
        column,
        after: &text[end..],
    })
}

pub fn trace(build: &Build, stack: &str) -> Result<Traced> {
    if stack.len() > MAX_STACK_BYTES {
        return Err(Error::new(
            "TOO_LARGE",
            format!("`stack` is larger than the limit of {} MiB", MAX_STACK_BYTES >> 20),
        ));
    }
    let outputs = build.manifest()?.outputs;
    let lines = stack
        .lines()
        .map(|text| (text, parse_location(text)))
        .collect::<Vec<_>>();
    let roots = [format!("node_modules/{}/", build.name), format!("{}/", build.output)];
    let inside = |file: &str| roots.iter().find_map(|root| Some(file.rsplit_once(root)?.1.to_owned()));
    // The buyer may have an index.js too, so a path's ending counts only if no frame names the package.
    let is_named = lines
        .iter()
        .filter_map(|(_, location)| location.as_ref())
        .any(|location| inside(&location.file).is_some());
    let by_ending = |file: &str| {
        let mut endings = [0]
            .into_iter()
            .chain(file.match_indices('/').map(|(slash, _)| slash + 1))
            .map(|start| &file[start..]);
        endings
            .find(|ending| outputs.contains_key(*ending))
            .filter(|_| !is_named && !file.contains("node_modules/") && !file.starts_with("node:"))
            .map(str::to_owned)
    };
    let own = |location: &Location| inside(&location.file).or_else(|| by_ending(&location.file));

    let files: BTreeSet<String> = lines
        .iter()
        .filter_map(|(_, location)| own(location.as_ref()?))
        .collect();
    let mut texts = HashMap::new();
    for file in files {
        if let Some(map) = build.map(&file)? {
            texts.insert(file, map);
        }
    }
    let maps: HashMap<_, _> = texts
        .iter()
        .filter_map(|(file, text)| Some((file, SourceMap::from_json_string(text).ok()?)))
        .collect();
    let tables: HashMap<_, _> = maps
        .iter()
        .map(|(file, map)| (*file, (map, map.generate_lookup_table())))
        .collect();
    let locate = |location: &Location| {
        let (map, table) = tables.get(&own(location)?)?;
        let token = map.lookup_token(table, location.line.checked_sub(1)?, location.column.saturating_sub(1))?;
        Some(Frame {
            file: map.get_source(token.get_source_id()?)?.into(),
            line: token.get_src_line() + 1,
            column: token.get_src_col() + 1,
        })
    };

    let mut traced = Vec::new();
    let mut frames = Vec::new();
    for (text, location) in &lines {
        if let Some(location) = location
            && let Some(frame) = locate(location)
        {
            traced.push(format!(
                "{}{}:{}:{}{}",
                location.before, frame.file, frame.line, frame.column, location.after
            ));
            frames.push(frame);
        } else {
            traced.push(text.to_string());
        }
    }
    Ok(Traced {
        stack: traced.join("\n"),
        frames,
        build: build.id.clone(),
        version: build.version.clone(),
    })
}
