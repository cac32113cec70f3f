//! From a buyer's stack trace back to the source.

use std::collections::HashMap;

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
struct Mention<'a> {
    before: &'a str,
    /// Decoded, and with forward slashes.
    file: String,
    line: u32,
    column: u32,
    after: &'a str,
}

fn mention(text: &str) -> Option<Mention<'_>> {
    let end = text.trim_end_matches(|character: char| !character.is_ascii_digit()).len();
    let mut parts = text[..end].rsplitn(3, ':');
    let (column, line, head) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?, parts.next()?);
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
    Some(Mention { before: &head[..start], file: file.trim().replace('\\', "/"), line, column, after: &text[end..] })
}

pub fn trace(build: &Build, stack: &str) -> Result<Traced> {
    if stack.len() > MAX_STACK_BYTES {
        return Err(Error::new(
            "TOO_LARGE",
            format!("`stack` is larger than the limit of {} MiB", MAX_STACK_BYTES >> 20),
        ));
    }
    let (outputs, lines) =
        (build.manifest()?.outputs, stack.lines().map(|text| (text, mention(text))).collect::<Vec<_>>());
    let roots = [format!("node_modules/{}/", build.name), format!("{}/", build.output)];
    let inside = |file: &str| roots.iter().find_map(|root| Some(file.rsplit_once(root)?.1.to_owned()));
    // The buyer's own index.js is not ours, so a mere ending counts only if no frame names the package.
    let is_named =
        lines.iter().filter_map(|(_, mention)| mention.as_ref()).any(|mention| inside(&mention.file).is_some());
    let by_ending = |file: &str| {
        let mut endings =
            [0].into_iter().chain(file.match_indices('/').map(|(slash, _)| slash + 1)).map(|start| &file[start..]);
        endings
            .find(|ending| outputs.contains_key(*ending))
            .filter(|_| !is_named && !file.contains("node_modules/") && !file.starts_with("node:"))
            .map(str::to_owned)
    };
    let own = |mention: &Mention| inside(&mention.file).or_else(|| by_ending(&mention.file));

    let mut texts = HashMap::new();
    for file in
        lines.iter().filter_map(|(_, mention)| own(mention.as_ref()?)).collect::<std::collections::BTreeSet<_>>()
    {
        texts.extend(build.map(&file)?.map(|map| (file, map)));
    }
    let maps: HashMap<_, _> =
        texts.iter().filter_map(|(file, text)| Some((file, SourceMap::from_json_string(text).ok()?))).collect();
    let tables: HashMap<_, _> = maps.iter().map(|(file, map)| (*file, (map, map.generate_lookup_table()))).collect();
    let locate = |mention: &Mention| {
        let (map, table) = tables.get(&own(mention)?)?;
        let token = map.lookup_token(table, mention.line.checked_sub(1)?, mention.column.saturating_sub(1))?;
        Some(Frame {
            file: map.get_source(token.get_source_id()?)?.into(),
            line: token.get_src_line() + 1,
            column: token.get_src_col() + 1,
        })
    };

    let (mut traced, mut frames) = (Vec::new(), Vec::new());
    for (text, mention) in &lines {
        let frame = mention.as_ref().and_then(|mention| Some((mention, locate(mention)?)));
        traced.push(frame.as_ref().map_or(
            text.to_string(),
            |(Mention { before, after, .. }, Frame { file, line, column })| {
                format!("{before}{file}:{line}:{column}{after}")
            },
        ));
        frames.extend(frame.map(|(_, frame)| frame));
    }
    Ok(Traced { stack: traced.join("\n"), frames, build: build.id.clone(), version: build.version.clone() })
}
