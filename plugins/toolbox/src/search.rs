//! Answering a search.

use std::cell::RefCell;
use std::collections::BTreeMap;

use toolyard_sdk::{Result, calls};

use crate::index::Index;
use crate::signature::{self, Detail};

thread_local! {
    /// The index of the caller's tools, with the version of their list. An instance has one caller.
    static KNOWN: RefCell<Option<(String, Index)>> = const { RefCell::new(None) };
}

pub fn search(query: &str, limit: usize) -> Result<String> {
    KNOWN.with_borrow_mut(|known| {
        let version = known.as_ref().map_or("", |(version, _)| version);
        if let Some(listing) = calls::list_if_changed(version)? {
            *known = Some((listing.version, Index::new(listing.tools)));
        }
        let (_, index) = known.as_ref().ok_or("the host gave no list of tools")?;
        answer(index, query.trim(), limit)
    })
}

fn answer(index: &Index, query: &str, limit: usize) -> Result<String> {
    if index.tools.iter().any(|tool| tool.name == query) {
        return Ok(signature::render(&calls::describe(query)?, Detail::Full));
    }
    let mut found = Vec::new();
    for tool in index.rank(query).into_iter().take(limit) {
        found.push(signature::render(&calls::describe(&tool.name)?, Detail::Brief));
    }
    Ok(if found.is_empty() {
        overview(index)
    } else {
        found.join("\n\n")
    })
}

/// Helps a model that does not know what to search for.
fn overview(index: &Index) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    for tool in &index.tools {
        *counts.entry(&tool.plugin).or_default() += 1;
    }
    if counts.is_empty() {
        return "There are no other tools. The toolbox finds only those that its caller's key, or `--only`, admits too.".into();
    }
    let counts: Vec<String> = counts
        .iter()
        .map(|(plugin, count)| format!("{plugin} ({count})"))
        .collect();
    format!(
        "No tool matches; try other words. There are tools for {}.",
        counts.join(", ")
    )
}
